package send

import (
	"context"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
)

const (
	// sweepEvery bounds how long a confirm can wait behind an older message's, and an ended context go unnoticed.
	sweepEvery = 5 * time.Millisecond
	// sweepShare is how many pending messages add one more such period, which keeps sweeping cheap.
	sweepShare = 256
	// fewInFlight is the number up to which every message is checked at each confirm.
	fewInFlight = 128
	// stallLimit is how long the oldest message may go unconfirmed before the connection is replaced.
	stallLimit = 30 * time.Second
	// mostCrashes is how often a message that travels alone may be followed by a connection error.
	mostCrashes = 3
	closeGrace  = 2 * time.Second
)

// channel is an AMQP channel in confirm mode.
type channel struct {
	*amqp.Channel
	session  *link.Session
	returns  chan amqp.Return
	closes   chan *amqp.Error
	progress time.Time // when the oldest message in flight last changed
}

// open keeps trying to open a channel, and gives nil only when ctx ends.
func (s *Sender) open(ctx context.Context) *channel {
	for waits := link.Backoff(); ; {
		session, err := s.link.Session(ctx)
		if err != nil {
			return nil
		}
		ch, err := session.Channel(ctx)
		if err == nil {
			// The client drops a return that finds no room, and the message would then look routed.
			c := &channel{Channel: ch, session: session, returns: make(chan amqp.Return, s.size), closes: make(chan *amqp.Error, 1)}
			ch.NotifyReturn(c.returns)
			ch.NotifyClose(c.closes)
			if session.Call(ctx, func() error { return ch.Confirm(false) }) == nil {
				return c
			}
		}
		if !session.Lost() && !link.Sleep(ctx, waits.NextBackOff()) {
			return nil
		}
	}
}

// collect is the sender's one goroutine. It turns confirms and returns into outcomes, writes
// what had to wait, and replaces the channel.
func (s *Sender) collect() {
	defer close(s.done)
	ctx, cancel := context.WithCancel(context.Background())
	opened := make(chan *channel, 1)
	go func() { opened <- s.open(ctx) }()
	var c *channel
	defer func() {
		if cancel(); c == nil {
			<-opened
		}
		s.dropAll()
	}()

	sweep, sweeping := time.NewTimer(sweepEvery), true
	defer sweep.Stop()
	var oldest <-chan struct{}
	var closes <-chan *amqp.Error
	var deadline <-chan time.Time
	for closing, last := s.closing, (*link.Session)(nil); ; {
		all := false
		select {
		case <-oldest:
		case <-s.wake:
		case <-sweep.C:
			all, sweeping = true, false
		case c = <-opened:
			if c == nil { // the link was closed
				opened <- nil
				return
			}
			if closes = c.closes; last != nil && last != c.session {
				s.lanes.forget()
			}
			last = c.session
			s.frame.Store(int64(c.session.Frame))
		case err := <-closes:
			s.lose(c, err)
			c, closes = nil, nil
			go func() { opened <- s.open(ctx) }()
		case <-closing:
			closing, deadline = nil, time.After(closeGrace)
		case <-deadline:
			return
		}

		var pending int
		oldest, pending = s.advance(c, all)
		busy := pending > 0
		if session := s.link.State().Session; closing == nil && (!busy || session == nil || session.Blocked() != "") {
			return
		}
		if busy && !sweeping {
			sweeping = true
			sweep.Reset(sweepEvery * time.Duration(1+min(pending/sweepShare, 9)))
		}
	}
}

// advance does what can be done now. It returns the oldest pending confirm, and how many messages are left.
func (s *Sender) advance(c *channel, all bool) (oldest <-chan struct{}, pending int) {
	s.mu.Lock()
	defer s.unlock()
	s.channel = c
	if c != nil {
		s.reap(c, all || len(s.flight) <= fewInFlight)
	}
	if all {
		s.expire(c)
	}
	for len(s.waiting) > 0 {
		if r := s.waiting[0]; r.ended {
			s.finish(r, nil)
		} else if !s.write(r) {
			break
		}
		s.waiting[0] = nil
		s.waiting = s.waiting[1:]
	}
	if len(s.flight) > 0 && !c.IsClosed() {
		oldest = s.flight[0].confirm.Done()
	}
	return oldest, len(s.flight) + len(s.waiting)
}

// reap finishes the messages that the broker has answered: all of them, or only the oldest run.
func (s *Sender) reap(c *channel, all bool) {
	kept, seen := 0, 0
	for ; seen < len(s.flight); seen++ {
		r := s.flight[seen]
		if !answered(c, r) {
			if !all {
				break
			}
			s.flight[kept] = r
			kept++
			continue
		}
		// The broker sends a return before its confirm, so by now r's is in the buffer if it has one.
		if len(c.returns) > 0 {
			markReturned(c, s.flight[:kept], s.flight[seen:])
		}
		if seen == 0 {
			c.progress = time.Now()
			s.moved = c.progress
		}
		s.gate.answered(r)
		s.finish(r, s.outcome(r))
	}
	s.flight = slices.Delete(s.flight, kept, seen)
}

