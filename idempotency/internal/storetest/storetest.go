// Package storetest holds the contract that every idempotency store must keep.
package storetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/await"
)

// Store is what every store in this module offers.
type Store interface {
	idempotency.Store
	idempotency.Records
}

const (
	// No test sees a long time end, and every test can wait for a short one.
	long  = time.Hour
	short = 20 * time.Millisecond

	claimed = idempotency.Claimed
	busy    = idempotency.Busy
	done    = idempotency.Done
)

// Run tests the contract. The stores a and b hold the same data, as those of two processes do.
func Run(t *testing.T, a, b Store) {
	for _, cases := range []map[string]func(suite){keyCases, recordCases, raceCases} {
		for name, test := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(suite{t, a, b})
			})
		}
	}
}

// ObeysContext tests that every call of a store that can block fails once its context is over.
func ObeysContext(t *testing.T, store Store) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	keys, errs := Keys(20), map[string]error{}
	_, errs["Claim"] = store.Claim(ctx, "first", keys, long)
	_, errs["Renew"] = store.Renew(ctx, "first", keys, long)
	errs["Complete"] = store.Complete(ctx, "first", keys, long)
	errs["Release"] = store.Release(ctx, "first", keys)
	_, errs["Load"] = store.Load(ctx, keys[0])
	_, errs["Swap"] = store.Swap(ctx, keys[0], nil, nil, long)
	for call, err := range errs {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", call, err)
		}
	}
}

// Keys returns n keys that were never used.
func Keys(n int) []idempotency.Key {
	batch := rand.Text()
	keys := make([]idempotency.Key, n)
	for i := range keys {
		keys[i] = idempotency.KeyOf(batch, strconv.Itoa(i))
	}
	return keys
}

// Benchmark measures what a consumer does for messages that succeed: claim, then complete.
func Benchmark(b *testing.B, store idempotency.Store, batch int) {
	b.ReportAllocs()
	keys := Keys(batch)
	for b.Loop() {
		for i := range keys {
			keys[i] = idempotency.KeyOf(string(keys[i][:]))
		}
		if _, err := store.Claim(b.Context(), "owner", keys, time.Minute); err != nil {
			b.Fatal(err)
		}
		if err := store.Complete(b.Context(), "owner", keys, time.Minute); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*batch)/b.Elapsed().Seconds(), "keys/s")
}

type suite struct {
	*testing.T
	a, b Store
}

func (s suite) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// claim expects one status a key, or a single status for all.
func (s suite) claim(store Store, owner string, keys []idempotency.Key, lease time.Duration, want ...idempotency.Status) {
	s.Helper()
	got, err := store.Claim(s.Context(), owner, keys, lease)
	s.must(err)
	if len(want) == 1 {
		want = slices.Repeat(want, len(keys))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("Claim by %q = %v, want %v (1 claimed, 2 busy, 3 done)", owner, got, want)
	}
}

func (s suite) renew(owner string, keys []idempotency.Key, lease time.Duration, want ...bool) {
	s.Helper()
	got, err := s.a.Renew(s.Context(), owner, keys, lease)
	s.must(err)
	if !slices.Equal(got, want) {
		s.Fatalf("Renew by %q = %v, want %v", owner, got, want)
	}
}

// outwait returns once every short time that has begun is over by the store's own clock.
func (s suite) outwait() {
	s.Helper()
	timer := Keys(1)[0]
	s.swap(s.a, timer, nil, []byte("running"), 2*short, true)
	await.Until(s.T, "a short time to end", func() bool {
		value, err := s.a.Load(s.Context(), timer)
		s.must(err)
		return value == nil
	})
}

// together runs n workers at once, on the two stores in turn, each as another owner.
func (s suite) together(n int, work func(store Store, owner string) error) {
	s.Helper()
	var workers errgroup.Group
	for i := range n {
		workers.Go(func() error { return work([]Store{s.a, s.b}[i%2], fmt.Sprint("worker ", i)) })
	}
	s.must(workers.Wait())
}
