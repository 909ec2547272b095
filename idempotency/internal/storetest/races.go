package storetest

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/warren/warren/idempotency"
)

var raceCases = map[string]func(suite){
	"one of many claimants takes over a lease that ran out": func(s suite) {
		keys := Keys(50)
		s.claim(s.a, "dead", keys, short, claimed)
		s.outwait()
		var wins atomic.Int32
		s.together(6, func(store Store, owner string) error {
			statuses, err := store.Claim(s.Context(), owner, shuffled(keys), long)
			for _, status := range statuses {
				if status == claimed {
					wins.Add(1)
				}
			}
			return err
		})
		if int(wins.Load()) != len(keys) {
			s.Errorf("%d claims won %d keys", wins.Load(), len(keys))
		}
	},
	"overlapping batches run each key once and never deadlock": func(s suite) {
		keys := Keys(100)
		runs := map[idempotency.Key]*atomic.Int32{}
		for _, key := range keys {
			runs[key] = new(atomic.Int32)
		}
		var failed atomic.Bool // a worker that fails keeps its claims, so the rest would never end
		s.together(6, func(store Store, owner string) error {
			for left := keys; len(left) > 0 && !failed.Load(); {
				var err error
				if left, err = s.attempt(store, owner, shuffled(left), runs); err != nil {
					failed.Store(true)
					return err
				}
			}
			return nil
		})
		for key, n := range runs {
			if n.Load() != 1 {
				s.Errorf("key %x succeeded %d times", key, n.Load())
			}
		}
	},
	"swaps at once lose no update": func(s suite) {
		const workers, each = 4, 10
		key := Keys(1)[0]
		s.together(workers, func(store Store, _ string) error {
			for added := 0; added < each; {
				prev, err := store.Load(s.Context(), key)
				if err != nil {
					return err
				}
				swapped, err := store.Swap(s.Context(), key, prev, append(slices.Clone(prev), 'x'), long)
				if err != nil {
					return err
				}
				if swapped {
					added++
				}
			}
			return nil
		})
		s.load(key, bytes.Repeat([]byte("x"), workers*each))
	},
}

// attempt claims keys, succeeds with half of those that it gets, and returns all that were not
// done. It renews and releases the whole batch, so that those calls overlap with others' too.
func (s suite) attempt(store Store, owner string, keys []idempotency.Key, runs map[idempotency.Key]*atomic.Int32) ([]idempotency.Key, error) {
	ctx := s.Context()
	statuses, err := store.Claim(ctx, owner, keys, long)
	if err != nil {
		return nil, err
	}
	held, err := store.Renew(ctx, owner, keys, long)
	if err != nil {
		return nil, err
	}
	var finished, left []idempotency.Key
	for i, key := range keys {
		switch {
		case held[i] != (statuses[i] == claimed):
			return nil, fmt.Errorf("a key with status %d was renewed: %v", statuses[i], held[i])
		case statuses[i] == done:
			finished = append(finished, key)
		case held[i] && i%2 == 0:
			runs[key].Add(1)
			finished = append(finished, key)
		default:
			left = append(left, key)
		}
	}
	return left, errors.Join(store.Complete(ctx, owner, finished, long), store.Release(ctx, owner, keys))
}

func shuffled(keys []idempotency.Key) []idempotency.Key {
	keys = slices.Clone(keys)
	rand.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
	return keys
}
