package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/drain"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/sqldb"
	"github.com/warren/warren/internal/wire"
)

const (
	// insertRows is how many rows one statement saves. The time to bind grows faster than the rows.
	insertRows = 16
	spoolSQL   = `INSERT INTO warren_outbox (state, spool, created_at, next_at, route, message, body) VALUES `
	// The broker forgets a message at its ack, so the commit before it has to be on disk.
	durableSQL = `SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'`
	spooledSQL = `SELECT count(*) FROM warren_outbox WHERE state = 'spooled' AND spool = $1`
)

// SpoolOptions adjust [Outbox.Save] and [Outbox.Restore]. The zero value moves everything, at full speed.
type SpoolOptions struct {
	// Limit is the most messages to move, oldest first.
	Limit int
	// Rate is the most messages to move in a second.
	Rate float64
	// DryRun moves nothing, and returns how many messages would be moved.
	DryRun bool
	// Progress is called after each batch, with the number moved so far and the number to move.
	Progress func(moved, total int)
}

func (s SpoolOptions) check(queue string) error {
	switch {
	case s.Limit < 0 || !(s.Rate >= 0):
		return fmt.Errorf("the limit is %d and the rate %v: neither may be negative", s.Limit, s.Rate)
	case queue == "" || len(queue) > 255 || !utf8.ValidString(queue) || strings.Contains(queue, "\x00"):
		return errors.New("name the queue with 1 to 255 bytes of text")
	case route.Own(queue) && queue != route.Parked:
		return errors.New("it is part of a delay, and its messages would lose their route: spool the queue that they are headed for")
	}
	return nil
}

// of returns how many of the available messages are to move.
func (s SpoolOptions) of(available int) int {
	if s.Limit > 0 {
		return min(available, s.Limit)
	}
	return available
}

// Save moves the messages that are ready in a queue into the table, where relays leave them alone,
// and returns how many it has moved, also with an error. A message is acked only after its row is
// committed, so a crash can leave one in both places but never in neither.
func (o *Outbox) Save(ctx context.Context, conn *warren.Conn, queue string, opts SpoolOptions) (int, error) {
	doing := fmt.Sprintf("save queue %q", queue)
	if err := opts.check(queue); err != nil {
		return 0, wrap(doing, err)
	}
	if opts.DryRun {
		n, err := ready(ctx, conn, queue)
		return opts.of(n), wrap(doing, err)
	}
	walk := drain.Options{Limit: opts.Limit, Rate: opts.Rate}
	if opts.Progress != nil {
		walk.Progress = func(t drain.Tally) { opts.Progress(t.Taken, opts.of(t.Total)) }
	}
	tally, err := drain.Walk(ctx, (*core.Conn)(conn), queue, walk, func(ctx context.Context, batch []*drain.Message) error {
		// An interrupt lets the batch finish: a commit that is cut short may yet succeed, and leave copies.
		ctx, cancel := link.Outlast(ctx, recordGrace)
		defer cancel()
		if err := o.table.spool(ctx, queue, batch); err != nil {
			return err
		}
		for _, m := range batch {
			m.Take()
		}
		return nil
	})
	return tally.Taken, wrap("save", err)
}

func (t *table) spool(ctx context.Context, queue string, batch []*drain.Message) error {
	values := make([]any, 0, 2*len(batch))
	for _, delivery := range batch {
		m := delivery.Read()
		if m.ID == "" {
			m.ID = wire.NewID() // so that a consumer can tell a copy if a restore is interrupted
		}
		s, err := storeMessage(m)
		if err != nil {
			return err
		}
		values = append(values, s.message, s.body)
	}
	return t.Tx(ctx, nil, func(tx *sql.Tx) error {
		if t.Dialect == Postgres {
			if _, err := tx.ExecContext(ctx, durableSQL); err != nil {
				return err
			}
		}
		var insert *sql.Stmt // tx closes it
		for some := range slices.Chunk(values, 2*insertRows) {
			var err error
			if insert == nil || len(some) < 2*insertRows {
				insert, err = tx.PrepareContext(ctx, t.sql(insertSpooled(len(some)/2)))
			}
			if err == nil {
				_, err = insert.ExecContext(ctx, append([]any{queue}, some...)...)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// insertSpooled takes the queue, and then a message and a body for each row. With next_at at 0,
// only ids order a spool, whatever the clock does.
func insertSpooled(rows int) string {
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("('spooled', $1, {now}, 0, '%s', $%d, $%d)", plainRoute, 2*i+2, 2*i+3)
	}
	return spoolSQL + strings.Join(values, ", ")
}

// Restore feeds the messages that were saved from a queue back to that queue alone, in their
// order, and returns how many it has moved, also with an error. A row is deleted once the broker
// has confirmed its message. If the queue refuses one, Restore stops, and can be called again.
func (o *Outbox) Restore(ctx context.Context, conn *warren.Conn, queue string, opts SpoolOptions) (int, error) {
	doing := fmt.Sprintf("restore queue %q", queue)
	if err := opts.check(queue); err != nil {
		return 0, wrap(doing, err)
	}
	spooled, err := sqldb.Query(ctx, o.table.DB, sqldb.Column[int], o.table.sql(spooledSQL), queue)
	if err == nil {
		_, err = ready(ctx, conn, queue)
	}
	if err != nil {
		return 0, wrap(doing, err)
	}
	total := opts.of(spooled[0])
	if opts.DryRun || total == 0 {
		return total, nil
	}

	r := o.newRelay(conn, queue)
	r.limit = total // or a Save that runs meanwhile could keep it going for ever
	if opts.Rate > 0 && !math.IsInf(opts.Rate, 1) {
		r.pace = rate.NewLimiter(rate.Limit(opts.Rate), int(min(max(opts.Rate/20, 1), batchRows)))
	}
	if opts.Progress != nil {
		r.progress = func(moved int) { opts.Progress(moved, total) }
	}
	if err = r.run(ctx); r.confirmed+r.failed < total {
		err = errors.Join(context.Cause(ctx), err)
	}
	if r.failed > 0 {
		err = errors.Join(err, fmt.Errorf("%d of its messages can never be sent: warren_outbox has them in the state failed, with the reason", r.failed))
	}
	return r.confirmed, wrap(doing, err)
}

// ready returns how many messages wait in a queue.
func ready(ctx context.Context, conn *warren.Conn, queue string) (int, error) {
	counts, err := (*core.Conn)(conn).Link().Count(ctx, queue)
	if fault.Code(err) == amqp.NotFound {
		err = fmt.Errorf("the queue does not exist: check its name and the vhost, or declare it: %w", err)
	}
	return counts.Messages, err
}
