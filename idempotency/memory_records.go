package idempotency

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"
)

type memoryRecords struct {
	mu       sync.Mutex
	values   map[Key]record
	sweepAt  int
	earliest instant // no record expires before this
}

type record struct {
	value   string
	expires instant
}

// Load implements [Records]. It never fails.
func (m *Memory) Load(_ context.Context, key Key) ([]byte, error) {
	m.records.mu.Lock()
	defer m.records.mu.Unlock()
	if r := m.records.values[key]; r.expires > m.now() {
		return []byte(r.value), nil
	}
	return nil, nil
}

// Swap implements [Records]. It fails only for a new record in a full store.
func (m *Memory) Swap(_ context.Context, key Key, prev, next []byte, keep time.Duration) (bool, error) {
	rs := &m.records
	rs.mu.Lock()
	defer rs.mu.Unlock()
	now := m.now()
	old, present := rs.values[key]
	if live := old.expires > now; live != (prev != nil) || live && old.value != string(prev) {
		return false, nil
	}
	if !present && len(rs.values) >= min(max(rs.sweepAt, minSweep), m.capacity) {
		rs.sweep(now)
		if len(rs.values) >= m.capacity {
			return false, fmt.Errorf("idempotency: the memory store is full with %d records: "+
				"give NewMemory a larger capacity, or use redisstore or sqlstore", m.capacity)
		}
	}
	expires := now.add(keep)
	rs.values[key] = record{string(next), expires}
	rs.earliest = min(rs.earliest, expires)
	return true, nil
}

func (rs *memoryRecords) sweep(now instant) {
	if rs.earliest <= now {
		rs.earliest = math.MaxInt64
		for key, r := range rs.values {
			if r.expires <= now {
				delete(rs.values, key)
			} else {
				rs.earliest = min(rs.earliest, r.expires)
			}
		}
	}
	rs.sweepAt = 2 * len(rs.values)
}
