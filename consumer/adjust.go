package consumer

import (
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/spec"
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
		case acks > 0 && slack-acks < min(present-1, 1):
			return false, s.taper(slack, want)
		case want > present:
			want = max(present, min(want, max(slack/2, min(slack, int(e.tuner.floor.Load())-present))))
		}
	}

	switch {
	case s.feed == nil:
		return false, s.consume(want)
	case want < present:
		return false, s.retreatTo(want)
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
	signal(s.wake) // to subscribe again for what is still owed
	return err
}

// retreat hands everything back. A queue that may be auto-delete gets a stand-in consumer
// meanwhile, which holds at most one message.
func (s *subscription) retreat() error {
	q := s.e.queue
	if (q.AutoDelete || q.Existing && q.Kind() != spec.Quorum) && !s.e.cfg.Exclusive && q.Args[spec.ArgSingleActive] != true {
		ch, err := s.session.Channel(s.e.taking)
		if err != nil {
			return err
		}
		s.standIn = ch
		err = s.call(func() error {
			if err := ch.Qos(1, 0, false); err != nil {
				return err
			}
			_, err := ch.Consume(s.queue, "", false, false, false, false, amqp.Table{"x-priority": int32(-1000)})
			return err
		})
		if err != nil {
			return err
		}
	} else if q.AutoDelete {
		return nil // no second consumer may stand in, so this one stays
	}
	return s.withdraw()
}

func (s *subscription) retreatTo(prefetch int) error {
	if err := s.retreat(); err != nil {
		return err
	}
	if s.e.cfg.Limit > 0 {
		if prefetch = min(prefetch, s.e.cfg.Limit-int(s.e.taken.Load())); prefetch <= 0 {
			return nil
		}
	}
	return s.consume(prefetch)
}

func (s *subscription) dismissStandIn() {
	if s.standIn != nil {
		s.closeChannel(s.standIn)
		s.standIn = nil
	}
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
	if s.feeds++; !found {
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
