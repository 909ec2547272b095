// Package sqldb lets SQL be written once for PostgreSQL and SQLite, over database/sql
// and without importing a driver.
package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"weak"
)

// DB is a user's pool with its dialect. Its methods take statements that went through
// [Expand]. They wait while another connection has a SQLite file locked, for as long as
// their context lasts, whether or not the user has set a busy timeout.
type DB struct {
	Dialect Dialect

	pool   *sql.DB
	writer gate
}

// shared is what all the users of one pool have in common.
type shared struct {
	opening, writer gate
	dialect         Dialect // guarded by opening
}

var pools sync.Map // weak.Pointer[sql.DB] to *shared

// Open finds out which database is behind pool. It asks the database, since a driver may
// be wrapped, and does so once for each pool.
//
// If every connection has a SQLite database of its own, as with ":memory:", Open limits
// the pool to one connection.
func Open(ctx context.Context, pool *sql.DB) (*DB, error) {
	if pool == nil {
		return nil, errors.New("the *sql.DB is nil: open one with sql.Open")
	}
	id := weak.Make(pool)
	entry, known := pools.LoadOrStore(id, &shared{opening: make(gate, 1), writer: make(gate, 1)})
	if !known {
		runtime.AddCleanup(pool, func(id weak.Pointer[sql.DB]) { pools.Delete(id) }, id)
	}
	s, _ := entry.(*shared)
	if err := s.opening.enter(ctx); err != nil {
		return nil, err
	}
	defer s.opening.leave()
	if s.dialect == "" {
		err := patiently(ctx, func() (err error) {
			s.dialect, err = identify(ctx, pool)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return &DB{Dialect: s.dialect, pool: pool, writer: s.writer}, nil
}

func identify(ctx context.Context, pool *sql.DB) (Dialect, error) {
	conn, err := pool.Conn(ctx)
	if err != nil {
		return "", fmt.Errorf("connect to the database: %w", err)
	}
	defer conn.Close()

	// PostgreSQL is asked first because it logs the statements that fail.
	var version string
	notPostgres := conn.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	if notPostgres == nil {
		if !strings.HasPrefix(version, "PostgreSQL") {
			return "", fmt.Errorf("the database calls itself %q: use PostgreSQL or SQLite", version)
		}
		return Postgres, nil
	}
	var file string
	notSQLite := conn.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&file)
	if notSQLite != nil {
		return "", fmt.Errorf("the database answers neither as SQLite (%w) nor as PostgreSQL (%w)", notSQLite, notPostgres)
	}
	if file == "" {
		if err := keepOneDatabase(ctx, pool, conn); err != nil {
			return "", fmt.Errorf("inspect the in-memory database: %w", err)
		}
	}
	return SQLite, nil
}

// Exec runs one statement in a transaction of its own, and returns how many rows it changed.
func (db *DB) Exec(ctx context.Context, statement string, args ...any) (changed int64, err error) {
	err = db.write(ctx, func(q querier) error {
		result, err := q.ExecContext(ctx, statement, args...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	})
	return changed, err
}

// Query runs a statement that only reads, and returns what scan makes of each row.
func Query[T any](ctx context.Context, db *DB, scan func(*sql.Rows, *T) error, statement string, args ...any) (all []T, err error) {
	err = patiently(ctx, func() (err error) {
		all, err = collect(ctx, db.pool, scan, statement, args)
		return err
	})
	return all, err
}

// Returning is [Query] for a statement that writes, in a transaction of its own.
func Returning[T any](ctx context.Context, db *DB, scan func(*sql.Rows, *T) error, statement string, args ...any) (all []T, err error) {
	err = db.write(ctx, func(q querier) (err error) {
		all, err = collect(ctx, q, scan, statement, args)
		return err
	})
	return all, err
}

// QueryIn is [Query] inside a transaction.
func QueryIn[T any](ctx context.Context, tx *sql.Tx, scan func(*sql.Rows, *T) error, statement string, args ...any) ([]T, error) {
	return collect(ctx, tx, scan, statement, args)
}

// Column scans a row of one column, for [Query] and [Returning].
func Column[T any](rows *sql.Rows, value *T) error { return rows.Scan(value) }

// Tx calls fn once, and commits unless it fails or panics. Inside fn, use only tx. On
// SQLite the transaction holds the write lock from its start, and opts has no effect.
func (db *DB) Tx(ctx context.Context, opts *sql.TxOptions, fn func(*sql.Tx) error) (err error) {
	defer func() {
		if ctx.Err() != nil && errors.Is(err, sql.ErrTxDone) { // database/sql rolls back when ctx ends, and may not say why
			err = fmt.Errorf("%w: %w", ctx.Err(), err)
		}
	}()
	if db.Dialect == SQLite {
		return db.sqliteTx(ctx, fn)
	}
	tx, err := db.pool.BeginTx(ctx, opts)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // fails only when the transaction is over
	if err := fn(tx); err != nil {
		return err
	}
	return tx.Commit()
}

type querier interface {
	ExecContext(ctx context.Context, statement string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, statement string, args ...any) (*sql.Rows, error)
}

// write runs one statement, which on PostgreSQL is one round trip.
func (db *DB) write(ctx context.Context, run func(querier) error) error {
	return patiently(ctx, func() error {
		if db.Dialect == SQLite {
			return db.Tx(ctx, nil, func(tx *sql.Tx) error { return run(tx) })
		}
		return run(db.pool)
	})
}

func collect[T any](ctx context.Context, q querier, scan func(*sql.Rows, *T) error, statement string, args []any) ([]T, error) {
	rows, err := q.QueryContext(ctx, statement, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var zero T
		all = append(all, zero)
		if err := scan(rows, &all[len(all)-1]); err != nil {
			return nil, err
		}
	}
	return all, rows.Err()
}
