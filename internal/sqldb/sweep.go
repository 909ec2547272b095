package sqldb

import (
	"context"
	"fmt"
	"sync"
	"time"
)

const (
	// A sweep is due after this many new rows, or this long after the last one.
	sweepRows     = 1000
	sweepInterval = time.Minute

	// It is a statement of its own and waits for no row, so its order of locking is harmless.
	sweepSQL = `DELETE FROM %[1]s WHERE id IN (
		SELECT id FROM %[1]s WHERE expires_at <= {now} ORDER BY expires_at LIMIT $1 {skip locked})`
)

// Sweeper deletes the expired rows of one table, faster than rows are added.
type Sweeper struct {
	db        *DB
	statement string

	mu    sync.Mutex
	added int
	next  time.Time // zero at first, so that short-lived processes sweep too
}

// Sweeper returns a sweeper for a table with the columns id and expires_at.
func (db *DB) Sweeper(table string) *Sweeper {
	return &Sweeper{db: db, statement: Expand(db.Dialect, fmt.Sprintf(sweepSQL, table))}
}

// MakeRoom is called before n rows are added, and outside any transaction.
func (s *Sweeper) MakeRoom(ctx context.Context, n int) error {
	limit := s.due(n)
	if limit == 0 {
		return nil
	}
	deleted, err := s.db.Exec(ctx, s.statement, limit)
	if deleted == int64(limit) { // more are left, for the next call
		s.mu.Lock()
		s.next = time.Time{}
		s.mu.Unlock()
	}
	return err
}

// due returns how many rows to delete now.
func (s *Sweeper) due(n int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.added += n
	now := time.Now()
	if s.added < sweepRows && now.Before(s.next) {
		return 0
	}
	limit := s.added + sweepRows
	s.added, s.next = 0, now.Add(sweepInterval)
	return limit
}
