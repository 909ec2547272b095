package outbox

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/warren/warren/internal/sqldb"
)

const (
	// lease is how long a dead relay's rows wait for another. A living one renews it.
	lease = 4 * time.Second
	// batchBytes bounds a batch's bodies and headers, beyond its first row.
	batchBytes = 4 << 20

	pickSQL = `SELECT id, length(body) + length(message), leased_until > {now} FROM warren_outbox WHERE `
	// Relays pass each other's rows by.
	pickPendingSQL = pickSQL + `state = 'pending' AND spool = '' AND next_at <= {now} AND leased_until <= {now}
		ORDER BY next_at, id LIMIT $1 {skip locked}`
	// A spool keeps its order, so a restore has to see the rows that another holds, and wait for them.
	pickSpooledSQL = pickSQL + `state = 'spooled' AND spool = $2 AND (leased_until <= {now} OR owner <> $3)
		ORDER BY next_at, id LIMIT $1 {for update}`
	claimSQL = `UPDATE warren_outbox SET owner = $2, leased_until = {now} + $3 WHERE {ids}
		RETURNING id, attempts, route, message, body`
	renewSQL = `UPDATE warren_outbox SET leased_until = {now} + $3 WHERE {ids} AND owner = $2`

	unlease = `UPDATE warren_outbox SET owner = NULL, leased_until = 0`
	// A confirm counts whoever holds the row by now. Any other outcome is only its holder's to record.
	sentSQL    = unlease + `, state = 'sent', next_at = {now}, attempts = attempts + 1, error = '' WHERE {ids}`
	deleteSQL  = `DELETE FROM warren_outbox WHERE {ids}`
	releaseSQL = unlease + ` WHERE {ids} AND owner = $2`
	setBackSQL = unlease + `, state = $3, next_at = {now} + $4, attempts = $5, error = $6 WHERE {ids} AND owner = $2`
)

// line is one sender's view of the rows that wait their turn: the pending ones, or one queue's spool.
type line struct {
	*table
	spool string
	owner int64
}

// claimed is a row under a lease.
type claimed struct {
	id       int64
	attempts int
	stored
}

type candidate struct {
	id   int64
	size int
	held bool // by another sender
}

func scanCandidate(rows *sql.Rows, c *candidate) error { return rows.Scan(&c.id, &c.size, &c.held) }

func scanClaimed(rows *sql.Rows, c *claimed) error {
	return rows.Scan(&c.id, &c.attempts, &c.route, &c.message, &c.body)
}

func (l line) pick(limit int) (statement string, args []any) {
	if l.spool == "" {
		return l.sql(pickPendingSQL), []any{limit}
	}
	return l.sql(pickSpooledSQL), []any{limit, l.spool, l.owner}
}

// claim leases the next rows and returns them in order. more is false if the line was empty.
func (l line) claim(ctx context.Context, limit int) (batch []claimed, more bool, err error) {
	if l.Dialect == SQLite { // an idle relay must not keep taking the file's write lock
		statement, args := l.pick(1)
		if next, err := sqldb.Query(ctx, l.DB, scanCandidate, statement, args...); err != nil || len(next) == 0 {
			return nil, false, err
		}
	}
	err = l.write(ctx, func(tx *sql.Tx) error {
		statement, args := l.pick(limit)
		next, err := sqldb.QueryIn(ctx, tx, scanCandidate, statement, args...)
		more = len(next) > 0
		var ids []int64
		place := make(map[int64]int, len(next))
		for i, size := 0, 0; i < len(next) && size < batchBytes && !next[i].held; i++ {
			ids, size, place[next[i].id] = append(ids, next[i].id), size+next[i].size, i
		}
		if err != nil || len(ids) == 0 {
			return err
		}
		batch, err = sqldb.QueryIn(ctx, tx, scanClaimed, l.sql(claimSQL), l.ids(ids), l.owner, l.lease.Microseconds())
		slices.SortFunc(batch, func(a, b claimed) int { return place[a.id] - place[b.id] })
		return err
	})
	if err != nil {
		return nil, false, err
	}
	return batch, more, nil
}

// setback is a row's new state after an attempt that failed.
type setback struct {
	state    State
	wait     time.Duration
	attempts int
	reason   string
}

// changes is what to write in one transaction.
type changes struct {
	confirmed, released, renewed []int64
	setBack                      map[setback][]int64
}

func (l line) record(ctx context.Context, c changes) error {
	done := sentSQL
	if l.spool != "" {
		done = deleteSQL
	}
	return l.write(ctx, func(tx *sql.Tx) error {
		if err := l.change(ctx, tx, done, c.confirmed); err != nil {
			return err
		}
		for s, ids := range c.setBack {
			if err := l.change(ctx, tx, setBackSQL, ids, l.owner, string(s.state), s.wait.Microseconds(), s.attempts, s.reason); err != nil {
				return err
			}
		}
		if err := l.change(ctx, tx, releaseSQL, c.released, l.owner); err != nil {
			return err
		}
		return l.change(ctx, tx, renewSQL, c.renewed, l.owner, l.lease.Microseconds())
	})
}
