// Package inbox makes a handler's effect on a database happen exactly once.
//
// The handler gets a transaction in which the message's key is already recorded. The key and the
// effect commit together or not at all, so neither a crash nor a copy that another process handles
// at the same moment can repeat the effect. Messages that the handler adds to an outbox in that
// transaction are part of the effect; anything else that it does may happen again.
//
// The database is PostgreSQL or SQLite, and the package imports no driver.
package inbox

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/sqldb"
	"github.com/warren/warren/retry"
)

// A second transaction with the same key waits here until the first has ended.
const recordSQL = `INSERT INTO warren_inbox (id, expires_at) VALUES ($1, {now} + $2) ON CONFLICT (id) DO NOTHING`

// ErrNoKey is why a message is given up on that has nothing to tell its copies by.
var ErrNoKey = errors.New("inbox: the message has no key, so a copy of it could not be told: " +
	"publish it with warren, or set consumer.Config.Key to consumer.ByMessageID() or a consumer.KeyFunc")

// Config adjusts an inbox. The zero value suits most services.
type Config struct {
	// Remember is how long a handled key stays known, at least. The default is 7 days.
	Remember time.Duration
	// Isolation is that of [Handler]'s transactions on PostgreSQL. The default is the database's.
	Isolation sql.IsolationLevel
	// Logger hears when the database stops answering, and when it is back. The default is [slog.Default].
	Logger *slog.Logger
}

// Inbox is the table warren_inbox in one database. It is safe for concurrent use, and serves any
// number of queues. It deletes old keys as new ones come, and needs no closing.
type Inbox struct {
	pool    *sql.DB
	db      *sqldb.DB
	cfg     Config
	record  string
	sweeper *sqldb.Sweeper
	outage  atomic.Bool
}

// New returns the inbox in db, which stays yours to close. The table must exist: see [Migrate].
// With a pgx pool, pass stdlib.OpenDBFromPool(pool).
func New(ctx context.Context, db *sql.DB, cfg Config) (*Inbox, error) {
	if cfg.Remember < 0 {
		return nil, fmt.Errorf("inbox: Remember is %s: it may not be negative", cfg.Remember)
	}
	opened, err := schema.Open(ctx, db)
	if err != nil {
		return nil, wrap("open", err)
	}
	if cfg.Isolation != sql.LevelDefault { // one that the driver lacks would look like an outage for ever
		if err := opened.Tx(ctx, &sql.TxOptions{Isolation: cfg.Isolation}, func(*sql.Tx) error { return nil }); err != nil {
			return nil, wrap("try the isolation level "+cfg.Isolation.String(), err)
		}
	}
	cfg.Remember = cmp.Or(cfg.Remember, 7*24*time.Hour)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	return &Inbox{
		pool: db, db: opened, cfg: cfg, record: sqldb.Expand(opened.Dialect, recordSQL), sweeper: opened.Sweeper("warren_inbox"),
	}, nil
}

// Handler returns a consumer's handler that runs h in a transaction, and commits it if h returns
// nil. h must use only tx for the database, and must not commit it or roll it back.
//
// A message whose key is recorded gives [consumer.ErrDuplicate], and h does not run. While the
// database is down, messages are postponed and use no attempts. A message without a key, which
// only another client sends, fails for good with [ErrNoKey].
func Handler[T any](in *Inbox, h func(ctx context.Context, tx *sql.Tx, m consumer.Message[T]) error) consumer.Handler[T] {
	return handler(in, h, transactor[*sql.Tx]{
		run: func(ctx context.Context, fn func(*sql.Tx) error) error {
			return in.db.Tx(ctx, &sql.TxOptions{Isolation: in.cfg.Isolation}, fn)
		},
		exec: func(tx *sql.Tx, ctx context.Context, statement string, args ...any) (int64, error) {
			result, err := tx.ExecContext(ctx, statement, args...)
			if err != nil {
				return 0, err
			}
			return result.RowsAffected()
		},
	})
}

// PgxHandler is [Handler] for pgx. begin starts a pgx.Tx on the inbox's database, as a pool's Begin does.
func PgxHandler[T any, Tag interface{ RowsAffected() int64 }, Tx interface {
	Exec(ctx context.Context, query string, args ...any) (Tag, error)
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}](in *Inbox, begin func(context.Context) (Tx, error), h func(ctx context.Context, tx Tx, m consumer.Message[T]) error) consumer.Handler[T] {
	return handler(in, h, transactor[Tx]{
		run: func(ctx context.Context, fn func(Tx) error) error {
			tx, err := begin(ctx)
			if err != nil {
				return err
			}
			defer tx.Rollback(ctx) //nolint:errcheck // pgx closes a connection that it cannot roll back
			if err := fn(tx); err != nil {
				return err
			}
			return tx.Commit(ctx)
		},
		exec: func(tx Tx, ctx context.Context, statement string, args ...any) (int64, error) {
			tag, err := tx.Exec(ctx, statement, args...)
			if err != nil {
				return 0, err
			}
			return tag.RowsAffected(), nil
		},
	})
}

// transactor is what differs between database/sql and pgx.
type transactor[Tx any] struct {
	run  func(context.Context, func(Tx) error) error
	exec func(Tx, context.Context, string, ...any) (changed int64, err error)
}

func handler[T, Tx any](in *Inbox, h func(context.Context, Tx, consumer.Message[T]) error, t transactor[Tx]) consumer.Handler[T] {
	return func(ctx context.Context, m consumer.Message[T]) error {
		key, keyed := m.Fingerprint()
		if !keyed {
			return retry.Permanent(ErrNoKey)
		}
		if err := in.sweeper.MakeRoom(ctx, 1); err != nil {
			return in.postpone(ctx, wrap("delete old keys", err))
		}
		ran := false
		err := t.run(ctx, func(tx Tx) error {
			added, err := t.exec(tx, ctx, in.record, key[:], in.cfg.Remember.Microseconds())
			if err != nil {
				return err
			}
			if added == 0 {
				return consumer.ErrDuplicate
			}
			ran = true
			return h(ctx, tx, m)
		})
		switch {
		case err == nil || errors.Is(err, consumer.ErrDuplicate):
			if in.outage.Swap(false) {
				in.cfg.Logger.Info("the inbox's database answers again")
			}
			return err
		case !ran:
			return in.postpone(ctx, wrap("record the key", err))
		case in.down(ctx, err):
			return in.postpone(ctx, err)
		}
		return err
	}
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("inbox: %s: %w", doing, err)
}
