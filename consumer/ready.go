package consumer

import (
	"slices"
	"sync"
	"time"
)

// ready holds the deliveries that wait for a worker, in order, and keeps the number of workers.
type ready struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []*delivery
	bytes   int

	wanted, workers int
	spawn           func()
	gathering       bool // one worker at a time fills a batch, or several would share the messages out
	paused, closed  bool
}

func newReady(concurrency int) *ready {
	r := &ready{wanted: concurrency}
	r.changed.L = &r.mu
	return r
}

func (r *ready) update(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	for ; r.spawn != nil && !r.closed && r.workers < r.wanted; r.workers++ {
		r.spawn()
	}
	r.changed.Broadcast()
}

func (r *ready) start(spawn func()) { r.update(func() { r.spawn = spawn }) }
func (r *ready) resize(n int)       { r.update(func() { r.wanted = n }) }
func (r *ready) pause(paused bool)  { r.update(func() { r.paused = paused }) }
func (r *ready) close()             { r.update(func() { r.closed = true }) }

func (r *ready) concurrency() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.wanted
}

func (r *ready) isPaused() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.paused
}

// backlog returns the number and the size of the waiting deliveries.
func (r *ready) backlog() (count, bytes int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.items), r.bytes
}

func (r *ready) push(ds ...*delivery) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, ds...)
	for _, d := range ds {
		r.bytes += len(d.Body)
		r.changed.Signal()
	}
	if r.gathering {
		r.changed.Broadcast()
	}
}

// take appends the next batch to into. It returns nil when the worker is to end.
func (r *ready) take(into []*delivery, b Batch, enough func(first *delivery) bool) []*delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		if r.closed || r.workers > r.wanted {
			r.workers--
			r.changed.Signal()
			return nil
		}
		if len(r.items) == 0 || r.paused || r.gathering {
			r.changed.Wait()
			continue
		}
		if len(r.items) < b.Size {
			if r.gather(b, enough); len(r.items) == 0 || r.paused || r.closed {
				continue
			}
		}
		n := min(len(r.items), b.Size)
		into = append(into, r.items[:n]...)
		for _, d := range r.items[:n] {
			r.bytes -= len(d.Body)
		}
		clear(r.items[:n])
		r.items = r.items[n:]
		return into
	}
}

func (r *ready) gather(b Batch, enough func(first *delivery) bool) {
	late := false
	timer := time.AfterFunc(b.Wait, func() { r.update(func() { late = true }) })
	defer timer.Stop()
	r.gathering = true
	for n := len(r.items); n > 0 && n < b.Size && !late && !r.closed && !r.paused && !enough(r.items[0]); n = len(r.items) {
		r.changed.Wait()
	}
	r.gathering = false
	r.changed.Broadcast()
}

// withdraw removes and returns the deliveries of a subscription.
func (r *ready) withdraw(s *subscription) (taken []*delivery) {
	r.update(func() {
		r.items = slices.DeleteFunc(r.items, func(d *delivery) bool {
			if d.feed.sub != s {
				return false
			}
			taken = append(taken, d)
			r.bytes -= len(d.Body)
			return true
		})
	})
	return taken
}
