package consumer

import (
	"context"
	"fmt"
	"time"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
)

// keepsItsFeed reports whether subscribing again is ruled out, since it could hand the queue to
// another consumer or, with a limit's last credit, leave an auto-delete queue without any.
func (e *engine) keepsItsFeed() bool {
	return e.cfg.Exclusive || e.queue.Args[spec.ArgSingleActive] == true || e.queue.AutoDelete && e.cfg.Limit > 0
}

// mayVanish reports whether the queue could be one that goes with its last consumer.
func (e *engine) mayVanish() bool {
	return e.queue.AutoDelete || e.queue.Existing && e.queue.Kind() != spec.Quorum && !e.keepsItsFeed()
}

func (s *subscription) newFeed(prefetch int) *feed {
	s.feeds++
	return &feed{sub: s, ctx: s.wanted, tag: fmt.Sprintf("warren-%s-%d", s.e.guard.owner[:8], s.feeds), prefetch: prefetch, done: make(chan struct{})}
}

// request has the broker start a feed, whose deliveries wait until it is adopted.
func (s *subscription) request(prefetch int) (*feed, error) {
	f := s.newFeed(prefetch)
	return f, s.call(func() (err error) {
		if err = s.ch.Qos(prefetch, 0, false); err == nil {
			f.from, err = s.ch.Consume(s.queue, f.tag, false, s.e.cfg.Exclusive, false, false, nil)
		}
		return err
	})
}

func (s *subscription) adopt(f *feed) {
	previous := s.last
	f.credited = time.Now()
	s.pumps.Go(func() { f.pump(previous) })
	s.feed, s.last, s.subscribed = f, f, true
	s.e.prefetch.Store(int64(f.prefetch))
	s.e.trouble.Store(nil)
	s.e.closeRetired()
}

// consume replaces the feed. The old one ends first, so that the two cannot take turns and mix the
// order. If the queue would go with it, the old one uses up its credit first.
func (s *subscription) consume(prefetch int) error {
	if !s.e.mayVanish() || s.e.cfg.Exclusive {
		if err := s.cancel(); err != nil {
			return err
		}
	} else if s.feed != nil {
		s.awaitInFlight(s.feed)
	}
	f, err := s.request(prefetch)
	if err == nil {
		err = s.cancel()
	}
	if err == nil {
		s.adopt(f)
	}
	return err
}

// cancel ends the feed, and waits until all that it brought is counted.
func (s *subscription) cancel() error {
	f := s.feed
	if f == nil {
		return nil
	}
	s.feed = nil
	if s.e.queue.Kind() != spec.Classic {
		s.awaitInFlight(f)
	}
	began := time.Now()
	if err := s.call(func() error { return s.ch.Cancel(f.tag, false) }); err != nil {
		return err
	}
	s.commitTime, s.singles = time.Since(began), 0 // a quorum queue commits a cancel behind all earlier verdicts
	select {
	case <-f.done:
	case <-s.e.taking.Done(): // its pump may be waiting for the store
	}
	return nil
}

// awaitInFlight gives what the broker may have sent to f the time to arrive. A quorum queue takes
// such messages back at a cancel, out of order and marked as redelivered.
func (s *subscription) awaitInFlight(f *feed) {
	for int(f.unacked.Load()) < f.prefetch {
		patience := 10 * fillTime
		if s.e.taking.Err() != nil {
			patience = fillTime
		}
		if time.Since(f.credited) > patience || !link.Sleep(s.ctx, time.Millisecond) {
			return
		}
	}
}

// retreat hands back what has not started, if the queue will survive that.
func (s *subscription) retreat() error {
	e := s.e
	if !e.mayVanish() {
		return s.withdraw(false)
	}
	if s.feed.prefetch == 1 || e.keepsItsFeed() || e.cfg.Limit > 0 && e.taken.Load() >= int64(e.cfg.Limit) {
		return nil // no stand-in is needed, or none may take a message
	}
	return s.withdraw(true)
}

// withdraw ends the feed, and hands back in order what has not started. A stand-in is a feed of one
// message that takes its place without a gap.
func (s *subscription) withdraw(standIn bool) (err error) {
	s.unwant()
	s.wanted, s.unwant = context.WithCancel(s.ctx)
	var next *feed
	if standIn {
		if next, err = s.request(1); err != nil {
			return err
		}
	}
	if err := s.cancel(); err != nil {
		return err
	}
	s.e.prefetch.Store(0)
	if s.last != nil {
		ctx, cancel := link.Outlast(s.e.taking, farewell) // a frozen broker may have left an earlier cancel unanswered
		defer cancel()
		select {
		case <-s.last.done:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, d := range s.e.ready.withdraw(s) {
		d.handBack()
	}
	if standIn {
		next.bounce()
		defer s.adopt(next)
	}
	s.e.settler.flush()
	s.collect(nil)
	s.tell(s.ch, false, unlimited)
	s.letQueueCatchUp()
	return nil
}

// letQueueCatchUp follows a burst of verdicts. With 32 of them uncommitted, the broker keeps further
// ones for a quorum queue back: a new feed overtakes those, and closing the channel loses them.
// Nothing tells when they have gone through, so this waits for the time of several commits.
func (s *subscription) letQueueCatchUp() {
	const burst = 24
	if s.singles > burst && s.e.queue.Kind() != spec.Classic && !s.ch.IsClosed() {
		link.Sleep(s.e.conn.Life(), min(max(4*s.commitTime, 2*fillTime), farewell))
		s.singles = 0
	}
}

// bounce hands back the message that a stand-in got from behind those that are going back.
func (f *feed) bounce() {
	select {
	case raw, open := <-f.from:
		if open {
			d := f.read(&raw)
			f.count([]*delivery{d})
			d.handBack()
		}
	case <-time.After(fillTime):
	}
}
