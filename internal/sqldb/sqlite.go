package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"slices"
)

// sqliteTx begins and commits by hand. A driver's BEGIN takes no lock, so a later statement
// could fail as busy; and its Commit gives up on meeting a reader, while a COMMIT that is
// repeated keeps new readers out until it gets through.
func (db *DB) sqliteTx(ctx context.Context, fn func(*sql.Tx) error) error {
	// The file's lock can only be polled for; the gate lets this pool's writers take turns.
	if err := db.writer.enter(ctx); err != nil {
		return err
	}
	defer db.writer.leave()

	var tx *sql.Tx
	err := patiently(ctx, func() (err error) {
		if tx, err = db.pool.BeginTx(ctx, nil); err != nil {
			return err
		}
		if _, err = tx.ExecContext(ctx, "ROLLBACK; BEGIN IMMEDIATE"); err != nil {
			_ = tx.Rollback() // gives the connection back
		}
		return err
	})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // after COMMIT it only gives the connection back
	if err := fn(tx); err != nil {
		return err
	}
	return patiently(ctx, func() error {
		_, err := tx.ExecContext(ctx, "COMMIT")
		return err
	})
}

var errImpatient = errors.New("this SQLite database has no busy timeout, so your transactions would fail with " +
	`"database is locked" whenever they met warren's: open it as ` +
	"file:NAME.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")

// CheckSharing refuses a pool on which the user's statements would fail on meeting warren's. Only
// the data source name can mend that: a pragma reaches one connection, and a pool opens more at will.
func (db *DB) CheckSharing(ctx context.Context) error {
	if db.Dialect != SQLite || db.pool.Stats().MaxOpenConnections == 1 {
		return nil
	}
	timeout, err := Query(ctx, db, Column[int], "PRAGMA busy_timeout")
	if err == nil && slices.Contains(timeout, 0) {
		return errImpatient
	}
	return err
}

// keepOneDatabase limits the pool to conn, whose database has no file, unless a second
// connection sees the same database, as it does with cache=shared.
func keepOneDatabase(ctx context.Context, pool *sql.DB, conn *sql.Conn) (err error) {
	if pool.Stats().MaxOpenConnections == 1 {
		return nil
	}
	if _, err := conn.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS warren_probe (x)"); err != nil {
		return err
	}
	defer func() {
		_, dropErr := conn.ExecContext(context.WithoutCancel(ctx), "DROP TABLE IF EXISTS warren_probe")
		err = errors.Join(err, dropErr)
	}()
	other, err := pool.Conn(ctx)
	if err != nil {
		return err
	}
	defer other.Close() // a pool that is over its limit closes the connection that comes back first
	var seen bool
	err = other.QueryRowContext(ctx, "SELECT count(*) > 0 FROM sqlite_master WHERE name = 'warren_probe'").Scan(&seen)
	if err == nil && !seen {
		pool.SetMaxOpenConns(1)
	}
	return err
}
