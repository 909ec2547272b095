package sqlstore

import (
	"context"
	"sync"
	"time"

	"github.com/warren/warren/internal/sqldb"
)

const (
	// A sweep is due after this many new rows, or this long after the last one.
	sweepRows     = 1000
	sweepInterval = time.Minute

	// It is a statement of its own and waits for no row, so its order of locking is harmless.
	sweepSQL = `DELETE FROM %[1]s WHERE id IN (
		SELECT id FROM %[1]s WHERE expires_at <= {now} ORDER BY expires_at LIMIT $1 {skip locked})`
)

// sweeper deletes the expired rows of one table, faster than rows are added.
type sweeper struct {
	statement string

	mu    sync.Mutex
	added int
	next  time.Time // zero at first, so that short-lived processes sweep too
}

// makeRoom is called before n rows are added.
func (s *sweeper) makeRoom(ctx context.Context, db *sqldb.DB, n int) error {
	limit := s.due(n)
	if limit == 0 {
		return nil
	}
	deleted, err := db.Exec(ctx, s.statement, limit)
	if deleted == int64(limit) { // more are left, for the next call
		s.mu.Lock()
		s.next = time.Time{}
		s.mu.Unlock()
	}
	return wrap("delete expired rows", err)
}

// due returns how many rows to delete now.
func (s *sweeper) due(n int) int {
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