// answered tells a confirm or a nack from the nack that the client makes up when the channel closes.
func answered(c *channel, r *Result) bool {
	select {
	case <-r.confirm.Done():
		return r.confirm.Acked() || !c.IsClosed()
	default:
		return false
	}
}

func markReturned(c *channel, older, newer []*Result) {
	for len(c.returns) > 0 {
		ret := <-c.returns
		match := func(r *Result) bool { return !r.returned && r.sent.Is(&ret) }
		if i := slices.IndexFunc(older, match); i >= 0 {
			older[i].returned = true
		} else if i := slices.IndexFunc(newer, match); i >= 0 {
			newer[i].returned = true
		}
	}
}

func (s *Sender) outcome(r *Result) error {
	switch {
	case r.ended:
		return nil
	case !r.confirm.Acked() && r.repeated:
		return fmt.Errorf("%w: it was sent again after an interruption, and a full or unavailable queue refused that copy", fault.ErrUnknown)
	case !r.confirm.Acked():
		return fmt.Errorf("%w: a queue on its route is full or unavailable; other queues may have taken it", fault.ErrRefused)
	case !r.returned:
		return nil
	case route.Own(r.sent.Exchange) && r.lane != nil:
		s.lanes.forget()
		return fmt.Errorf("%w: the broker has no queue for a delay of %s: raise the ladder's maximum if it has one, and declare the topology again",
			fault.ErrRefused, route.Label(r.env.Wait(time.Now()).Round(time.Second)))
	case r.env.Target.Queue:
		return fmt.Errorf("%w: the queue does not exist: declare it first", fault.ErrUnroutable)
	}
	return fmt.Errorf("%w: no queue is bound for the key %q: bind one, or publish with MayDrop", fault.ErrUnroutable, r.sent.Key)
}

// expire ends the messages whose context has, and replaces a connection that confirms nothing.
func (s *Sender) expire(c *channel) {
	for _, r := range s.flight {
		if !r.ended && r.ctx.Err() != nil {
			s.conclude(r, s.giveUp(r, context.Cause(r.ctx)))
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(r *Result) bool {
		over := r.ended || r.ctx.Err() != nil
		if over {
			s.finish(r, s.giveUp(r, context.Cause(r.ctx)))
		}
		return over
	})
	switch {
	case len(s.flight) == 0:
	case c.session.Blocked() != "":
		c.progress = time.Now()
	case s.flight[0].overdue(c.progress, stallLimit):
		s.log.Warn("the broker has stopped confirming; reconnecting", "exchange", s.flight[0].sent.Exchange, "key", s.flight[0].sent.Key)
		c.progress = time.Now()
		c.session.Drop()
	}
}

// overdue reports whether r has waited for longer than limit, plus the time that a slow link needs for its body.
func (r *Result) overdue(since time.Time, limit time.Duration) bool {
	return time.Since(since) > limit+time.Duration(r.weight)*100*time.Millisecond
}

// lose puts what was in flight back in line, apart from a message that is known to have closed the channel.
func (s *Sender) lose(c *channel, cause *amqp.Error) {
	s.mu.Lock()
	defer s.unlock()
	s.channel = nil
	s.reap(c, true)
	again := s.flight
	s.flight = nil
	refusal := cause != nil && cause.Server && !c.session.Lost()
	if refusal && len(again) == 1 {
		r := again[0]
		s.gate.reset(r)
		if r.lane != nil {
			s.lanes.forget()
		}
		s.finish(r, refused(cause))
		return
	}
	s.gate.reset(nil)
	if cause != nil && cause.Server && cause.Code >= amqp.FrameError && len(again) == 1 {
		// 3.13 closes the connection where its refusal would quote a name that is not ASCII.
		r := again[0]
		if r.crashes++; r.crashes == mostCrashes {
			s.finish(r, fmt.Errorf("%w: the broker closed the connection each time; check that the exchange exists and may be written to: %w",
				fault.ErrUnknown, fault.FromAMQP(cause)))
			return
		}
	}
	for _, r := range again {
		r.suspect = r.suspect || refusal
	}
	s.waiting = append(again, s.waiting...)
}

func refused(cause *amqp.Error) error {
	err := fault.FromAMQP(cause)
	switch cause.Code {
	case amqp.NotFound:
		return fmt.Errorf("%w: declare the topology first: %w", fault.ErrRefused, err)
	case amqp.PreconditionFailed:
		return fault.Invalid(err)
	}
	return fmt.Errorf("%w: %w", fault.ErrRefused, err)
}

func (s *Sender) dropAll() {
	s.mu.Lock()
	defer s.unlock()
	for _, r := range slices.Concat(s.flight, s.waiting) {
		s.finish(r, s.giveUp(r, fault.ErrClosed))
	}
	s.channel, s.flight, s.waiting, s.closed = nil, nil, nil, true
}
