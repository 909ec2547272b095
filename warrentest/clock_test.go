package warrentest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

// log records what a consumer has handled.
type log struct {
	mu       sync.Mutex
	messages []consumer.Message[string]
}

func listen(r *rig.Rig, q topology.QueueSpec, cfg consumer.Config, result error) *log {
	l := &log{}
	r.Start(consumer.New(r.Conn, q, func(_ context.Context, m consumer.Message[string]) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.messages = append(l.messages, m)
		return result
	}, cfg))
	return l
}

func (l *log) want(t *testing.T, bodies ...string) []consumer.Message[string] {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	var got []string
	for _, m := range l.messages {
		got = append(got, m.Body)
	}
	if !slices.Equal(got, bodies) {
		t.Fatalf("handled %q, want %q", got, bodies)
	}
	return slices.Clone(l.messages)
}

func wantLeft(t *testing.T, due time.Time, left time.Duration) {
	t.Helper()
	if got := time.Until(due); got > left+time.Second || got < left-30*time.Second {
		t.Fatalf("%s is left, want %s", got, left)
	}
}

func TestAdvanceRunsATimeoutAndAnHoursBackoffOnTheDefaultLadder(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	began := time.Now()
	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
	timeouts := topology.WorkQueue("timeouts").Bind(shop, "order.timeout")
	r.Declare(shop, timeouts)
	declared := time.Since(began)
	got := listen(r, timeouts, consumer.Config{Retry: retry.Constant(time.Hour).Attempts(2)}, errors.New("down"))
	r.Must(publisher.New[string](r.Conn, shop).Publish(t.Context(), "order.timeout", "A", publisher.After(30*time.Minute)))

	r.Advance(29 * time.Minute)
	r.WaitIdle("timeouts")
	got.want(t)

	r.Advance(time.Minute)
	r.WaitIdle("timeouts")
	got.want(t, "A")
	pending := r.Pending()
	if len(pending) != 1 || pending[0].Queue != "timeouts" || pending[0].Attempt != 2 || pending[0].Key != "order.timeout" {
		t.Fatalf("pending: %+v", pending)
	}
	wantLeft(t, pending[0].Due, time.Hour)

	r.Advance(time.Hour)
	r.WaitIdle("timeouts")
	if m := got.want(t, "A", "A")[1]; m.Attempt != 2 || m.Exchange != "shop" || m.Key != "order.timeout" {
		t.Fatalf("the retry: %+v", m)
	}
	if dead := r.Dead("timeouts"); len(dead) != 1 || dead[0].Error != "down" || dead[0].Attempts != 2 || len(r.Pending()) > 0 {
		t.Fatalf("dead: %+v", dead)
	}
	t.Logf("took %s, of which declaring %s", time.Since(began), declared)
}

func TestAdvanceDeliversInDueOrder(t *testing.T) {
	t.Parallel()
	for name, via := range map[string]delay.Mechanism{
		"named coarse ladder": delay.Ladder(delay.Name("slow"), delay.Step(time.Minute), delay.Max(30*time.Minute)),
		"fixed chain":         delay.Fixed(5*time.Minute, 10*time.Minute, 30*time.Minute),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			x := topology.Exchange("x", topology.Fanout).Delayed(via)
			q := topology.Queue("q").Bind(x, "")
			r.Declare(x, q)
			got := listen(r, q, consumer.Config{}, nil)
			p := publisher.New[string](r.Conn, x)
			for _, minutes := range []time.Duration{30, 10, 5} {
				r.Must(p.Publish(t.Context(), "", fmt.Sprint(int(minutes)), publisher.After(minutes*time.Minute), publisher.Header("n", 7)))
			}

			r.Advance(time.Minute)
			r.Advance(11 * time.Minute)
			r.WaitIdle("q")
			got.want(t, "5", "10")
			pending := r.Pending()
			if len(pending) != 1 || pending[0].Exchange != "x" || string(pending[0].Body) != "30" || pending[0].Attempt != 1 {
				t.Fatalf("pending: %+v", pending)
			}
			wantLeft(t, pending[0].Due, 18*time.Minute)

			r.Advance(18 * time.Minute)
			r.WaitIdle("q")
			if m := got.want(t, "5", "10", "30")[2]; m.Headers["n"] != int64(7) || m.Expiration != 0 || m.Exchange != "x" {
				t.Fatalf("arrived as %+v", m)
			}
		})
	}
}

