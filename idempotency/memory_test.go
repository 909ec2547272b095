package idempotency_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/internal/storetest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	t.Parallel()
	m := idempotency.NewMemory(0)
	storetest.Run(t, m, m)
}

func expect(t *testing.T, m *idempotency.Memory, owner string, keys []idempotency.Key, want idempotency.Status) {
	t.Helper()
	got, err := m.Claim(t.Context(), owner, keys, time.Hour)
	if err != nil || slices.ContainsFunc(got, func(s idempotency.Status) bool { return s != want }) {
		t.Fatalf("Claim = %v, %v; want all %v", got, err, want)
	}
}

func complete(t *testing.T, m *idempotency.Memory, keys []idempotency.Key, remember time.Duration) {
	t.Helper()
	if err := m.Complete(t.Context(), "first", keys, remember); err != nil {
		t.Fatal(err)
	}
}

func TestFullMemoryForgetsTheOldestKeys(t *testing.T) {
	t.Parallel()
	m, keys := idempotency.NewMemory(10), storetest.Keys(95)
	complete(t, m, keys, time.Hour)
	expect(t, m, "second", keys[85:], idempotency.Done)
	expect(t, m, "second", keys[:85], idempotency.Claimed)
}

func TestKeyCompletedAgainOutlivesItsFirstCompletion(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m, key := idempotency.NewMemory(3), storetest.Keys(1)
		complete(t, m, storetest.Keys(1), time.Hour)
		complete(t, m, key, time.Second)
		time.Sleep(time.Minute)
		complete(t, m, key, time.Hour)
		complete(t, m, storetest.Keys(2), time.Hour)
		expect(t, m, "second", key, idempotency.Done)
	})
}

func TestFullMemoryKeepsLiveClaimsAndRecords(t *testing.T) {
	t.Parallel()
	m, live := idempotency.NewMemory(10), storetest.Keys(3000)
	expect(t, m, "holder", live, idempotency.Claimed)
	if ok, err := m.Swap(t.Context(), live[0], nil, []byte("booked"), time.Hour); !ok || err != nil {
		t.Fatal(ok, err)
	}
	for range 5 {
		keys := storetest.Keys(3000)
		expect(t, m, "first", keys, idempotency.Claimed)
		complete(t, m, keys[:100], time.Hour)
	}
	expect(t, m, "second", live, idempotency.Busy)
	if value, err := m.Load(t.Context(), live[0]); string(value) != "booked" {
		t.Fatalf("Load = %q, %v", value, err)
	}
}

func TestRecordPastCapacityIsRefusedUntilOneExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		m, keys, value := idempotency.NewMemory(2), storetest.Keys(3), []byte("v")
		put := func(key idempotency.Key, prev []byte, keep time.Duration) {
			t.Helper()
			if ok, err := m.Swap(t.Context(), key, prev, value, keep); !ok || err != nil {
				t.Fatal(ok, err)
			}
		}
		put(keys[0], nil, time.Hour)
		put(keys[1], nil, time.Second)
		if ok, err := m.Swap(t.Context(), keys[2], nil, value, time.Hour); ok || err == nil || !strings.Contains(err.Error(), "larger capacity") {
			t.Fatalf("Swap in a full store = %v, %v", ok, err)
		}
		put(keys[0], value, time.Hour)
		time.Sleep(time.Minute)
		put(keys[2], nil, time.Hour)
		put(keys[0], value, time.Hour)
	})
}

// Not parallel, because it reads the size of the heap.
func TestMemoryStopsGrowing(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		m, before := idempotency.NewMemory(1000), heap()
		for range 200 {
			complete(t, m, storetest.Keys(500), 1000*time.Hour)
			expect(t, m, "crashed", storetest.Keys(500), idempotency.Claimed)
			time.Sleep(2 * time.Hour)
		}
		if grown := heap() - before; grown > 1<<20 {
			t.Errorf("a store for 1,000 keys holds %d bytes after 200,000", grown)
		}
		runtime.KeepAlive(m)
	})
}

func TestKeyOfIsStableAndKeepsPartsApart(t *testing.T) {
	t.Parallel()
	if got := fmt.Sprintf("%x", idempotency.KeyOf("ab", "c")); got != "c150b536a0d7450f5d040d8dac8f6924" {
		t.Errorf("the digest changed to %s, so stored keys would be lost", got)
	}
	seen := map[idempotency.Key]bool{}
	for _, parts := range [][]string{nil, {""}, {"", ""}, {"abc"}, {"ab", "c"}, {"a", "bc"}, {"abc", ""}} {
		key := idempotency.KeyOf(parts...)
		if seen[key] {
			t.Errorf("%q has the key of another list", parts)
		}
		seen[key] = true
	}
}

func BenchmarkMemory(b *testing.B) {
	for _, batch := range []int{1, 128} {
		b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) { storetest.Benchmark(b, idempotency.NewMemory(0), batch) })
	}
}
