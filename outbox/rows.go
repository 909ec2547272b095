package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"time"

	"github.com/warren/warren/internal/sqldb"
)

// State is how far a row has come.
type State string

// The states.
const (
	Pending State = "pending" // waits for a relay, or for its next attempt
	Sent    State = "sent"    // the broker has confirmed it
	Failed  State = "failed"  // stays until it is sent again or deleted
	Spooled State = "spooled" // waits for [Outbox.Restore]
)

const (
	countSQL = `SELECT state, count(*), min(created_at) FROM warren_outbox GROUP BY state`
	listSQL  = `SELECT id, state, spool, created_at, next_at, attempts, error, length(body), route, message
		FROM warren_outbox WHERE id > $1 AND (state = $2 OR $2 = '') ORDER BY id LIMIT $3`
	resendSQL = `UPDATE warren_outbox SET attempts = 0, error = '',
		state = CASE WHEN spool = '' THEN 'pending' ELSE 'spooled' END,
		next_at = CASE WHEN spool = '' THEN {now} ELSE 0 END WHERE `
)

// Row describes one stored message.
type Row struct {
	// ID is the row's number. MessageID is the id that consumers see.
	ID        int64
	MessageID string
	State     State
	// Exchange or Queue is the destination.
	Exchange, Queue string
	Key             string
	// Size is that of the body.
	Size int
	// Due is zero unless the message is delayed.
	Added, Due time.Time
	// At is when a pending row is tried next, or when a sent or failed one became so.
	At       time.Time
	Attempts int
	// Error says why the last attempt failed.
	Error string
}

// Filter selects rows.
type Filter struct {
	// State selects the rows in one state. The default is all.
	State State
	// After skips the rows up to this ID, to get the next page.
	After int64
	// Limit is the most rows to return. The default is 100.
	Limit int
}

// List returns rows in the order of their IDs.
func (o *Outbox) List(ctx context.Context, f Filter) ([]Row, error) {
	if !slices.Contains([]State{"", Pending, Sent, Failed, Spooled}, f.State) || f.Limit < 0 {
		return nil, fmt.Errorf("outbox: cannot list %d rows in the state %q: use pending, sent, failed or spooled, and no negative limit",
			f.Limit, f.State)
	}
	rows, err := sqldb.Query(ctx, o.table.DB, scanRow, o.table.sql(listSQL), f.After, string(f.State), cmp.Or(f.Limit, 100))
	return rows, wrap("list rows", err)
}

func scanRow(rows *sql.Rows, r *Row) error {
	var added, at int64
	var s stored
	if err := rows.Scan(&r.ID, &r.State, &r.Queue, &added, &at, &r.Attempts, &r.Error, &r.Size, &s.route, &s.message); err != nil {
		return err
	}
	if r.Added = time.UnixMicro(added); at > 0 {
		r.At = time.UnixMicro(at)
	}
	if e, err := s.envelope(r.Queue); err != nil {
		r.Error = err.Error()
	} else {
		m := e.Describe()
		r.MessageID, r.Exchange, r.Queue, r.Key, r.Due = m.ID, m.Exchange, m.Queue, m.Key, m.Due
	}
	return nil
}

// Counts is the number of rows in each state.
type Counts struct {
	Pending, Sent, Failed, Spooled int
	// Oldest is when the oldest pending row was added, and zero if there is none.
	Oldest time.Time
}

// Counts reads the whole table, so ask every few seconds at most.
func (o *Outbox) Counts(ctx context.Context) (Counts, error) {
	var c Counts
	into := map[State]*int{Pending: &c.Pending, Sent: &c.Sent, Failed: &c.Failed, Spooled: &c.Spooled}
	_, err := sqldb.Query(ctx, o.table.DB, func(rows *sql.Rows, state *State) error {
		var n int
		var oldest int64
		err := rows.Scan(state, &n, &oldest)
		if count := into[*state]; count != nil {
			*count = n
		}
		if *state == Pending {
			c.Oldest = time.UnixMicro(oldest)
		}
		return err
	}, countSQL)
	return c, wrap("count rows", err)
}

// Resend gives rows a fresh set of attempts, starting now, and returns how many it found. They may
// be failed, pending or sent, and keep their message ids. A row of a spool goes back into that.
func (o *Outbox) Resend(ctx context.Context, ids ...int64) (int, error) {
	n, err := o.table.Exec(ctx, o.table.sql(resendSQL+"{ids}"), o.table.ids(ids))
	return int(n), wrap("resend rows", err)
}

// ResendFailed is [Outbox.Resend] for every failed row.
func (o *Outbox) ResendFailed(ctx context.Context) (int, error) {
	n, err := o.table.Exec(ctx, o.table.sql(resendSQL+"state = 'failed'"))
	return int(n), wrap("resend failed rows", err)
}

// Delete removes rows, and returns how many it found. One that a relay is sending may still go out.
func (o *Outbox) Delete(ctx context.Context, ids ...int64) (int, error) {
	n, err := o.table.Exec(ctx, o.table.sql(deleteSQL), o.table.ids(ids))
	return int(n), wrap("delete rows", err)
}
