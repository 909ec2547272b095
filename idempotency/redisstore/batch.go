package redisstore

import (
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
)

const (
	// A script's keys must share a cluster slot, and a script for each key is slow. So keys
	// fall into a few groups, each with a hash tag. Stored names depend on these tags, whose
	// slots lie one in each sixteenth of the range, to load a cluster's nodes evenly.
	groups = 16
	// scriptKeys bounds how long one script holds the server, and stays below Lua's limit on unpack.
	scriptKeys = 500
)

var tags = [groups]string{"ma", "qp", "dj", "wz", "lg", "pv", "uh", "iy", "ly", "ph", "uv", "yc", "rz", "qn", "dt", "ha"}

func group(key idempotency.Key) int { return int(key[0]) % groups }

// keyName returns a name such as warren:key:{ab}:0123...
func (s *Store) keyName(key idempotency.Key) string {
	var digits [2 * len(key)]byte
	hex.Encode(digits[:], key[:])
	return s.prefix + "key:{" + tags[group(key)] + "}:" + string(digits[:])
}

// run applies a script to all keys in one pipeline, and returns its letters in the order of keys.
// It sends the script's text, so there is no second trip to a server that has not seen it.
func (s *Store) run(ctx context.Context, script, owner string, keys []idempotency.Key, ttl time.Duration) ([]byte, error) {
	var members [groups][]int
	for i, key := range keys {
		members[group(key)] = append(members[group(key)], i)
	}
	type call struct {
		indexes []int
		reply   *redis.Cmd
	}
	calls := make([]call, 0, groups)
	args := []any{"@" + owner, millis(ttl)}
	pipe := s.client.Pipeline()
	for _, all := range members {
		for indexes := range slices.Chunk(all, scriptKeys) {
			names := make([]string, len(indexes))
			for n, i := range indexes {
				names[n] = s.keyName(keys[i])
			}
			calls = append(calls, call{indexes, pipe.Eval(ctx, script, names, args...)})
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	letters := make([]byte, len(keys))
	for _, c := range calls {
		reply, err := c.reply.Text()
		if err != nil {
			return nil, err
		}
		for n := range len(reply) {
			letters[c.indexes[n]] = reply[n]
		}
	}
	return letters, nil
}
