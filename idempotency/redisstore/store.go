// Package redisstore keeps idempotency keys and schedule records in Redis, so that
// processes share them. It works with one server, Sentinel or Redis Cluster.
//
// The store remembers only what Redis does. Set maxmemory-policy to noeviction, since every
// key here has an expiry, and turn on appendonly to keep keys through a restart. A failover
// can lose the latest writes, so that a duplicate runs or a cancel is forgotten.
//
// go-redis ends a call that is under way at its ReadTimeout, or at the context's deadline
// if the client has ContextTimeoutEnabled.
package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
)

// A key holds '@' and its owner while it is claimed, and '1' once it is completed. Each
// script gets the claim and a time to live, and answers with one letter a key, if at all.
const (
	claimScript = `local r = {}
for i, k in ipairs(KEYS) do
 r[i] = 'c'
 if not redis.call('SET', k, ARGV[1], 'NX', 'PX', ARGV[2]) then
  local v = redis.call('GET', k)
  if v == ARGV[1] then redis.call('PEXPIRE', k, ARGV[2])
  elseif v == '1' then r[i] = 'd'
  else r[i] = 'b' end
 end
end
return table.concat(r)`

	renewScript = `local r = {}
for i, v in ipairs(redis.call('MGET', unpack(KEYS))) do
 r[i] = 'b'
 if v == ARGV[1] then redis.call('PEXPIRE', KEYS[i], ARGV[2]) r[i] = 'c' end
end
return table.concat(r)`

	completeScript = `for i, v in ipairs(redis.call('MGET', unpack(KEYS))) do
 if not v or v == ARGV[1] then redis.call('SET', KEYS[i], '1', 'PX', ARGV[2]) end
end
return ''`

	releaseScript = `for i, v in ipairs(redis.call('MGET', unpack(KEYS))) do
 if v == ARGV[1] then redis.call('DEL', KEYS[i]) end
end
return ''`
)

// Config holds the options of a [Store]. The zero value is ready to use.
type Config struct {
	// Prefix starts the name of every key; it is "warren:" if empty. Stores share keys and
	// records exactly when their prefixes are equal.
	Prefix string
}

// Store is an [idempotency.Store] and [idempotency.Records] in Redis. Each call is one round
// trip, to each node in a cluster. Redis times the leases and removes what has expired, so
// the store starts no goroutine and needs no closing.
type Store struct {
	client redis.UniversalClient
	prefix string
}

// New returns a store on client, which stays yours to close. It does not contact the server.
func New(client redis.UniversalClient, cfg Config) (*Store, error) {
	if client == nil {
		return nil, errors.New("redisstore: the client is nil: make one with redis.NewClient")
	}
	if _, tag, ok := strings.Cut(cfg.Prefix, "{"); ok && strings.HasPrefix(tag, "}") {
		return nil, fmt.Errorf("redisstore: the prefix %q turns off the hash tags that Redis Cluster needs: leave out the {}", cfg.Prefix)
	}
	return &Store{client: client, prefix: cmp.Or(cfg.Prefix, "warren:")}, nil
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, owner string, keys []idempotency.Key, lease time.Duration) ([]idempotency.Status, error) {
	letters, err := s.run(ctx, claimScript, owner, keys, lease)
	if err != nil {
		return nil, wrap("claim keys", err)
	}
	statuses := make([]idempotency.Status, len(keys))
	for i, letter := range letters {
		switch letter {
		case 'c':
			statuses[i] = idempotency.Claimed
		case 'd':
			statuses[i] = idempotency.Done
		default:
			statuses[i] = idempotency.Busy
		}
	}
	return statuses, nil
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, owner string, keys []idempotency.Key, lease time.Duration) ([]bool, error) {
	letters, err := s.run(ctx, renewScript, owner, keys, lease)
	if err != nil {
		return nil, wrap("renew leases", err)
	}
	held := make([]bool, len(keys))
	for i, letter := range letters {
		held[i] = letter == 'c'
	}
	return held, nil
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, owner string, keys []idempotency.Key, remember time.Duration) error {
	_, err := s.run(ctx, completeScript, owner, keys, remember)
	return wrap("complete keys", err)
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, owner string, keys []idempotency.Key) error {
	_, err := s.run(ctx, releaseScript, owner, keys, 0)
	return wrap("release keys", err)
}

// millis is a time to live that Redis accepts, and no shorter than d.
func millis(d time.Duration) int64 { return int64((max(d, 1)-1)/time.Millisecond) + 1 }

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redisstore: %s: %w", doing, err)
}
