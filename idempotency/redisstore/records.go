package redisstore

import (
	"context"
	"encoding/hex"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
)

const (
	// A client may send a plain GET to a replica that lags; a script goes to the master.
	loadScript = `return redis.call('GET', KEYS[1])`

	// The arguments are the new value, its time to live and, if there is one, the old value.
	swapScript = `if redis.call('GET', KEYS[1]) ~= (ARGV[3] or false) then return 0 end
redis.call('SET', KEYS[1], ARGV[1], 'PX', ARGV[2])
return 1`
)

// Load implements [idempotency.Records].
func (s *Store) Load(ctx context.Context, key idempotency.Key) ([]byte, error) {
	value, err := s.client.Eval(ctx, loadScript, []string{s.recordName(key)}).Text()
	switch {
	case errors.Is(err, redis.Nil):
		return nil, nil
	case err != nil:
		return nil, wrap("load a record", err)
	}
	return []byte(value), nil
}

// Swap implements [idempotency.Records].
func (s *Store) Swap(ctx context.Context, key idempotency.Key, prev, next []byte, keep time.Duration) (bool, error) {
	args := []any{next, millis(keep)}
	if prev != nil {
		args = append(args, prev)
	}
	swapped, err := s.client.Eval(ctx, swapScript, []string{s.recordName(key)}, args...).Bool()
	return swapped, wrap("swap a record", err)
}

func (s *Store) recordName(key idempotency.Key) string {
	return s.prefix + "record:" + hex.EncodeToString(key[:])
}
