package redisstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/internal/storetest"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns a client of the shared server, and a prefix whose keys are deleted when t ends.
func connect(t testing.TB, protocol int) (*redis.Client, string) {
	t.Helper()
	opts, err := redis.ParseURL(testenv.Redis(t))
	must(t, err)
	opts.Protocol = protocol
	client, prefix := redis.NewClient(opts), rand.Text()+":"
	t.Cleanup(func() {
		for names := range slices.Chunk(client.Keys(context.Background(), prefix+"*").Val(), 1000) {
			client.Unlink(context.Background(), names...)
		}
		must(t, client.Close())
	})
	return client, prefix
}

func open(t testing.TB, client redis.UniversalClient, prefix string) *redisstore.Store {
	t.Helper()
	store, err := redisstore.New(client, redisstore.Config{Prefix: prefix})
	must(t, err)
	return store
}

func expect(t *testing.T, store *redisstore.Store, owner string, keys []idempotency.Key, want idempotency.Status) {
	t.Helper()
	got, err := store.Claim(t.Context(), owner, keys, time.Hour)
	must(t, err)
	if !slices.Equal(got, slices.Repeat([]idempotency.Status{want}, len(keys))) {
		t.Fatalf("Claim = %v, want all %v", got, want)
	}
}

func TestKeepsTheContract(t *testing.T) {
	t.Parallel()
	resp2, _ := connect(t, 2)
	resp3, prefix := connect(t, 3)
	storetest.Run(t, open(t, resp2, prefix), open(t, resp3, prefix))
}

func TestPrefixesKeepStoresApart(t *testing.T) {
	t.Parallel()
	client, prefix := connect(t, 3)
	keys := storetest.Keys(5)
	expect(t, open(t, client, prefix+"a:"), "first", keys, idempotency.Claimed)
	expect(t, open(t, client, prefix+"b:"), "second", keys, idempotency.Claimed)
}

func TestStoredNamesAreStableAndAllExpire(t *testing.T) {
	t.Parallel()
	client, prefix := connect(t, 3)
	store, keys := open(t, client, prefix), []idempotency.Key{{0x00}, {0x1f}}
	expect(t, store, "first", keys, idempotency.Claimed)
	must(t, store.Complete(t.Context(), "first", keys[:1], time.Hour))
	_, err := store.Swap(t.Context(), keys[0], nil, []byte("v"), time.Hour)
	must(t, err)
	for _, name := range []string{"key:{ma}:00", "key:{ha}:1f", "record:00"} {
		name = prefix + name + strings.Repeat("0", 30)
		if ttl, err := client.PTTL(t.Context(), name).Result(); ttl <= 0 || ttl > time.Hour {
			t.Errorf("%s expires in %v (%v)", name, ttl, err)
		}
	}
}

func TestBatchLargerThanLuaCanUnpack(t *testing.T) {
	t.Parallel()
	client, prefix := connect(t, 3)
	store, keys := open(t, client, prefix), storetest.Keys(9000)
	for i := range keys {
		keys[i][0] = 0 // one hash tag for all
	}
	must(t, store.Complete(t.Context(), "first", keys, time.Hour))
	expect(t, store, "second", keys, idempotency.Done)
}

func TestFailureIsAnErrorAndNeverAnAnswer(t *testing.T) {
	t.Parallel()
	client, prefix := connect(t, 3)
	storetest.ObeysContext(t, open(t, client, prefix))
}

func TestNewRefusesBadInput(t *testing.T) {
	t.Parallel()
	client, _ := connect(t, 3)
	if _, err := redisstore.New(nil, redisstore.Config{}); err == nil {
		t.Error("a nil client was accepted")
	}
	if _, err := redisstore.New(client, redisstore.Config{Prefix: "a{}:"}); err == nil || !strings.Contains(err.Error(), "leave out the {}") {
		t.Errorf("an empty hash tag: %v", err)
	}
}

func BenchmarkStore(b *testing.B) {
	for _, batch := range []int{1, 16, 128} {
		b.Run(fmt.Sprint("batch=", batch), func(b *testing.B) {
			client, prefix := connect(b, 3)
			storetest.Benchmark(b, open(b, client, prefix), batch)
		})
	}
}
