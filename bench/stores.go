package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/idempotency/sqlstore"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/outbox"
)

func storeRows() []row {
	const (
		third                         = 1.0 / 3
		direct, relayed, crowded      = "direct publishing", "relay, PostgreSQL", "relay, PostgreSQL, a million sent rows"
		saved, restored               = "spool save, SQLite", "spool restore, SQLite"
		none, onRedis, onPG, onSQLite = "no store", "Redis", "PostgreSQL", "SQLite"
	)
	return []row{{
		name: "Outbox and spool", unit: rate, load: load{messages: 40_000, size: usualBytes}, slow: true,
		contenders: []contender{
			{name: direct, trial: publishAsync}, {name: relayed, trial: relay(0)}, {name: crowded, trial: relay(1_000_000)},
			{name: saved, trial: spool(false)}, {name: restored, trial: spool(true)},
		},
		ratios: []ratio{{relayed, direct, third, 0}, {saved, direct, third, 0}, {restored, direct, third, 0}, {crowded, relayed, 0, 0}},
	}, {
		name: "An idle relay, from commit to handler", unit: "ms at the median", load: load{messages: 30, size: usualBytes}, slow: true,
		contenders: []contender{{name: onPG, trial: idleRelay(postgres)}, {name: onSQLite, trial: idleRelay(sqlite)}},
	}, {
		name: "Consume with a shared store", unit: rate, load: load{messages: 50_000, size: usualBytes}, slow: true,
		contenders: []contender{
			{name: none, trial: consume(consumer.Config{AllowDuplicates: true})},
			{name: onRedis, trial: consumeWith(redisStore)},
			{name: onPG, trial: consumeWith(sqlStore(postgres))},
			{name: onSQLite, trial: consumeWith(sqlStore(sqlite))},
			{name: "inbox on PostgreSQL, 16 handlers", share: 0.2, trial: consumeThroughInbox},
		},
		ratios: []ratio{{onRedis, none, third, 0}, {onPG, none, 0, 0}, {onSQLite, none, 0, 0}},
	}}
}

func openDB(t *trial, driver, source string) *sql.DB {
	db := must(t, func() (*sql.DB, error) { return sql.Open(driver, source) })
	db.SetMaxIdleConns(16)
	t.cleanup(func() { db.Close() })
	return db
}

func execute(t *trial, db *sql.DB, statement string, args ...any) {
	_, err := db.ExecContext(t.ctx, statement, args...)
	t.check(err)
}

func postgres(t *trial) *sql.DB {
	server := must(t, func() (*url.URL, error) { return url.Parse(os.Getenv("WARREN_TEST_POSTGRES_URL")) })
	admin, name := openDB(t, "pgx", server.String()), "bench_"+strings.ToLower(rand.Text()[:8])
	execute(t, admin, "CREATE DATABASE "+name)
	t.cleanup(func() { _, _ = admin.Exec("DROP DATABASE " + name + " WITH (FORCE)") })
	server.Path = name
	return openDB(t, "pgx", server.String())
}

