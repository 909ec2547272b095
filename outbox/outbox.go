// Package outbox sends a message if and only if a database transaction commits.
//
// A [Publisher] adds the message to a table inside your transaction, with no broker involved.
// [Outbox.Relay] sends what was committed, at least once and always under the same id, so that a
// consumer or package inbox can tell a copy. The same table holds the spool, which takes a backlog
// off the broker: see [Outbox.Save].
//
// The database is PostgreSQL or SQLite, and the package imports no driver. Your statements share a
// SQLite file with the relay's, so open it like this:
//
//	file:shop.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/retry"
)

// Config adjusts an outbox. The zero value suits most services.
type Config struct {
	// Hooks.Publish runs when a message is added, and the headers that it sets are stored, so a
	// trace continues from the request that added it. Give the same hooks as to [warren.Dial].
	Hooks warren.Hooks
	// Retry paces a row that the broker refuses or cannot route, and says when it has failed. By
	// default the waits double from 1 s to 1 min, for about a day. Time without a broker is no attempt.
	Retry retry.Policy
	// KeepSent is how long a relay leaves sent rows in the table. The default is 24 h.
	KeepSent time.Duration
}

const defaultAttempts = 24 * 60

// Outbox is the table warren_outbox in one database. It is safe for concurrent use, and needs no closing.
type Outbox struct {
	table *table
	cfg   Config
}

// New returns the outbox in db, which stays yours to close. The table must exist: see [Migrate].
// With a pgx pool, pass stdlib.OpenDBFromPool(pool). A SQLite database needs a busy timeout, or a
// pool of one connection.
func New(ctx context.Context, db *sql.DB, cfg Config) (*Outbox, error) {
	if cfg.KeepSent < 0 {
		return nil, fmt.Errorf("outbox: KeepSent is %s: it may not be negative", cfg.KeepSent)
	}
	opened, err := schema.Open(ctx, db)
	if err == nil {
		err = opened.CheckSharing(ctx)
	}
	if err != nil {
		return nil, wrap("open", err)
	}
	cfg.KeepSent = cmp.Or(cfg.KeepSent, 24*time.Hour)
	if cfg.Retry == (retry.Policy{}) {
		cfg.Retry = retry.Exponential(time.Second, time.Minute).Attempts(defaultAttempts)
	}
	return &Outbox{table: &table{DB: opened, lease: lease}, cfg: cfg}, nil
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("outbox: %s: %w", doing, err)
}