func TestMessagesInMidHopAreNeitherLostNorDoubled(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	x := topology.Exchange("x", topology.Direct).Delayed(rig.SmallLadder)
	q := topology.Queue("q").Bind(x, "k")
	r.Declare(x, q)
	var handled atomic.Int64
	r.Start(consumer.New(r.Conn, q, func(context.Context, consumer.Message[string]) error {
		handled.Add(1)
		return nil
	}, consumer.Config{AllowDuplicates: true}))
	p := publisher.New[string](r.Conn, x)
	const each = 40
	for round := range 3 {
		for i := range time.Duration(each) {
			r.Must(p.Publish(t.Context(), "k", "m", publisher.After(110*time.Millisecond+i*10*time.Millisecond)))
		}
		r.Advance(time.Second)
		r.WaitIdle("q")
		if got := handled.Load(); got != int64(each*(round+1)) {
			t.Fatalf("round %d: %d handled", round, got)
		}
	}
	if pending := r.Pending(); len(pending) > 0 {
		t.Fatalf("still pending: %+v", pending)
	}
}

func TestAListedMessageStillArrivesByItself(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	x := topology.Exchange("x", topology.Direct).Delayed(delay.Fixed(time.Hour))
	r.Declare(x, topology.Queue("q").Bind(x, "k"))
	r.Must(publisher.New[string](r.Conn, x).Publish(t.Context(), "k", "m", publisher.After(time.Hour)))
	first, second := r.Pending(), r.Pending()
	if len(first) != 1 || len(second) != 1 || !first[0].Due.Equal(second[0].Due) {
		t.Fatalf("listed %+v, then %+v", first, second)
	}
	r.Advance(time.Until(first[0].Due) - 2*time.Second)
	r.Pending()
	r.AwaitReady("q", 1)
}

func TestAdvanceParksWhatHasNoRoute(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	x := topology.Exchange("x", topology.Direct).Delayed(delay.Fixed(time.Hour))
	r.Declare(x)
	r.Must(publisher.New[string](r.Conn, x).Publish(t.Context(), "k", "m", publisher.After(time.Hour)))
	r.Advance(time.Hour)
	r.AwaitReady("warren.parked", 1)
}

func TestAdvanceMovesTheRetriesOfABoundedQueue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	q := topology.WorkQueue("q").MaxLength(10).Delayed(delay.Ladder(delay.Step(time.Hour), delay.Max(2*time.Hour)))
	r.Declare(q)
	// The wait is beyond the ladder's maximum, so it takes several rounds.
	got := listen(r, q, consumer.Config{Retry: retry.Constant(9 * time.Hour)}, errors.New("down"))
	r.Must(publisher.New[string](r.Conn, q).Publish(t.Context(), "", "m"))
	r.WaitIdle("q")
	r.Advance(time.Hour)
	r.WaitIdle("q")
	got.want(t, "m")
	r.Advance(8 * time.Hour)
	r.WaitIdle("q")
	got.want(t, "m", "m")
}

func TestAdvanceKeepsBookings(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	q := topology.WorkQueue("q").Delayed(delay.Fixed(time.Hour))
	r.Declare(q)
	store := idempotency.NewMemory(0)
	got := listen(r, q, consumer.Config{Store: store}, nil)
	s := schedule.New[string](r.Conn, q, store)
	for _, name := range []string{"kept", "cancelled"} {
		r.Must(s.Book(t.Context(), name, "", name, publisher.After(time.Hour)))
	}
	r.Advance(time.Minute)
	if inTime, err := s.Cancel(t.Context(), "cancelled"); !inTime || err != nil {
		t.Fatal(inTime, err)
	}
	r.Advance(time.Hour)
	r.WaitIdle("q")
	got.want(t, "kept")
}