func sqlite(t *trial) *sql.DB {
	return openDB(t, "sqlite", "file:"+filepath.Join(t.tempDir(), "bench.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
}

func newOutbox(t *trial, db *sql.DB) *outbox.Outbox {
	t.check(outbox.Migrate(t.ctx, db))
	return must(t, func() (*outbox.Outbox, error) { return outbox.New(t.ctx, db, outbox.Config{}) })
}

// relaying runs a relay for as long as work takes.
func relaying(t *trial, box *outbox.Outbox, work func()) {
	conn := t.dial(t.url)
	ctx, stop := context.WithCancel(t.ctx)
	t.together(func() { t.check(box.Relay(ctx, conn)) }, func() {
		defer stop()
		work()
	})
}

func relay(sentRows int) func(*trial) float64 {
	return func(t *trial) (rate float64) {
		db := postgres(t)
		box := newOutbox(t, db)
		execute(t, db, `INSERT INTO warren_outbox (state, created_at, next_at, route, message, body)
			SELECT 'sent', $1, $1, '{}', '{}', $2 FROM generate_series(1, $3::int)`, time.Now().UnixMicro(), t.body, sentRows)
		p := outbox.NewPublisher[[]byte](box, t.queue())
		tx := must(t, func() (*sql.Tx, error) { return db.BeginTx(t.ctx, nil) })
		for range t.messages {
			t.check(p.Add(t.ctx, tx, "", t.body))
		}
		t.check(tx.Commit())
		execute(t, db, "CHECKPOINT") // or the disk is still busy with the set-up

		// Rows go out in order, so the last one is marked last.
		const lastState = `SELECT state FROM warren_outbox ORDER BY id DESC LIMIT 1`
		relaying(t, box, func() {
			began := time.Now()
			for state := ""; state != string(outbox.Sent); time.Sleep(10 * time.Millisecond) {
				t.check(db.QueryRowContext(t.ctx, lastState).Scan(&state))
			}
			rate = perSecond(t.messages, began)
		})
		return rate
	}
}

func idleRelay(database func(*trial) *sql.DB) func(*trial) float64 {
	return func(t *trial) (median float64) {
		db, q := database(t), t.queue()
		box := newOutbox(t, db)
		p := outbox.NewPublisher[[]byte](box, q)
		relaying(t, box, func() {
			median = pingPong(t, 300*time.Millisecond, func() { t.check(p.Add(t.ctx, db, "", t.body)) },
				func(arrived func()) { plain.subscribe(t, queueName, func([]byte) { arrived() })() })
		})
		return median
	}
}

func spool(restore bool) func(*trial) float64 {
	return func(t *trial) float64 {
		fill(t, t.queue())
		box, conn, began := newOutbox(t, sqlite(t)), t.dial(t.url), time.Now()
		moved := must(t, func() (int, error) { return box.Save(t.ctx, conn, queueName, outbox.SpoolOptions{}) })
		if restore {
			began = time.Now()
			moved = must(t, func() (int, error) { return box.Restore(t.ctx, conn, queueName, outbox.SpoolOptions{}) })
		}
		return perSecond(moved, began)
	}
}

func consumeWith(store func(*trial) idempotency.Store) func(*trial) float64 {
	return func(t *trial) float64 { return consume(consumer.Config{Store: store(t), Remember: time.Minute})(t) }
}

func redisStore(t *trial) idempotency.Store {
	client := redis.NewClient(must(t, func() (*redis.Options, error) { return redis.ParseURL(os.Getenv("WARREN_TEST_REDIS_URL")) }))
	t.cleanup(func() { client.Close() })
	return must(t, func() (*redisstore.Store, error) { return redisstore.New(client, redisstore.Config{}) })
}

func sqlStore(database func(*trial) *sql.DB) func(*trial) idempotency.Store {
	return func(t *trial) idempotency.Store {
		db := database(t)
		t.check(sqlstore.Migrate(t.ctx, db))
		return must(t, func() (*sqlstore.Store, error) { return sqlstore.New(t.ctx, db) })
	}
}

func consumeThroughInbox(t *trial) float64 {
	db, q := postgres(t), t.queue()
	t.check(inbox.Migrate(t.ctx, db))
	in := must(t, func() (*inbox.Inbox, error) { return inbox.New(t.ctx, db, inbox.Config{}) })
	handle := inbox.Handler(in, func(context.Context, *sql.Tx, consumer.Message[[]byte]) error { return nil })
	fill(t, q)
	conn, began := t.dial(t.url), time.Now()
	consumeUntil(t, conn, q, t.messages, consumer.Config{Concurrency: 16}, func(m consumer.Message[[]byte]) error { return handle(t.ctx, m) })
	return perSecond(t.messages, began)
}
