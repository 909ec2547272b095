package consumer

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/link"
)

// fillTime is how long acks are held to see whether the queue has enough to fill the prefetch.
const fillTime = 50 * time.Millisecond

// adjust brings the feed in line with the pause, the limit and the wanted prefetch. acks is the
// number of verdicts that are about to give the feed new credit; hold asks to keep them back a moment.
func (s *subscription) adjust(acks int) (hold bool, err error) {
	e := s.e
	switch {
	case e.pull:
		return false, s.pull()
	case e.ready.isPaused():
		if s.feed == nil {
			return false, nil
		}
		return false, s.retreat()
	}

	present := 0
	if s.feed != nil {
		present = s.feed.prefetch
	}
	want := e.wantedPrefetch(present)
	if e.cfg.Limit > 0 {
		// Read in this order, a delivery that is just arriving can only make the slack look smaller.
		credit := 0
		if s.feed != nil {
			credit = present - int(s.feed.unacked.Load())
		}
		slack := e.cfg.Limit - int(e.taken.Load()) - credit
		switch {
		case s.feed == nil && slack <= 0:
			return false, nil
		case s.feed == nil:
			want = min(want, slack)
		case e.keepsItsFeed():
			s.allowance = slack // the last acks wait for the end of the run
			return false, nil
		case acks > 0 && slack-acks < min(present-1, 1):
			return false, s.taper(slack, want)
		case want > present && credit == 0 && slack > 0 && present < int(e.tuner.floor.Load()):
			return false, s.consume(min(want, slack)) // a worker or a batch is short of messages
		case want > present:
			want = max(present, min(want, slack/2))
		}
	}

	switch {
	case s.feed == nil:
		return false, s.consume(want)
	case want < present:
		return false, s.shrink(want)
	case want > present:
		return s.grow(want)
	}
	s.holding = time.Time{}
	return false, nil
}

// grow waits until the feed has used all its credit. Then nothing is on its way to it, so the
// change returns no message and keeps the order. A feed that does not fill needs no more.
func (s *subscription) grow(prefetch int) (hold bool, err error) {
	now := time.Now()
	switch {
	case int(s.feed.unacked.Load()) >= s.feed.prefetch:
		s.holding = time.Time{}
		return false, s.consume(prefetch)
	case now.Before(s.nextGrowth):
		return false, nil
	case s.holding.IsZero():
		s.holding = now
	case now.Sub(s.holding) > fillTime:
		s.holding, s.nextGrowth = time.Time{}, now.Add(4*fillTime)
		return false, nil
	}
	return true, nil
}

// taper moves to a smaller feed before acks would let the broker send more than the limit.
func (s *subscription) taper(slack, want int) error {
	if slack > 0 {
		return s.consume(min(want, (slack+1)/2))
	}
	err := s.cancel()
	s.e.prefetch.Store(0)
	link.Signal(s.wake) // to subscribe again for what is still owed
	return err
}

// shrink hands back what waits, and goes on with a smaller prefetch.
func (s *subscription) shrink(prefetch int) error {
	if err := s.retreat(); err != nil || s.feed != nil {
		return err
	}
	if s.e.cfg.Limit > 0 {
		if prefetch = min(prefetch, s.e.cfg.Limit-int(s.e.taken.Load())); prefetch <= 0 {
			return nil
		}
	}
	return s.consume(prefetch)
}

// pull fetches one message if none is under way, and stops the consumer if the queue has none.
func (s *subscription) pull() error {
	if s.e.taken.Load() > 0 {
		return nil
	}
	var raw amqp.Delivery
	var found bool
	err := s.call(func() (err error) {
		raw, found, err = s.ch.Get(s.queue, false)
		return err
	})
	if err != nil {
		return err
	}
	s.e.trouble.Store(nil)
	if s.subscribed = true; !found {
		s.e.stop()
		return nil
	}
	f := s.newFeed(1)
	s.last = f
	s.pumps.Go(func() {
		defer close(f.done)
		f.pass([]*delivery{f.read(&raw)})
	})
	select {
	case <-f.done:
	case <-s.e.taking.Done():
	}
	return nil
}
