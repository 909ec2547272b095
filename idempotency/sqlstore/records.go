package sqlstore

import (
	"context"
	"time"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/sqldb"
)

const (
	loadSQL   = `SELECT value FROM warren_idempotency_records WHERE id = $1 AND expires_at > {now}`
	createSQL = `INSERT INTO warren_idempotency_records AS r (id, value, expires_at) VALUES ($1, $2, {now} + $3)
		ON CONFLICT (id) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
		WHERE r.expires_at <= {now}`
	replaceSQL = `UPDATE warren_idempotency_records SET value = $2, expires_at = {now} + $3
		WHERE id = $1 AND value = $4 AND expires_at > {now}`
)

// Load implements [idempotency.Records].
func (s *Store) Load(ctx context.Context, key idempotency.Key) ([]byte, error) {
	values, err := sqldb.Query(ctx, s.db, sqldb.Column[[]byte], s.load, key[:])
	if err != nil || len(values) == 0 {
		return nil, wrap("load a record", err)
	}
	return notNil(values[0]), nil
}

// Swap implements [idempotency.Records].
func (s *Store) Swap(ctx context.Context, key idempotency.Key, prev, next []byte, keep time.Duration) (bool, error) {
	statement, args := s.create, []any{key[:], notNil(next), keep.Microseconds()}
	if prev != nil {
		statement, args = s.replace, append(args, prev)
	} else if err := s.records.MakeRoom(ctx, 1); err != nil {
		return false, wrap("delete expired records", err)
	}
	changed, err := s.db.Exec(ctx, statement, args...)
	return err == nil && changed == 1, wrap("swap a record", err)
}

// notNil keeps an empty value apart from none, which is nil here and NULL to a driver.
func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
