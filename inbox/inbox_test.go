package inbox_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	_ "github.com/jackc/pgx/v5/stdlib"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type (
	message = consumer.Message[int]
	// effect does something in the transaction, which it reaches through outbox's small interface.
	effect func(context.Context, outbox.Tx, message) error
)

var work = topology.WorkQueue("work").Delayed(delay.Fixed(100 * time.Millisecond))

// database has the tables of the inbox, the outbox and the effects.
type database struct {
	*testing.T
	*sql.DB
	driver, dsn string
	native      bool // handlers get a pgx.Tx
}

func (d database) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d database) pool() *sql.DB {
	db, err := sql.Open(d.driver, d.dsn)
	d.must(err)
	d.Cleanup(func() { _ = db.Close() })
	return db
}

func (d database) create() database {
	d.DB = d.pool()
	dialect := map[string]inbox.Dialect{"pgx": inbox.Postgres, "sqlite": inbox.SQLite}[d.driver]
	script, err := inbox.Schema(dialect, 0)
	d.must(err)
	_, err = d.Exec(script + "CREATE TABLE effects (n integer)")
	d.must(errors.Join(err, outbox.Migrate(d.Context(), d.DB), inbox.Migrate(d.Context(), d.DB)))
	return d
}

// handler has connections of its own, as another process would.
func (d database) handler(cfg inbox.Config, do effect) consumer.Handler[int] {
	in, err := inbox.New(d.Context(), d.pool(), cfg)
	d.must(err)
	if !d.native {
		return inbox.Handler(in, func(ctx context.Context, tx *sql.Tx, m message) error { return do(ctx, tx, m) })
	}
	pool, err := pgxpool.New(d.Context(), d.dsn)
	d.must(err)
	d.Cleanup(pool.Close)
	return inbox.PgxHandler(in, pool.Begin, func(ctx context.Context, tx pgx.Tx, m message) error { return do(ctx, outbox.Pgx(tx), m) })
}

func (d database) count(table string) (n int) {
	d.Helper()
	d.must(d.QueryRow("SELECT count(*) FROM " + table).Scan(&n))
	return n
}

func onPostgres(t *testing.T, test func(database)) {
	t.Parallel()
	for name, native := range map[string]bool{"postgres": false, "pgx": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(database{T: t, driver: "pgx", dsn: testenv.Postgres(t), native: native}.create())
		})
	}
}

func onAll(t *testing.T, test func(database)) {
	onPostgres(t, test)
	t.Run("sqlite", func(t *testing.T) {
		test(database{T: t, driver: "sqlite", dsn: filepath.Join(t.TempDir(), "test.db")}.create())
	})
}

func insert(ctx context.Context, tx outbox.Tx, m message) error {
	_, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", m.Body)
	return err
}

func TestKeyEffectAndOutboxRowCommitTogetherOrNotAtAll(t *testing.T) {
	onAll(t, func(d database) {
		ctx, failure := d.Context(), errors.New("failure")
		d.SetMaxOpenConns(1) // an outbox asks for that, or for a busy timeout
		box, err := outbox.New(ctx, d.DB, outbox.Config{})
		d.must(err)
		var end func() error
		h := d.handler(inbox.Config{}, func(ctx context.Context, tx outbox.Tx, m message) error {
			d.must(errors.Join(insert(ctx, tx, m), outbox.NewPublisher[int](box, work).Add(ctx, tx, "", m.Body)))
			return end()
		})
		m := message{ID: "a"}
		end = func() error { return failure }
		if next := (retry.Policy{}).Decide(1, h(ctx, m)); next.Action != retry.Retry {
			d.Errorf("a handler's failure leads to %v", next)
		}
		func() {
			defer func() { _ = recover() }()
			end = func() error { panic(failure) }
			_ = h(ctx, m)
		}()
		end = func() error { return nil }
		d.must(h(ctx, m))
		if err := h(ctx, m); !errors.Is(err, consumer.ErrDuplicate) {
			d.Errorf("a duplicate gives %v", err)
		}
		if effects, sent := d.count("effects"), d.count("warren_outbox"); effects != 1 || sent != 1 {
			d.Errorf("%d effects and %d outbox rows, want 1 of each", effects, sent)
		}
	})
}

func TestCopiesHandledAtOnceHaveOneEffect(t *testing.T) {
	onAll(t, func(d database) {
		const keys = 50
		var all sync.WaitGroup
		for range 3 {
			h := d.handler(inbox.Config{}, insert)
			all.Go(func() {
				for n := range keys {
					if err := h(d.Context(), message{ID: strings.Repeat("k", n+1)}); err != nil && !errors.Is(err, consumer.ErrDuplicate) {
						d.Error(err)
					}
				}
			})
		}
		if all.Wait(); d.count("effects") != keys {
			d.Errorf("%d keys had %d effects", keys, d.count("effects"))
		}
	})
}

