package consumer

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren/warren/internal/spec"
)

// tuned returns an engine whose handler has taken each for every one of many messages.
func tuned(each time.Duration) *engine {
	e := &engine{queue: &spec.Queue{}, batch: Batch{Size: 1}, ready: newReady(1)}
	e.tuner.clean = true
	e.tuner.worked(time.Now().Add(-10_000*each), 10_000)
	return e
}

func TestPrefetchSettlesAtATenthOfASecondOfWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for each, want := range map[time.Duration]int{time.Microsecond: deepPrefetch, time.Millisecond: 101, 20 * time.Millisecond: 6, time.Second: 1} {
			e, prefetch := tuned(each), 1
			for range 10 {
				prefetch = e.wantedPrefetch(prefetch)
			}
			if prefetch != want {
				t.Errorf("at %s a message: got %d, want %d", each, prefetch, want)
			}
		}
	})
}

func TestOnlyALastingStallShrinksThePrefetch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := tuned(time.Microsecond)
		for range 999 {
			e.ready.push(&delivery{})
		}
		after := func(d time.Duration) int { time.Sleep(d); return e.wantedPrefetch(1000) }
		for range 5 {
			if got := min(after(100*time.Millisecond), after(100*time.Millisecond)); got != 1000 {
				t.Fatalf("a short stall moved the prefetch to %d", got)
			}
			e.tuner.lastDone = time.Now()
			after(0)
		}
		if got := min(after(tuneEvery), after(tuneEvery), after(tuneEvery)); got != 1 {
			t.Fatalf("a long stall moved the prefetch to %d", got)
		}
		e.ready, e.tuner.lastDone = newReady(1), time.Now()
		if got := e.wantedPrefetch(1); got != 1 {
			t.Fatalf("with nothing handled since, it grew to %d", got)
		}
	})
}
