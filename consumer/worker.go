package consumer

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/retry"
)

// work is one worker's life.
func (e *engine) work() {
	batch := make([]*delivery, 0, min(e.batch.Size, 1024))
	for {
		if batch = e.ready.take(batch[:0], e.batch, e.enough); batch == nil {
			return
		}
		began, size := time.Now(), len(batch)
		if batch = slices.DeleteFunc(batch, func(d *delivery) bool { return !e.admit(d, began) }); len(batch) > 0 {
			e.attempt(batch)
			clear(batch)
		}
		e.tuner.worked(began, size)
	}
}

// enough reports whether waiting for a fuller batch is of no use, because no more is coming.
func (e *engine) enough(first *delivery) bool {
	return first.Returns >= repeatedReturns || e.cfg.Limit > 0 && e.taken.Load() >= int64(e.cfg.Limit)
}

// admit reports whether d's handler is to run now, and otherwise finishes d.
func (e *engine) admit(d *delivery, now time.Time) bool {
	early := e.early(d, now)
	if early > slightlyEarly {
		e.holdBack(d, early)
		return false
	}
	if e.blocksQueue(d) {
		e.log.Warn("a message keeps coming back unsettled, and moves to the end of its queue", "id", d.ShownID(), "returns", d.Returns)
		e.postpone(d, 0)
		return false
	}
	if early > 0 {
		link.Sleep(d.feed.ctx, early)
	}
	if e.limiter.Limit() != rate.Inf {
		e.awaitRate(d.feed.ctx)
	}
	if d.feed.ctx.Err() != nil || e.taking.Err() != nil || !d.claim.held() {
		d.handBack()
		return false
	}
	return d.Schedule == "" || e.holdsRemains(d) || e.beginBooking(d)
}

// blocksQueue reports whether d has used up a work queue's delivery limit on a queue that has none.
// If d kills its consumers, it would stay at the head there and nothing behind it would be handled.
func (e *engine) blocksQueue(d *delivery) bool {
	return d.Returns > 0 && int64(d.Returns)%(spec.WorkDeliveryLimit+1) == 0 &&
		!e.queue.Work && e.queue.Arguments()[spec.ArgDeliveryLimit] == spec.NoDeliveryLimit
}

// awaitRate waits in short turns, so that a change of rate takes effect soon.
func (e *engine) awaitRate(ctx context.Context) {
	for e.taking.Err() == nil {
		turn := e.limiter.Reserve()
		if turn.Delay() <= 100*time.Millisecond {
			link.Sleep(ctx, turn.Delay())
			return
		}
		if turn.Cancel(); !link.Sleep(ctx, 50*time.Millisecond) {
			return
		}
	}
}

// watch tells the hooks that d's turn has come, and returns its handler's context.
func (e *engine) watch(ctx context.Context, d *delivery) context.Context {
	if hook := e.conn.Hooks().Handle; hook != nil && d.observe == nil {
		ctx, d.observe = hook(ctx, d.feed.sub.queue, &d.Message, d.attempt())
	}
	return ctx
}

func (e *engine) attempt(batch []*delivery) {
	base := batch[len(batch)-1].feed.sub.ctx
	ctx, runnable := base, batch
	for _, d := range batch {
		d.counted = true
		if watched := e.watch(base, d); len(batch) == 1 {
			ctx = watched
		}
		if d.err != nil { // its key function failed
			runnable = slices.DeleteFunc(slices.Clone(batch), func(d *delivery) bool { return d.err != nil })
		}
	}
	if e.cfg.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.cfg.Timeout)
		defer cancel()
	}
	returned := false
	defer func() {
		if !returned { // this goroutine is ending, so another takes its place
			for _, d := range batch {
				if d.err == nil {
					d.err = errGoexit
				}
			}
			e.jobs.start(e.work)
		}
		handled := e.handled.Add(int64(len(batch)))
		for _, d := range batch {
			e.conclude(ctx, d)
		}
		if e.cfg.Limit > 0 && handled >= int64(e.cfg.Limit) {
			e.stop()
		}
	}()
	if len(runnable) > 0 {
		e.handle(ctx, runnable)
	}
	returned = true
}

var errGoexit = errors.New("the handler called runtime.Goexit")

// conclude acts on the handler's result.
func (e *engine) conclude(ctx context.Context, d *delivery) {
	switch {
	case d.err == nil && e.cfg.Ack == Manual:
		d.feed.sub.leaveToUser(d)
	case !d.decide():
		if d.err != nil {
			e.log.Warn("a handler failed after its message was settled", "id", d.ShownID(), "error", d.err)
		}
	case d.err == nil:
		d.succeed(core.Acked)
	case errors.Is(d.err, ErrDuplicate):
		d.succeed(core.Duplicate)
	default:
		e.fail(ctx, d, e.policy.Decide(d.attempt(), d.err))
	}
}

// postpone has d come back after wait, without using an attempt.
func (e *engine) postpone(d *delivery, wait time.Duration) {
	e.fail(e.watch(d.feed.sub.ctx, d), d, retry.Decision{Action: retry.Wait, After: wait})
}
