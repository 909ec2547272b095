// Package sqlstore keeps idempotency keys and schedule records in PostgreSQL or SQLite, so
// that processes share them and they outlive a restart.
//
// It imports no driver. Use github.com/jackc/pgx/v5/stdlib, github.com/lib/pq or
// modernc.org/sqlite.
//
// The store waits for a locked SQLite file by itself. If your own statements use the same
// file, they meet the store's locks too, so open it with a busy timeout:
//
//	file:shop.db?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)
//
// Each connection to ":memory:" is a separate database, so [Migrate] and [New] limit such
// a pool to one connection.
package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/sqldb"
)

// Every statement that waits for rows locks them in the order of their ids, so overlapping
// batches cannot deadlock. The arguments are the keys, the owner and a time to live.
const (
	// SQLite needs a WHERE to tell ON CONFLICT from the ON of a join.
	upsert = `INSERT INTO warren_idempotency_keys AS k (id, owner, expires_at)
		SELECT item, %s, {now} + $3 FROM {keys $1} AS batch WHERE true ORDER BY item
		ON CONFLICT (id) DO UPDATE SET `
	available = `(k.expires_at <= {now} OR k.owner = $2)`
	owned     = `id IN (SELECT id FROM warren_idempotency_keys
		WHERE id IN {keys $1} AND owner = $2 AND expires_at > {now} ORDER BY id {for update})`

	// A row that is not available is set to what it was, because only updated rows are returned.
	claimSQL = upsert + `
		owner = CASE WHEN ` + available + ` THEN excluded.owner ELSE k.owner END,
		expires_at = CASE WHEN ` + available + ` THEN excluded.expires_at ELSE k.expires_at END
		RETURNING id, CASE WHEN owner = $2 THEN %d WHEN owner IS NULL THEN %d ELSE %d END`
	completeSQL = upsert + `owner = NULL, expires_at = excluded.expires_at WHERE ` + available
	renewSQL    = `UPDATE warren_idempotency_keys SET expires_at = {now} + $3 WHERE ` + owned + ` RETURNING id, true`
	releaseSQL  = `DELETE FROM warren_idempotency_keys WHERE ` + owned
)

// Store is an [idempotency.Store] and [idempotency.Records] in a SQL database. Each call is
// one statement, and times are read from the database's clock.
//
// Now and then a call first deletes a bounded number of expired rows, so the store needs no
// upkeep, starts no goroutine and needs no closing.
type Store struct {
	db *sqldb.DB

	claim, renew, complete, release string
	load, create, replace           string

	keys, records *sqldb.Sweeper
}

// New returns a store on db, which stays yours to close. The tables must exist: see [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	opened, err := schema.Open(ctx, db)
	if err != nil {
		return nil, wrap("open", err)
	}
	expand := func(statement string) string { return sqldb.Expand(opened.Dialect, statement) }
	return &Store{
		db:       opened,
		claim:    expand(fmt.Sprintf(claimSQL, "$2", idempotency.Claimed, idempotency.Done, idempotency.Busy)),
		renew:    expand(renewSQL),
		complete: expand(fmt.Sprintf(completeSQL, "NULL")),
		release:  expand(releaseSQL),
		load:     expand(loadSQL),
		create:   expand(createSQL),
		replace:  expand(replaceSQL),
		keys:     opened.Sweeper("warren_idempotency_keys"),
		records:  opened.Sweeper("warren_idempotency_records"),
	}, nil
}

// Claim implements [idempotency.Store].
func (s *Store) Claim(ctx context.Context, owner string, keys []idempotency.Key, lease time.Duration) ([]idempotency.Status, error) {
	if err := s.keys.MakeRoom(ctx, len(keys)); err != nil {
		return nil, wrap("delete expired keys", err)
	}
	statuses, err := ask[idempotency.Status](ctx, s.db, s.claim, owner, keys, lease)
	return statuses, wrap("claim keys", err)
}

// Renew implements [idempotency.Store].
func (s *Store) Renew(ctx context.Context, owner string, keys []idempotency.Key, lease time.Duration) ([]bool, error) {
	held, err := ask[bool](ctx, s.db, s.renew, owner, keys, lease)
	return held, wrap("renew leases", err)
}

// Complete implements [idempotency.Store].
func (s *Store) Complete(ctx context.Context, owner string, keys []idempotency.Key, remember time.Duration) error {
	_, err := s.db.Exec(ctx, s.complete, sqldb.Keys(s.db.Dialect, keys), ownerID(owner), remember.Microseconds())
	return wrap("complete keys", err)
}

// Release implements [idempotency.Store].
func (s *Store) Release(ctx context.Context, owner string, keys []idempotency.Key) error {
	_, err := s.db.Exec(ctx, s.release, sqldb.Keys(s.db.Dialect, keys), ownerID(owner))
	return wrap("release keys", err)
}

// ask runs a statement that returns ids with answers, and puts these in the order of keys.
// A key without a row gets the zero answer.
func ask[T any](ctx context.Context, db *sqldb.DB, statement, owner string, keys []idempotency.Key, lease time.Duration) ([]T, error) {
	type row struct {
		id     []byte
		answer T
	}
	scan := func(rows *sql.Rows, r *row) error { return rows.Scan(&r.id, &r.answer) }
	rows, err := sqldb.Returning(ctx, db, scan, statement, sqldb.Keys(db.Dialect, keys), ownerID(owner), lease.Microseconds())
	if err != nil {
		return nil, err
	}
	byKey := make(map[idempotency.Key]T, len(rows))
	for _, r := range rows {
		byKey[idempotency.Key(r.id)] = r.answer
	}
	answers := make([]T, len(keys))
	for i, key := range keys {
		answers[i] = byKey[key]
	}
	return answers, nil
}

// ownerID is short, and never the NULL that marks a completed key.
func ownerID(owner string) []byte {
	id := idempotency.KeyOf(owner)
	return id[:]
}

func wrap(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("sqlstore: %s: %w", doing, err)
}
