package booking_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/booking"
)

// message is what the model knows of one reserved version.
type message struct {
	version int64
	kind    booking.Kind

	sending   bool // its sender has called neither Commit nor Void
	undecided bool // it may yet become the booking
	inTime    bool // it became the booking, or counts as having been it
	running   int  // attempts under way
	ending    int  // those of them that are inside Undo
	succeeded bool
	// barred is the promise that a caller was given, if any, that it will not run.
	barred string
}

// world is one schedule key with its senders and consumers. It checks each answer against a
// plain model, and apart from that, that no answer breaks an earlier promise.
type world struct {
	store     *unruly
	messages  []*message
	current   *message
	cancelled bool
}

func (w *world) waiting() bool {
	return w.current != nil && !w.cancelled && w.current.running == 0 && !w.current.succeeded
}

// decide is what a confirm or an arrival does to a message.
func (w *world) decide(m *message) {
	if !m.undecided {
		return
	}
	m.undecided = false
	if m.kind == booking.Move && !w.waiting() {
		return
	}
	for _, earlier := range w.messages {
		if earlier.undecided && earlier.version < m.version {
			earlier.undecided, earlier.inTime = false, w.waiting()
		}
	}
	m.inTime, w.current, w.cancelled = true, m, false
}

func (w *world) bar(promise string, which func(*message) bool) {
	for _, m := range w.messages {
		if which(m) {
			m.barred = promise
		}
	}
}

func (w *world) pick(t *rapid.T, which func(*message) bool) *message {
	fit := slices.DeleteFunc(slices.Clone(w.messages), func(m *message) bool { return !which(m) })
	if len(fit) == 0 {
		return nil
	}
	return fit[len(fit)-1-rapid.IntRange(0, len(fit)-1).Draw(t, "age")]
}

func same[T comparable](t *rapid.T, call string, got, want T, err error) {
	t.Helper()
	if err != nil || got != want {
		t.Fatalf("%s = %v, %v; want %v", call, got, err, want)
	}
}

func tooLate(t *rapid.T, call string, err error, want bool) bool {
	t.Helper()
	late := errors.Is(err, booking.ErrTooLate)
	if late {
		err = nil
	}
	same(t, call+" is too late", late, want, err)
	return late
}

func (w *world) reserve(t *rapid.T) {
	kind := rapid.SampledFrom([]booking.Kind{booking.New, booking.Move}).Draw(t, "kind")
	version, err := booking.Reserve(t.Context(), w.store, key, kind, time.Now())
	if tooLate(t, "Reserve", err, kind == booking.Move && !w.waiting()) {
		return
	}
	if n := len(w.messages); n > 0 && version <= w.messages[n-1].version {
		t.Fatalf("version %d follows %d", version, w.messages[n-1].version)
	}
	w.messages = append(w.messages, &message{version: version, kind: kind, sending: true, undecided: true})
}

// endPublish commits or voids. It takes the message out of the others' reach first, as it has one sender.
func (w *world) endPublish(t *rapid.T) {
	m := w.pick(t, func(m *message) bool { return m.sending })
	if m == nil {
		return
	}
	m.sending = false
	if rapid.IntRange(0, 3).Draw(t, "fate") == 3 {
		arrived, err := booking.Void(t.Context(), w.store, key, m.version)
		same(t, "Void", arrived, w.current == m, err)
		if m.undecided = false; !arrived {
			m.barred = "it was void"
		}
		return
	}
	for range rapid.IntRange(1, 2).Draw(t, "commits") {
		err := booking.Commit(t.Context(), w.store, key, m.kind, m.version)
		w.decide(m)
		if tooLate(t, "Commit", err, m.kind == booking.Move && !m.inTime) {
			m.barred = "the move was too late"
		} else if m.inTime {
			w.bar("it was replaced", func(o *message) bool { return o.version < m.version })
		}
	}
}

func (w *world) cancel(t *rapid.T) {
	got, err := booking.Cancel(t.Context(), w.store, key)
	if w.waiting() || slices.ContainsFunc(w.messages, func(m *message) bool { return m.undecided && m.kind == booking.New }) {
		w.cancelled = true
		for _, m := range w.messages {
			m.undecided = false
		}
	}
	same(t, "Cancel", got, w.cancelled, err)
	if got {
		w.bar("it was cancelled", func(*message) bool { return true })
	}
}

// deliver hands over any message at any time: early, late, twice, or after its publish failed.
func (w *world) deliver(t *rapid.T) {
	m := w.pick(t, func(*message) bool { return true })
	if m == nil {
		return
	}
	run, err := booking.Begin(t.Context(), w.store, key, m.version)
	w.decide(m)
	same(t, "Begin", run, w.current == m && !w.cancelled, err)
	if run && m.barred != "" {
		t.Fatalf("a message runs although %s", m.barred)
	}
	if run {
		m.running++
	}
}

func (w *world) endAttempt(t *rapid.T) {
	m := w.pick(t, func(m *message) bool { return m.running > m.ending })
	if m == nil {
		return
	}
	m.ending++
	if rapid.IntRange(0, 3).Draw(t, "outcome") == 3 {
		m.succeeded = true
	} else if err := booking.Undo(t.Context(), w.store, key, m.version); err != nil {
		t.Fatal(err)
	}
	m.running--
	m.ending--
}

// unruly is a memory store on which, just before a swap, another process can act.
type unruly struct {
	*idempotency.Memory
	before func()
	// resend loses a swap's reply, so that the client sends the swap again and is told no.
	resend bool
}

func (u *unruly) Swap(ctx context.Context, key idempotency.Key, prev, next []byte, keep time.Duration) (bool, error) {
	if act := u.before; act != nil {
		u.before = nil
		act()
	}
	swapped, err := u.Memory.Swap(ctx, key, prev, next, keep)
	if u.resend && err == nil {
		return u.Memory.Swap(ctx, key, prev, next, keep)
	}
	return swapped, err
}

func TestAnyInterleavingKeepsItsPromises(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		w := &world{store: &unruly{Memory: idempotency.NewMemory(0)}}
		steps := []func(*rapid.T){w.reserve, w.endPublish, w.deliver, w.cancel, w.endAttempt}
		cutters := rapid.IntRange(-2, len(steps)-1) // below zero, nobody cuts in
		for range rapid.IntRange(1, 60).Draw(t, "steps") {
			w.store.before, w.store.resend = nil, rapid.Bool().Draw(t, "resend")
			if i := cutters.Draw(t, "cuts in"); i >= 0 {
				w.store.before = func() { steps[i](t) }
			}
			steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")](t)
		}
	})
}
