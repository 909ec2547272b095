package consumer

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"
)

func never(*delivery) bool { return false }

func TestABatchWaitsFromItsFirstMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReady(1)
		go func() {
			for range 2 {
				time.Sleep(40 * time.Second)
				r.push(&delivery{})
			}
		}()
		began := time.Now()
		batch := r.take(nil, Batch{Size: 3, Wait: time.Minute}, never)
		if took := time.Since(began); len(batch) != 2 || took != 100*time.Second {
			t.Fatalf("got %d messages after %s, want 2 after 100s", len(batch), took)
		}
	})
}

func TestWorkersTakeEachDeliveryOnceAndNoneIsLeftWaiting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b := Batch{Size: rapid.IntRange(1, 4).Draw(t, "size"), Wait: time.Second}
			r := newReady(1)
			var workers sync.WaitGroup
			var taken, alive atomic.Int64
			r.start(func() {
				alive.Add(1)
				workers.Go(func() {
					defer alive.Add(-1)
					for batch := r.take(nil, b, never); batch != nil; batch = r.take(nil, b, never) {
						for _, d := range batch {
							if d.decide() && len(batch) <= b.Size {
								taken.Add(1)
							}
						}
						time.Sleep(time.Millisecond)
					}
				})
			})
			defer workers.Wait()
			defer r.close()

			var pushed int64
			t.Repeat(map[string]func(*rapid.T){
				"push": func(t *rapid.T) {
					for range rapid.IntRange(1, 5).Draw(t, "count") {
						pushed++
						r.push(&delivery{})
					}
				},
				"resize": func(t *rapid.T) { r.resize(rapid.IntRange(1, 5).Draw(t, "workers")) },
				"pause":  func(t *rapid.T) { r.pause(rapid.Bool().Draw(t, "paused")) },
				"rest": func(t *rapid.T) {
					synctest.Wait()
					want := pushed
					if r.isPaused() {
						want = taken.Load()
					}
					time.Sleep(time.Hour)
					if taken.Load() != want || int(alive.Load()) != r.concurrency() {
						t.Fatalf("%d of %d taken by %d of %d workers", taken.Load(), want, alive.Load(), r.concurrency())
					}
				},
			})
		})
	})
}
