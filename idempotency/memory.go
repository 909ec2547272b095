package idempotency

import (
	"context"
	"hash/maphash"
	"maps"
	"math"
	"sync"
	"time"
)

const (
	defaultCapacity = 250_000
	// minSweep is the size below which a map is not searched for expired entries.
	minSweep = 1024
)

// Memory is a [Store] and [Records] for one process. It starts no goroutine,
// needs no closing, and takes memory only for the keys that it holds.
type Memory struct {
	capacity int
	epoch    time.Time
	seed     maphash.Seed

	// Keys are kept without pointers, so the garbage collector never scans them.
	mu      sync.Mutex
	claims  map[Key]claim
	sweepAt int
	done    map[Key]instant
	order   []completion // oldest first

	records memoryRecords
}

// instant is a reading of the monotonic clock, counted from the store's epoch.
type instant time.Duration

func (t instant) add(d time.Duration) instant {
	return t + min(instant(d), math.MaxInt64-t)
}

type claim struct {
	owner   uint64
	expires instant
}

type completion struct {
	key     Key
	expires instant
}

// NewMemory returns a store that remembers up to capacity completed keys, or
// 250,000 if capacity is not positive. Past that it forgets the oldest first.
// Claims do not count, and are kept for as long as their leases run.
//
// It also holds up to capacity records. These are never forgotten early: one
// too many is refused with an error.
func NewMemory(capacity int) *Memory {
	if capacity <= 0 {
		capacity = defaultCapacity
	}
	return &Memory{
		capacity: capacity,
		epoch:    time.Now(),
		seed:     maphash.MakeSeed(),
		claims:   map[Key]claim{},
		done:     map[Key]instant{},
		records:  memoryRecords{values: map[Key]record{}},
	}
}

func (m *Memory) now() instant { return instant(time.Since(m.epoch)) }

// Claim implements [Store]. It never fails.
func (m *Memory) Claim(_ context.Context, owner string, keys []Key, lease time.Duration) ([]Status, error) {
	id := maphash.String(m.seed, owner)
	statuses := make([]Status, len(keys))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	m.sweepClaims(now)
	for i, key := range keys {
		switch {
		case m.done[key] > now:
			statuses[i] = Done
		case m.heldByOther(key, id, now):
			statuses[i] = Busy
		default:
			m.claims[key] = claim{id, now.add(lease)}
			statuses[i] = Claimed
		}
	}
	return statuses, nil
}

// Renew implements [Store]. It never fails.
func (m *Memory) Renew(_ context.Context, owner string, keys []Key, lease time.Duration) ([]bool, error) {
	id := maphash.String(m.seed, owner)
	held := make([]bool, len(keys))
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	for i, key := range keys {
		if c := m.claims[key]; c.owner == id && c.expires > now {
			m.claims[key] = claim{id, now.add(lease)}
			held[i] = true
		}
	}
	return held, nil
}

// Complete implements [Store]. It never fails.
func (m *Memory) Complete(_ context.Context, owner string, keys []Key, remember time.Duration) error {
	id := maphash.String(m.seed, owner)
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.now()
	expires := now.add(remember)
	for _, key := range keys {
		if m.heldByOther(key, id, now) || m.done[key] > now {
			continue
		}
		delete(m.claims, key)
		m.makeRoom(now)
		m.done[key] = expires
		m.order = append(m.order, completion{key, expires})
	}
	return nil
}

// Release implements [Store]. It never fails.
func (m *Memory) Release(_ context.Context, owner string, keys []Key) error {
	id := maphash.String(m.seed, owner)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, key := range keys {
		if m.claims[key].owner == id {
			delete(m.claims, key)
		}
	}
	return nil
}

func (m *Memory) heldByOther(key Key, owner uint64, now instant) bool {
	c := m.claims[key]
	return c.expires > now && c.owner != owner
}

// makeRoom forgets the oldest completions while they are expired or the store is full.
func (m *Memory) makeRoom(now instant) {
	for len(m.order) > 0 && (len(m.order) >= m.capacity || m.order[0].expires <= now) {
		oldest := m.order[0]
		m.order = m.order[1:]
		// The key may have expired and been completed again since.
		if m.done[oldest.key] == oldest.expires {
			delete(m.done, oldest.key)
		}
	}
}

// sweepClaims drops abandoned claims each time the map has doubled, which
// keeps the cost for each claim constant.
func (m *Memory) sweepClaims(now instant) {
	if len(m.claims) < max(m.sweepAt, minSweep) {
		return
	}
	maps.DeleteFunc(m.claims, func(_ Key, c claim) bool { return c.expires <= now })
	m.sweepAt = 2 * len(m.claims)
}
