package warrentest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/wire"
)

// patience is how long a call may take before it fails the test.
const patience = time.Minute

// clock is the connection of a Broker's own. Its lock keeps one look from hiding messages from another.
type clock struct {
	mu   sync.Mutex
	conn *core.Conn
}

// Dial returns a connection to the vhost that logs to the test and is closed when the test ends.
// The clock works just as well with connections that the code under test makes from URL.
func (b *Broker) Dial() *warren.Conn {
	b.t.Helper()
	conn, err := b.dial()
	if err != nil {
		b.t.Fatalf("warrentest: Dial: %v", err)
	}
	return conn
}

func (b *Broker) dial() (*warren.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	conn, err := warren.Dial(ctx, b.URL, warren.Config{Logger: slog.New(slog.NewTextHandler(b.t.Output(), nil))})
	if err == nil {
		b.t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

// do runs one call of the clock, and fails the test with its error.
func (b *Broker) do(call string, f func(context.Context, *core.Conn) error) {
	b.t.Helper()
	b.clock.mu.Lock()
	defer b.clock.mu.Unlock()
	if b.clock.conn == nil || b.clock.conn.Life().Err() != nil {
		conn, err := b.dial()
		if err != nil {
			b.t.Fatalf("warrentest: %s: %v", call, err)
		}
		b.clock.conn = (*core.Conn)(conn)
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), patience, fmt.Errorf("gave up after %s", patience))
	defer cancel()
	if err := f(ctx, b.clock.conn); err != nil {
		b.t.Fatalf("warrentest: %s: %v", call, err)
	}
}

// Advance moves time on by d for every delayed message and every retry that is waiting in the
// vhost. Those that become due are in their queues, in due order, when it returns; the others wait
// for what is left. Follow it with [Broker.WaitIdle] to let consumers finish. A retry that a
// consumer asks for afterwards starts its wait in full, so advance once for each attempt.
//
// It works for ladders and fixed chains. Nobody can reach the messages inside the delayed-message
// plugin, so Advance fails the test if the vhost uses that. Only warren's delays move: not a TTL
// of your own, and not time.Now. A message loses its BCC keys, which the broker shows to nobody.
func (b *Broker) Advance(d time.Duration) {
	b.t.Helper()
	b.do("Advance", func(ctx context.Context, conn *core.Conn) error {
		if d < 0 {
			return fmt.Errorf("the clock cannot go back by %s", -d)
		}
		rooms, err := b.reachableRooms(conn)
		if err != nil {
			return err
		}
		all, err := rooms.gather(ctx, true)
		envelopes := make([]*wire.Envelope, len(all))
		for i, w := range all {
			w.Due = w.Due.Add(-d)
			var unattached error
			envelopes[i], unattached = rooms.envelope(ctx, w)
			err = errors.Join(err, unattached)
		}
		return errors.Join(err, resend(ctx, conn, envelopes))
	})
}

func resend(ctx context.Context, conn *core.Conn, envelopes []*wire.Envelope) error {
	results := make([]*send.Result, len(envelopes))
	for i, e := range envelopes {
		results[i] = conn.Send(ctx, new(*e), nil)
	}
	var errs []error
	for i, e := range envelopes {
		err := results[i].Wait()
		// The broker parks or holds a due message that its destination does not take, but only at the
		// end of a wait. On a busy machine a short one can be over before the message is sent.
		for wait := 100 * time.Millisecond; wait < patience/4 && (errors.Is(err, fault.ErrUnroutable) || errors.Is(err, fault.ErrRefused)); wait *= 3 {
			e.Due = time.Now().Add(wait)
			err = conn.Send(ctx, new(*e), nil).Wait()
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// envelope addresses w to its destination, through the mechanism that it was waiting in.
func (rs *rooms) envelope(ctx context.Context, w waiting) (*wire.Envelope, error) {
	e := wire.Resume(w.Message)
	if !w.room.rung {
		e.Target.Via = route.Mechanism{Kind: route.Fixed, Delays: []time.Duration{w.room.ttl}}
		return e, nil
	}
	top := rs.all[slices.IndexFunc(rs.all, func(r room) bool { return r.rung && r.ladder == w.room.ladder })].ttl
	var err error
	for _, step := range route.Steps {
		longest := top + route.Hops(top, route.Finest)[0].Unit - step
		e.Target.Via = route.Mechanism{Kind: route.Ladder, Name: w.room.ladder, Step: step, Max: longest}
		if _, err = rs.conn.Attached(ctx, e.Target, step); !errors.Is(err, send.ErrNotAttached) {
			break
		}
	}
	return e, err
}

// Pending is a delayed message or a retry that is still waiting.
type Pending struct {
	// Exchange or Queue is the destination; a retry goes to a queue.
	Exchange, Queue string
	// Key is the routing key that it was published with.
	Key  string
	Body []byte
	warren.Properties
	IdempotencyKey string
	// Due is on the real clock, so Advance brings it nearer.
	Due time.Time
	// Attempt is the one that its handler will see: 1, or more for a retry.
	Attempt int
}

// Pending lists what is waiting in the vhost, the earliest due first, and leaves its timing alone.
// A booking that was cancelled or moved is listed until it is due, when its consumer drops it.
// Like Advance, Pending fails the test if the vhost uses the delayed-message plugin.
func (b *Broker) Pending() (pending []Pending) {
	b.t.Helper()
	b.do("Pending", func(ctx context.Context, conn *core.Conn) error {
		rooms, err := b.reachableRooms(conn)
		if err != nil {
			return err
		}
		all, err := rooms.gather(ctx, false)
		for _, w := range all {
			p := Pending{
				Exchange: w.To.Name, Key: w.Key, Body: w.Body, Properties: warren.Properties(w.Properties),
				IdempotencyKey: w.IdempotencyKey, Due: w.Due, Attempt: w.Retries + 1,
			}
			if w.To.Queue {
				p.Exchange, p.Queue = "", w.To.Name
			}
			pending = append(pending, p)
		}
		return err
	})
	return pending
}
