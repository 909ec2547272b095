package stored_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/internal/booking"
	"github.com/warren/warren/internal/testenv"
)

func TestBookingRecord(t *testing.T) {
	t.Parallel()
	ctx, key := t.Context(), booking.Key("/", "timeout/17")
	assert.True(t, key == idempotency.KeyOf("schedule", "/", "timeout/17"), "the key of a booking has changed: "+frozen)

	const (
		head    = `{"format":1,"stamps":[7],"until":4102444800,"highest":13,`
		waiting = head + `"current":11,"open":[{"version":12,"kind":1},{"version":13}],"moved":[11]}`
		begun   = head + `"current":12,"begun":1,"open":[{"version":13}],"moved":[11,12]}`
		gone    = head + `"current":11,"cancelled":true,"moved":[11]}`
	)
	begin := func(recs idempotency.Records) (bool, error) { return booking.Begin(ctx, recs, key, 12) }
	cancel := func(recs idempotency.Records) (bool, error) { return booking.Cancel(ctx, recs, key) }
	newStamp := regexp.MustCompile(`\[7,\d+\]`)
	for _, c := range []struct {
		before string
		step   func(idempotency.Records) (bool, error)
		after  string
	}{
		{waiting, begin, begun},
		{begun, begin, strings.Replace(begun, `"begun":1`, `"begun":2`, 1)},
		{waiting, cancel, gone},
		{gone, cancel, gone},
	} {
		recs := idempotency.NewMemory(0)
		_, err := recs.Swap(ctx, key, nil, []byte(c.before), time.Hour)
		require.NoError(t, err)
		yes, err := c.step(recs)
		assert.True(t, yes && err == nil, "%s gives %t, %v: %s", c.before, yes, err, frozen)
		today, err := recs.Load(ctx, key)
		require.NoError(t, err)
		assert.Equal(t, c.after, newStamp.ReplaceAllString(string(today), "[7]"), frozen)
	}
}

func TestRedisValues(t *testing.T) {
	t.Parallel()
	opts, err := redis.ParseURL(testenv.Redis(t))
	require.NoError(t, err)
	ctx, client := t.Context(), redis.NewClient(opts)
	t.Cleanup(func() { _ = client.Close() })
	store, err := redisstore.New(client, redisstore.Config{})
	require.NoError(t, err)
	key := idempotency.KeyOf(rand.Text()) // the server may be shared
	set := func(name, value string) {
		require.NoError(t, client.Set(ctx, name, value, time.Hour).Err())
		t.Cleanup(func() { client.Del(context.Background(), name) })
	}
	claim := func(owner string) idempotency.Status {
		statuses, err := store.Claim(ctx, owner, []idempotency.Key{key}, time.Hour)
		require.NoError(t, err, frozen)
		return statuses[0]
	}

	for i, tag := range strings.Fields("ma qp dj wz lg pv uh iy ly ph uv yc rz qn dt ha") {
		key[0] = 0xf0 + byte(i)
		name := fmt.Sprintf("warren:key:{%s}:%x", tag, key[:])
		set(name, "1")
		require.Equal(t, idempotency.Done, claim("first"), "%s holds 1: %s", name, frozen)
		set(name, "@first")
		require.Equal(t, idempotency.Busy, claim("second"), "%s holds @first: %s", name, frozen)
		require.NoError(t, store.Complete(ctx, "first", []idempotency.Key{key}, time.Hour))
		require.Equal(t, "1", client.Get(ctx, name).Val(), frozen)
	}

	name := fmt.Sprintf("warren:record:%x", key[:])
	set(name, "before")
	value, err := store.Load(ctx, key)
	require.NoError(t, err, frozen)
	_, err = store.Swap(ctx, key, value, append(value, " and after"...), time.Hour)
	require.NoError(t, err, frozen)
	assert.Equal(t, "before and after", client.Get(ctx, name).Val(), frozen)
}