func TestCopyWaitsForTheFirstAndRunsIfThatFails(t *testing.T) {
	onPostgres(t, func(d database) {
		second, done := d.handler(inbox.Config{}, insert), make(chan error, 1)
		first := d.handler(inbox.Config{}, func(_ context.Context, _ outbox.Tx, m message) error {
			go func() { done <- second(d.Context(), m) }()
			await.Until(d, "the copy to wait", func() bool {
				return d.count("pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") == 1
			})
			return errors.New("failure")
		})
		_ = first(d.Context(), message{ID: "a"})
		if err := await.Receive(d, done); err != nil || d.count("effects") != 1 {
			d.Errorf("the copy gave %v and %d effects", err, d.count("effects"))
		}
	})
}

func TestOldKeysAreRemoved(t *testing.T) {
	onAll(t, func(d database) {
		d.must(d.handler(inbox.Config{}, insert)(d.Context(), message{ID: "kept"}))
		d.must(d.handler(inbox.Config{Remember: time.Nanosecond}, insert)(d.Context(), message{ID: "old"}))
		if err := d.handler(inbox.Config{}, insert)(d.Context(), message{ID: "kept"}); !errors.Is(err, consumer.ErrDuplicate) ||
			d.count("warren_inbox") != 1 {
			d.Errorf("got %v, and %d keys", err, d.count("warren_inbox"))
		}
	})
}

func TestMessagesWaitForTheDatabaseAndUseNoAttempt(t *testing.T) {
	onPostgres(t, func(d database) {
		r, link := rig.New(d.T), proxy.New(d.T, d.dsn)
		r.Declare(work)
		d.dsn = link.URL
		cut := sync.OnceFunc(link.Cut) // first inside the transaction, and then before its start
		c := consumer.New(r.Conn, work, d.handler(inbox.Config{}, func(ctx context.Context, tx outbox.Tx, m message) error {
			cut()
			return insert(ctx, tx, m)
		}), consumer.Config{Retry: retry.Policy{}.Attempts(1)})
		r.Start(c)
		r.Must(publisher.New[int](r.Conn, work).Publish(d.Context(), "", 1))
		await.Until(d, "two postponements", func() bool { return c.Stats().Postponed+c.Stats().DeadLettered*2 >= 2 })
		link.Restore()
		await.Until(d, "an outcome", func() bool { return c.Stats().Acked+c.Stats().DeadLettered > 0 })
		if c.Stats().DeadLettered > 0 || d.count("effects") != 1 {
			d.Errorf("%+v, and %d effects", c.Stats(), d.count("effects"))
		}
	})
}

func TestAnOutageAndItsEndAreLoggedOnce(t *testing.T) {
	onAll(t, func(d database) {
		var log strings.Builder
		h := d.handler(inbox.Config{Logger: slog.New(slog.NewTextHandler(&log, nil))}, insert)
		for _, rename := range []string{"warren_inbox RENAME TO away", "away RENAME TO warren_inbox"} {
			_, err := d.Exec("ALTER TABLE " + rename)
			d.must(err)
			for _, id := range []string{"a", "b"} {
				_ = h(d.Context(), message{ID: id})
			}
		}
		if text := log.String(); strings.Count(text, "messages wait") != 1 || strings.Count(text, "answers again") != 1 || d.count("effects") != 2 {
			d.Errorf("%d effects, and the log says:\n%s", d.count("effects"), text)
		}
	})
}

func TestMessageWithoutAKeyIsDeadLetteredUnhandled(t *testing.T) {
	t.Parallel()
	d, r := database{T: t, driver: "sqlite", dsn: filepath.Join(t.TempDir(), "test.db")}.create(), rig.New(t)
	r.Declare(work)
	r.Start(consumer.New(r.Conn, work, d.handler(inbox.Config{}, insert), consumer.Config{}))
	r.Must(r.Channel().Publish("", "work", true, false, amqp.Publishing{Body: []byte("1")}))
	got := await.Receive(t, rig.Listen[int](r, work.DeadLetters(), consumer.Config{}))
	if got.Dead.Error != inbox.ErrNoKey.Error() || d.count("effects") != 0 {
		t.Errorf("died of %+v, with %d effects", got.Dead, d.count("effects"))
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	d := database{T: t, driver: "pgx", dsn: testenv.Postgres(t)}
	if _, err := inbox.New(t.Context(), d.pool(), inbox.Config{}); err == nil || !strings.Contains(err.Error(), "call inbox.Migrate") {
		t.Errorf("without the table: %v", err)
	}
	for want, cfg := range map[string]inbox.Config{"Remember": {Remember: -1}, "Linearizable": {Isolation: sql.LevelLinearizable}} {
		db := d.pool()
		d.must(inbox.Migrate(t.Context(), db))
		if _, err := inbox.New(t.Context(), db, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %s", err, want)
		}
	}
}
