package integration_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/idempotency/sqlstore"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

var (
	keyedQueue = topology.WorkQueue("keyed").Delayed(delay.Fixed(time.Second))
	// keyedRetry is a wait shorter than the chain's, so that a retry comes soon.
	keyedRetry = retry.Constant(20 * time.Millisecond)

	sharedKeyStores = []string{"sqlite", "postgres", "redis"}
	allKeyStores    = append([]string{"memory"}, sharedKeyStores...)
)

// keyStore says where a store is, in a form that another process can be given.
type keyStore struct{ Kind, URL, Prefix string }

// open returns a client of its own. For memory that is nil: the connection's default store.
func (s keyStore) open(t *testing.T) idempotency.Store {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	switch s.Kind {
	case "memory":
		return nil
	case "redis":
		options, err := redis.ParseURL(s.URL)
		must(err)
		options.ContextTimeoutEnabled = true
		client := redis.NewClient(options)
		t.Cleanup(func() { _ = client.Close() })
		store, err := redisstore.New(client, redisstore.Config{Prefix: s.Prefix})
		must(err)
		return store
	}
	db, err := sql.Open(map[string]string{"sqlite": "sqlite", "postgres": "pgx"}[s.Kind], s.URL)
	must(err)
	t.Cleanup(func() { _ = db.Close() })
	must(sqlstore.Migrate(t.Context(), db))
	store, err := sqlstore.New(t.Context(), db)
	must(err)
	return store
}

// keyRig is a work queue and a store, and counts the successful runs of each key.
type keyRig struct {
	*rig.Rig
	t     *testing.T
	store keyStore

	mu        sync.Mutex
	successes map[string]int
}

func eachKeyStore(t *testing.T, kinds []string, test func(*testing.T, *keyRig)) {
	t.Helper()
	t.Parallel()
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			r := &keyRig{Rig: rig.New(t), t: t, store: keyStore{Kind: kind}, successes: map[string]int{}}
			switch kind {
			case "sqlite":
				r.store.URL = filepath.Join(t.TempDir(), "keys.db")
			case "postgres":
				r.store.URL = testenv.Postgres(t)
			case "redis":
				r.store.URL, r.store.Prefix = testenv.Redis(t), r.Vhost+":"
			}
			r.Declare(keyedQueue)
			test(t, r)
		})
	}
}

// send publishes one message under each key, with the key for its body.
func (r *keyRig) send(keys ...string) {
	r.t.Helper()
	batch := make([]publisher.Message[string], len(keys))
	for i, key := range keys {
		batch[i] = publisher.Message[string]{Body: key, Options: []publisher.Option{publisher.IdempotencyKey(key)}}
	}
	r.Must(publisher.New[string](r.Conn, keyedQueue).PublishBatch(r.t.Context(), batch))
}

// start runs a consumer with its own client of the store. h may be nil.
func (r *keyRig) start(cfg consumer.Config, h consumer.Handler[string]) (c *consumer.Consumer, stop func()) {
	r.t.Helper()
	cfg.Store, cfg.Retry, cfg.Remember = r.store.open(r.t), keyedRetry, 10*time.Minute
	c = consumer.New(r.Conn, keyedQueue, func(ctx context.Context, m consumer.Message[string]) error {
		if h != nil {
			if err := h(ctx, m); err != nil {
				return err
			}
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.successes[m.Body]++
		return nil
	}, cfg)
	stop = r.Start(c)
	await.Until(r.t, "the subscription", func() bool { return c.Stats().Prefetch > 0 || c.Stats().Handled > 0 })
	return c, stop
}

// hold returns a handler that reports each start, and then waits to be released.
func (r *keyRig) hold() (h consumer.Handler[string], started chan string, release func()) {
	started = make(chan string, 100)
	released, release := context.WithCancel(r.t.Context())
	return func(_ context.Context, m consumer.Message[string]) error {
		started <- m.Body
		<-released.Done()
		return nil
	}, started, release
}

// awaitSettled waits until the consumers have acked that many messages as handled and as duplicates.
func (r *keyRig) awaitSettled(acked, duplicates int64, consumers ...*consumer.Consumer) {
	r.t.Helper()
	await.Until(r.t, fmt.Sprintf("%d acks and %d duplicates", acked, duplicates), func() bool {
		var sum consumer.Stats
		for _, c := range consumers {
			s := c.Stats()
			sum.Acked, sum.Duplicates = sum.Acked+s.Acked, sum.Duplicates+s.Duplicates
		}
		if sum.Acked > acked || sum.Duplicates > duplicates {
			r.t.Fatalf("got %d acks and %d duplicates, want %d and %d", sum.Acked, sum.Duplicates, acked, duplicates)
		}
		return sum.Acked == acked && sum.Duplicates == duplicates
	})
}

func (r *keyRig) requireOnce(keys ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.successes) != len(keys) || slices.ContainsFunc(keys, func(key string) bool { return r.successes[key] != 1 }) {
		r.t.Fatalf("got the successful runs %v, want one of each of %v", r.successes, keys)
	}
}
