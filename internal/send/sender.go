// Package send is the one path by which a message reaches the broker. Each message ends as
// confirmed, refused, unroutable or unknown, and is sent again after a lost connection.
package send

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

const (
	// DefaultWindow is how many messages may be unconfirmed.
	DefaultWindow = 2048
	// windowUnit is the body size that takes one more place in the window, which so bounds bytes too.
	windowUnit = 16 << 10
)

// Sender pipelines messages over one channel, in the order of the calls.
type Sender struct {
	link   *link.Link
	lanes  lanes
	log    *slog.Logger
	size   int64
	window *semaphore.Weighted
	frame  atomic.Int64

	wake    chan struct{}
	closing chan struct{}
	done    chan struct{}

	mu      sync.Mutex
	channel *channel  // nil while there is none
	waiting []*Result // not on the channel yet, oldest first
	flight  []*Result // on the channel and unconfirmed, oldest first
	ended   []*Result // to deliver once the lock is released
	gate    gate
	closed  bool
	// moved is when the oldest unconfirmed message last changed. A new channel does not reset it.
	moved time.Time
}

// New starts a sender that publishes on one link and asks questions on the other.
func New(publishing, asking *link.Link, window int, log *slog.Logger) *Sender {
	s := &Sender{
		link: publishing, log: log, size: int64(window), window: semaphore.NewWeighted(int64(window)),
		lanes: lanes{link: asking, found: map[laneKey]*wire.Lane{}, refused: map[laneKey]refusal{}, probing: make(chan struct{}, 1)},
		wake:  make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	s.frame.Store(wire.DefaultFrame)
	if session := publishing.State().Session; session != nil {
		s.frame.Store(int64(session.Frame))
	}
	go s.collect()
	return s
}

// Send takes over e, and returns once it has a place in the window. The message is tried for as
// long as ctx lasts. then, if given, is called with the outcome and must not block.
func (s *Sender) Send(ctx context.Context, e *wire.Envelope, then func(error)) *Result {
	r := &Result{sender: s, ctx: ctx, env: e, then: then, done: make(chan struct{})}
	if err := s.admit(r); err != nil {
		r.end(err)
		r.deliver()
		return r
	}
	s.mu.Lock()
	idle := len(s.flight) == 0 && len(s.waiting) == 0
	switch {
	case s.closed:
		s.finish(r, s.giveUp(r, fault.ErrClosed))
	case len(s.waiting) > 0 || !s.write(r):
		s.waiting = append(s.waiting, r)
	}
	s.unlock()
	if idle {
		link.Signal(s.wake)
	}
	return r
}

// Attached reports why messages for t cannot wait for d, or else the longest that one pass can hold them.
func (s *Sender) Attached(ctx context.Context, t wire.Target, d time.Duration) (longest time.Duration, err error) {
	lane, err := s.lanes.find(ctx, &wire.Envelope{Target: t, Delay: d, Message: wire.Message{Due: time.Now().Add(d)}})
	if err != nil {
		return 0, err
	}
	return lane.Max, nil
}

// Forget has the next delayed messages ask the broker again, since the topology has changed.
func (s *Sender) Forget() { s.lanes.forget() }

// Health reports a broker that is connected but has stopped confirming, as when a queue has lost its quorum.
func (s *Sender) Health() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.flight) == 0 || !s.flight[0].overdue(s.moved, link.Silence) {
		return nil
	}
	return fmt.Errorf("publishing is stalled: no confirm for %s from exchange %q, key %q; check that most replicas of its queues are up",
		time.Since(s.moved).Round(time.Second), s.flight[0].sent.Exchange, s.flight[0].sent.Key)
}

func (s *Sender) admit(r *Result) (err error) {
	e := r.env
	if e.ID == "" && !e.Anonymous {
		e.ID = wire.NewID()
	}
	if err := e.Check(int(s.frame.Load())); err != nil {
		return fault.Invalid(err)
	}
	if !e.Due.IsZero() && e.Wait(time.Now()) > 0 {
		if r.lane, err = s.lanes.find(r.ctx, e); err != nil {
			return fmt.Errorf("%w: %w", fault.ErrRefused, err)
		}
		if wait := e.Wait(time.Now()); wait > r.lane.Max && !e.Copy {
			return fault.Invalid(route.Mechanism{Kind: r.lane.Kind, Max: r.lane.Max, Delays: []time.Duration{r.lane.Max}}.Check(max(wait, e.Delay)))
		}
	}
	r.weight = min(1+int64(len(e.Body))/windowUnit, s.size)
	if err := s.window.Acquire(r.ctx, r.weight); err != nil {
		return s.giveUp(r, context.Cause(r.ctx))
	}
	return nil
}

// write puts r on the channel, or reports false if it has to wait.
func (s *Sender) write(r *Result) bool {
	c := s.channel
	if c == nil || c.session.Blocked() != "" {
		return false
	}
	now := time.Now()
	f := r.env.Frame(r.lane, c.session.Version, now)
	r.sent = f.Receipt()
	if !s.gate.admits(r, len(s.flight), now) {
		return false
	}
	confirm, err := c.PublishWithDeferredConfirm(f.Exchange, f.Key, f.Mandatory, false, f.Publishing)
	if err != nil {
		if c.IsClosed() {
			return false
		}
		// The client has not said how much it wrote, so the connection cannot be trusted further.
		s.finish(r, fmt.Errorf("%w: %w", fault.ErrUnknown, err))
		c.session.Drop()
		return true
	}
	if len(s.flight) == 0 {
		if c.progress = now; !r.written {
			s.moved = now
		}
	}
	r.confirm, r.repeated, r.written, r.returned = confirm, r.written, true, false
	s.flight = append(s.flight, r)
	return true
}

// finish ends r, if nothing has yet, and frees its place in the window.
func (s *Sender) finish(r *Result, err error) {
	s.conclude(r, err)
	s.window.Release(r.weight)
	r.sent, r.confirm = wire.Receipt{}, nil
}

// conclude ends r, but leaves it its place: its bytes may still be in the socket's buffer.
func (s *Sender) conclude(r *Result, err error) {
	if r.end(err) {
		s.ended = append(s.ended, r)
	}
}

func (s *Sender) abandon(r *Result) {
	s.mu.Lock()
	defer s.unlock()
	s.conclude(r, s.giveUp(r, context.Cause(r.ctx)))
}

// giveUp is the outcome of a message that is no longer waited for.
func (s *Sender) giveUp(r *Result, cause error) error {
	switch state := s.link.State(); {
	case state.Session != nil && state.Session.Blocked() != "":
		cause = fmt.Errorf("%w: %w (%s)", cause, fault.ErrBlocked, state.Session.Blocked())
	case state.Err != nil && !errors.Is(state.Err, fault.ErrClosed):
		cause = fmt.Errorf("%w while the broker is unreachable (%s)", cause, state.Err.Error())
	}
	if r.written {
		return fmt.Errorf("%w, so the message may still arrive: %w", fault.ErrUnknown, cause)
	}
	return fmt.Errorf("%w before it was sent: %w", fault.ErrRefused, cause)
}

// unlock releases the lock, and then delivers the outcomes that were reached under it.
func (s *Sender) unlock() {
	ended := s.ended
	s.ended = nil
	s.mu.Unlock()
	for _, r := range ended {
		r.deliver()
	}
}

// Close waits briefly for confirms that are on their way, and ends every other message. Call it once.
func (s *Sender) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	close(s.closing)
	<-s.done
}
