package consumer

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
)

const (
	// tuneEvery is how soon a consumer notices that its handler has slowed down.
	tuneEvery = 250 * time.Millisecond
	// farewell bounds each request during a shutdown, in case the broker has stopped answering.
	farewell = 2 * time.Second
)

// subscription is one channel, from its opening to its loss. One goroutine makes all its requests
// and writes all its acks.
type subscription struct {
	ledger
	e       *engine
	session *link.Session
	ch      *amqp.Channel
	queue   string
	// ctx is the handlers' context. It ends when the broker has taken their messages back.
	ctx context.Context //nolint:containedctx // shared by every delivery of the channel
	// wanted ends when waiting deliveries are to go back rather than start.
	wanted     context.Context //nolint:containedctx // as above
	unwant     context.CancelFunc
	feed       *feed // nil while there is none
	last       *feed
	feeds      int
	subscribed bool
	pumps      sync.WaitGroup

	holding, nextGrowth time.Time     // see grow
	commitTime          time.Duration // of the latest cancel
	allowance           int           // how many verdicts the limit lets the broker be told now
}

var errCancelled = errors.New("the broker cancelled the subscription")

// subscribe consumes on one channel until that is lost, or the consumer has stopped and finished.
func (e *engine) subscribe(session *link.Session) (subscribed bool, err error) {
	ch, err := session.Channel(e.taking)
	if err != nil {
		return false, err
	}
	s := &subscription{e: e, session: session, ch: ch, queue: e.conn.Declarer().QueueName(e.queue.Name)}
	s.wake = make(chan struct{}, 1)
	ctx, lost := context.WithCancelCause(e.working)
	s.ctx = ctx
	s.wanted, s.unwant = context.WithCancel(ctx)
	defer s.enlist()()

	// After a cancel by the broker, the client drops what the broker may still send: so the channel goes too.
	closes, cancels := ch.NotifyClose(make(chan *amqp.Error, 1)), ch.NotifyCancel(make(chan string, 8))
	s.pumps.Go(func() {
		select {
		case cause := <-closes:
			lost(closeCause(cause))
		case _, open := <-cancels:
			if open {
				lost(errCancelled)
			} else {
				lost(closeCause(<-closes))
			}
		case <-ctx.Done():
		}
	})

	s.pumps.Go(func() { s.takePulse(lost) })

	err = s.serve()
	if e.taking.Err() != nil {
		s.finish()
	}
	lost(cmp.Or(err, context.Canceled))
	e.closeRetired()
	if e.retired = s; !errors.Is(err, errStale) || !e.mayVanish() {
		e.closeRetired()
	}
	s.release()
	return s.subscribed, err
}

func closeCause(cause *amqp.Error) error {
	if cause == nil {
		return amqp.ErrClosed
	}
	return fault.FromAMQP(cause)
}

// isFinal reports whether subscribing again is of no use. A 404 can also mean that the queue's node is down.
func isFinal(err error) bool {
	code := fault.Code(err)
	return code == amqp.AccessRefused || code == amqp.ResourceLocked || code == amqp.PreconditionFailed ||
		code == amqp.NotFound && strings.Contains(err.Error(), "no queue")
}

func (s *subscription) serve() error {
	tune := time.NewTicker(tuneEvery)
	defer tune.Stop()
	soon := time.NewTimer(time.Hour)
	defer soon.Stop()
	for {
		s.allowance = unlimited
		acks := s.collect(s.feed)
		hold, err := s.adjust(acks)
		if err != nil {
			return err
		}
		if acks > 0 && !hold && s.feed != nil {
			s.feed.credited = time.Now()
		}
		if hold || s.tell(s.ch, s.feed != nil && s.feed.prefetch >= 4*int(s.e.tuner.floor.Load())+16, s.allowance) {
			soon.Reset(ackDelay)
		}
		select {
		case <-s.wake:
		case <-s.e.nudge:
		case <-soon.C:
		case <-tune.C:
		case <-s.ctx.Done():
			return context.Cause(s.ctx)
		case <-s.e.taking.Done():
			return nil
		}
	}
}

// finish hands back what has not started, and keeps acking until the running handlers have returned.
func (s *subscription) finish() {
	_ = s.withdraw(false) // a broker that is slow to cancel may still take the acks
	for idle := false; !idle; {
		select {
		case <-s.wake:
		case <-s.e.jobs.idle():
			idle = true
			s.e.settler.flush()
		case <-s.ctx.Done():
			if s.e.working.Err() == nil || s.ch.IsClosed() {
				return
			}
			<-s.e.jobs.idle() // out of time, but a handler that still succeeds is acked
			idle = true
			s.e.settler.flush()
		}
		s.collect(nil)
		s.tell(s.ch, false, unlimited)
	}
	s.letQueueCatchUp()
}

// closeRetired gives up the channel of the subscription that has ended. The broker answers only after
// it has read the acks before it.
func (e *engine) closeRetired() {
	if s := e.retired; s != nil {
		e.retired = nil
		ctx, cancel := context.WithTimeout(context.Background(), farewell)
		defer cancel()
		_ = s.session.Call(ctx, s.ch.Close) // a channel that cannot be closed goes with its connection
	}
}

// release hands back whatever the subscription still has.
func (s *subscription) release() {
	s.e.prefetch.Store(0)
	s.pumps.Wait()
	for _, d := range s.e.ready.withdraw(s) {
		d.handBack()
	}
	s.end()
}

// call makes one request. It waits for as long as the broker lives, but only briefly once the consumer stops.
func (s *subscription) call(request func() error) error {
	ctx, cancel := link.Outlast(s.e.taking, farewell)
	defer cancel()
	if err := s.session.Call(ctx, request); err != nil {
		if s.ch.IsClosed() && fault.Code(err) == 0 {
			<-s.ctx.Done()
			return context.Cause(s.ctx) // which has the broker's reason
		}
		return err
	}
	return nil
}
