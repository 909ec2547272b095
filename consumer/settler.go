package consumer

import (
	"sync"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
)

// ackDelay is the longest that a finished delivery waits for others to share its ack.
const ackDelay = 2 * time.Millisecond

// settler gathers finished deliveries, settles their keys in one call to the store, and passes them
// to their subscriptions. It outlives each subscription, since a handler may too.
type settler struct {
	e       *engine
	first   chan struct{}
	full    chan struct{}
	flushes chan chan struct{}

	mu       sync.Mutex
	finished []*delivery
	counts   Stats
}

func newSettler(e *engine) *settler {
	return &settler{e: e, first: make(chan struct{}, 1), full: make(chan struct{}, 1), flushes: make(chan chan struct{})}
}

func (s *settler) add(d *delivery) {
	s.mu.Lock()
	s.finished = append(s.finished, d)
	n := len(s.finished)
	s.count(d.outcome)
	s.mu.Unlock()

	// Only the part of the prefetch that workers do not need may lie idle.
	spare := int(s.e.prefetch.Load()) - int(s.e.tuner.floor.Load())
	if n > spare/4 {
		link.Signal(s.full)
	} else if n == 1 {
		link.Signal(s.first)
	}
}

func (s *settler) count(outcome string) {
	switch outcome {
	case core.Acked:
		s.counts.Acked++
	case core.Retried:
		s.counts.Retried++
	case core.Postponed:
		s.counts.Postponed++
	case core.DeadLettered:
		s.counts.DeadLettered++
	case core.Duplicate:
		s.counts.Duplicates++
	case core.Cancelled:
		s.counts.Cancelled++
	default:
		s.counts.HandedBack++
	}
}

func (s *settler) stats() Stats {
	s.mu.Lock()
	defer s.mu.Unlock()
	stats := s.counts
	stats.Handled, stats.Prefetch = s.e.handled.Load(), int(s.e.prefetch.Load())
	return stats
}

func (s *settler) run(finished <-chan struct{}) {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		select {
		case <-s.first:
			timer.Reset(ackDelay)
		case <-s.full:
			s.pass()
		case <-timer.C:
			s.pass()
		case done := <-s.flushes:
			for s.pass() { //nolint:revive // settling a key can finish its duplicates
			}
			close(done)
		case <-finished:
			for s.pass() { //nolint:revive // as above
			}
			return
		}
	}
}

// flush returns once all that has finished is with its subscription.
func (s *settler) flush() {
	done := make(chan struct{})
	s.flushes <- done
	<-done
}

func (s *settler) pass() bool {
	s.mu.Lock()
	ds := s.finished
	if len(ds) > 0 {
		s.finished = make([]*delivery, 0, len(ds))
	}
	s.mu.Unlock()
	s.e.guard.settle(ds)
	for from, i := 0, 1; i <= len(ds); i++ {
		if i == len(ds) || ds[i].feed.sub != ds[from].feed.sub {
			ds[from].feed.sub.post(ds[from:i])
			from = i
		}
	}
	return len(ds) > 0
}
