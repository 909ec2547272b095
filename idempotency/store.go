// Package idempotency remembers which messages have been handled, so that a
// duplicate is acked without running its handler again.
//
// A consumer claims a key with a lease before the handler runs. Success
// completes the key; a retry or a dead letter releases it. [Memory] is the
// default store; the subpackages share keys between processes.
package idempotency

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"time"
)

// Key identifies one effect. It is a digest, so its size and its bytes do not
// depend on what users put in their keys.
type Key [16]byte

// KeyOf digests parts into a Key. Different lists give different keys, however
// their text runs together. Stores keep these keys, so the digest never changes.
func KeyOf(parts ...string) Key {
	text := make([]byte, 0, 256)
	for _, part := range parts {
		text = binary.AppendUvarint(text, uint64(len(part)))
		text = append(text, part...)
	}
	sum := sha256.Sum256(text)
	return Key(sum[:len(Key{})])
}

// Status is a store's answer to a claim.
type Status uint8

const (
	// Claimed means that the caller now holds the key and may run the handler.
	Claimed Status = iota + 1
	// Busy means that another owner holds the key under a lease that still runs.
	Busy
	// Done means that the key was completed and is still remembered.
	Done
)

// Store claims, completes and releases keys. Every method is safe for
// concurrent use, is atomic for each key, and can be repeated after an error.
// Methods take many keys so that one round trip serves a batch; the keys of
// one call are distinct.
type Store interface {
	// Claim tries to take each key for owner until the lease runs out, and
	// returns one Status a key. A key that owner already holds is Claimed again.
	Claim(ctx context.Context, owner string, keys []Key, lease time.Duration) ([]Status, error)
	// Renew extends owner's leases, and reports for each key whether owner
	// still holds it.
	Renew(ctx context.Context, owner string, keys []Key, lease time.Duration) ([]bool, error)
	// Complete marks the keys Done for the time to remember. It leaves alone a
	// key that another owner holds.
	Complete(ctx context.Context, owner string, keys []Key, remember time.Duration) error
	// Release frees the keys that owner holds, and leaves the rest alone.
	Release(ctx context.Context, owner string, keys []Key) error
}

// Records is the part of a store that package schedule keeps its bookings in:
// small values that are replaced atomically. Every store in this module has it.
type Records interface {
	// Load returns the value under key, or nil if there is none.
	Load(ctx context.Context, key Key) ([]byte, error)
	// Swap stores next for the time to keep, if the value is still prev (nil
	// for none), and reports whether it did.
	Swap(ctx context.Context, key Key, prev, next []byte, keep time.Duration) (bool, error)
}
