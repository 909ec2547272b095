package consumer

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// horizon is how much work a consumer holds beyond what is running: enough to hide the round
	// trip, and too little to keep from other consumers.
	horizon       = 100 * time.Millisecond
	deepPrefetch  = 2000
	prefetchBytes = 32 << 20
	// repeatedReturns is the number of returns from which a message may be killing its consumers.
	repeatedReturns = 2
	// hoarding is the waiting work from which a consumer that has slowed down hands messages back.
	hoarding = time.Second
	// hiccup is how long a handler may stall, as for a busy machine, without counting as slowed down.
	hiccup = 400 * time.Millisecond
)

// tuner measures the handler and the messages, to choose a prefetch.
type tuner struct {
	floor atomic.Int64 // what the workers can hold at once

	mu        sync.Mutex
	each      time.Duration // a worker's time for one message, averaged
	samples   int
	lastDone  time.Time
	slowSince time.Time // when the consumer began to hoard
	size      int       // of a body, averaged
	clean     bool      // the latest delivery had not been returned repeatedly
}

func (t *tuner) worked(began time.Time, messages int) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.samples += messages
	t.each += (now.Sub(began)/time.Duration(messages) - t.each) / time.Duration(min(1+(t.samples-1)/messages, 32))
	t.lastDone = now
}

func (t *tuner) arrived(batch []*delivery) {
	bytes, clean := 0, true
	for _, d := range batch {
		bytes += len(d.Body)
		clean = clean && d.Returns < repeatedReturns
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.size, t.clean = max(bytes/len(batch), t.size-t.size/8), clean
	if int(batch[0].feed.unacked.Load()) == 0 {
		t.lastDone = time.Now() // idle time is not the handler's
	}
}

// fixedPrefetch returns the one prefetch of a consumer that does not adapt, or else 0.
func (e *engine) fixedPrefetch(floor int) int {
	switch {
	case e.cfg.Prefetch > 0:
		return e.cfg.Prefetch
	case e.cfg.Ack == Manual:
		return min(max(256, floor), mostPrefetch)
	case e.keepsItsFeed():
		return min(max(64, 2*floor), mostPrefetch)
	}
	return 0
}

// wantedPrefetch returns what to move to from the present prefetch, which is 0 at the start.
func (e *engine) wantedPrefetch(present int) int {
	workers := e.ready.concurrency()
	floor := min(workers*e.batch.Size, mostPrefetch)
	t := &e.tuner
	t.floor.Store(int64(floor))
	if fixed := e.fixedPrefetch(floor); fixed > 0 {
		if present > 0 && e.keepsItsFeed() {
			return present
		}
		return fixed
	}
	waiting, bytes := e.ready.backlog()
	t.mu.Lock()
	defer t.mu.Unlock()

	// A message that kills the process takes a life from all that are prefetched with it. So the
	// prefetch starts at one, and stays there while the queue delivers survivors of such crashes.
	if present == 0 {
		t.clean, t.samples = false, 0
	}
	if !t.clean && present <= 1 {
		return 1
	}
	each := t.each
	if waiting > 0 && waiting >= e.batch.Size {
		each = max(each, time.Since(t.lastDone)/time.Duration(e.batch.Size))
	}
	ahead := min(workers*int(horizon/max(each, time.Microsecond)), max(deepPrefetch-floor, floor), prefetchBytes/max(t.size, 1))
	ideal := min(floor+ahead, mostPrefetch)
	tooDeep := ideal <= present/4
	if !tooDeep || time.Duration(waiting)*each/time.Duration(workers) <= hoarding {
		t.slowSince = time.Time{}
	} else if t.slowSince.IsZero() {
		t.slowSince = time.Now()
	}
	switch {
	case present < floor:
		return floor
	case tooDeep && bytes > 2*prefetchBytes, !t.slowSince.IsZero() && time.Since(t.slowSince) > hiccup:
		t.samples, t.slowSince = 0, time.Time{} // it grows again only on new evidence
		return ideal
	case t.clean && t.samples >= present && (ideal >= present*3/2 && ideal > present):
		return min(ideal, 8*present)
	}
	return present
}
