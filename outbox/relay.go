package outbox

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
)

const (
	batchRows = 512
	// mostHeld bounds the rows that are claimed and not yet recorded, and so the copies after a crash.
	mostHeld  = 8 * batchRows
	pollEvery = 50 * time.Millisecond
	// sendPatience is how long a batch may go unconfirmed before its rows are free for any relay
	// again. perByte adds to it what a slow link needs.
	sendPatience = 20 * time.Second
	perByte      = 8 * time.Microsecond
	// A relay that is stopped waits this long for confirms, and then this long for the database.
	confirmGrace = 2 * time.Second
	recordGrace  = 5 * time.Second
	// databasePatience ends a transaction on a connection that has gone silent.
	databasePatience = time.Minute
)

// Relay sends the committed rows over conn until ctx ends, and then returns nil. It outlasts
// outages of the broker and of the database, which it logs, and returns [warren.ErrClosed] if
// conn is closed under it. It also deletes sent rows after [Config.KeepSent].
//
// Any number of relays can run on one table, and take over the rows of one that has died within
// seconds. A single relay sends rows in the order in which they were added, as far as they were
// committed by then and need no retry.
func (o *Outbox) Relay(ctx context.Context, conn *warren.Conn) error {
	r := o.newRelay(conn, "")
	defer r.conn.Watch(r.health)()
	ctx, stop := context.WithCancel(ctx)
	var cleaner sync.WaitGroup
	defer cleaner.Wait()
	defer stop()
	cleaner.Go(func() { o.clean(ctx, r.log) })

	err := r.run(ctx)
	if errors.Is(err, fault.ErrClosed) {
		return wrap("relay", err)
	}
	if err != nil {
		r.log.Warn("the outbox relay stopped before it could record all confirms, so those rows are sent again", "error", err)
	}
	return nil
}

// relay sends the rows of one line. One goroutine claims and sends, and another records outcomes,
// so that neither a transaction nor a slow confirm is ever waited for by the other.
type relay struct {
	line
	conn     *core.Conn
	cfg      Config
	log      *slog.Logger
	flight   flight
	refusals refusals
	trouble  atomic.Pointer[error] // the database's, while it lasts

	// These are a restore's.
	pace     *rate.Limiter
	limit    int
	progress func(confirmed int)
	// The recording goroutine owns the rest until it ends.
	confirmed, failed int
	stop              context.CancelCauseFunc
}

func (o *Outbox) newRelay(conn *warren.Conn, spool string) *relay {
	inner := (*core.Conn)(conn)
	return &relay{
		line: line{table: o.table, spool: spool, owner: rand.Int64()}, conn: inner, cfg: o.cfg, log: inner.Log(),
		flight: flight{held: map[int64]struct{}{}, wake: make(chan struct{}, 1)},
		pace:   rate.NewLimiter(rate.Inf, batchRows),
	}
}

// run returns nil when ctx ends or a spool is empty, and by then holds no row.
func (r *relay) run(parent context.Context) error {
	ctx, stop := context.WithCancelCause(parent)
	r.stop = stop
	defer stop(nil)
	defer context.AfterFunc(r.conn.Life(), func() { stop(fault.ErrClosed) })()
	sending, endSending := link.Outlast(ctx, confirmGrace)
	defer endSending()
	recording, endRecording := link.Outlast(sending, recordGrace)
	defer endRecording()

	fed, recorded := make(chan struct{}), make(chan error, 1)
	go func() { recorded <- r.recordAll(recording, fed) }()
	r.feed(ctx, sending)
	close(fed)
	err := <-recorded
	if parent.Err() == nil {
		err = errors.Join(context.Cause(ctx), err)
	}
	return err
}

// feed claims and sends until ctx ends, or a restore has nothing left to take.
func (r *relay) feed(ctx, sending context.Context) {
	waits := link.Backoff()
	for taken := 0; ctx.Err() == nil && (r.limit == 0 || taken < r.limit); {
		if !r.conn.CanPublish() || r.flight.size() >= mostHeld {
			link.Sleep(ctx, pollEvery/5)
			continue
		}
		want := r.pace.Burst()
		if r.limit > 0 {
			want = min(want, r.limit-taken)
		}
		try, cancel := context.WithTimeout(sending, databasePatience)
		batch, more, err := r.claim(try, want)
		cancel()
		switch r.note(ctx, err); {
		case err != nil:
			link.Sleep(ctx, waits.NextBackOff())
			continue
		case len(batch) > 0:
			batch = r.flight.hold(batch)
			taken += len(batch)
			r.send(ctx, sending, batch)
		case r.spool != "" && !more && r.flight.size() == 0:
			return
		default:
			link.Sleep(ctx, pollEvery)
		}
		waits.Reset()
	}
}

// send starts the rows on their way. Each gets exactly one outcome.
func (r *relay) send(ctx, sending context.Context, batch []claimed) {
	if len(batch) == 0 {
		return
	}
	link.Sleep(ctx, r.pace.ReserveN(time.Now(), len(batch)).Delay())
	taken, patience := time.Now(), sendPatience
	for _, row := range batch {
		patience += time.Duration(len(row.body)) * perByte
	}
	sending, cancel := context.WithTimeoutCause(sending, patience, errNoAnswer)
	var left atomic.Int64
	left.Store(int64(len(batch)))
	done := func(o outcome) {
		if r.flight.report(o); left.Add(-1) == 0 {
			cancel()
		}
	}
	for _, row := range batch {
		o := outcome{id: row.id, attempts: row.attempts}
		e, err := row.envelope(r.spool)
		switch {
		case ctx.Err() != nil:
			done(o.with(context.Canceled))
		case err != nil:
			done(o.with(fault.Invalid(err)))
		default:
			r.refusals.send(sending, r.conn, e, taken, func(err error) { done(o.with(err)) })
		}
	}
}

// note logs when the database stops answering, and when it answers again.
func (r *relay) note(ctx context.Context, err error) {
	switch {
	case ctx.Err() != nil:
	case err == nil:
		if r.trouble.Swap(nil) != nil {
			r.log.Info("the outbox's database answers again")
		}
	case r.spool != "": // someone is waiting for a restore, and can run it again
		r.stop(err)
	case r.trouble.Swap(&err) == nil:
		r.log.Warn("the outbox relay cannot use its database, and keeps trying", "error", err)
	}
}

func (r *relay) health() error {
	if err := r.trouble.Load(); err != nil {
		return wrap("relay", *err)
	}
	return nil
}
