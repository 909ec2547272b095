package consumer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
)

// A message that fails on a plain queue is held this long, doubling with each failure.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = time.Second
)

// failure takes one delivery that was not handled to its next place. The original is acked only
// once its copy is confirmed, so the worst that a crash does is to leave both.
type failure struct {
	*engine
	d *delivery
	// ctx ends if the broker takes the original back, and then no copy is needed.
	ctx context.Context //nolint:containedctx // a failure is one short task
	err error
}

// aside runs a failure beside the workers, which go on with other messages. values is the
// handler's context, whose trace the copy continues.
func (e *engine) aside(values context.Context, d *delivery, err error, step func(failure)) {
	e.jobs.start(func() {
		ctx, cancel := context.WithCancel(context.WithoutCancel(values))
		defer cancel()
		defer context.AfterFunc(d.feed.sub.ctx, cancel)()
		e.undoBooking(d)
		if d.feed.sub.ctx.Err() != nil {
			d.finish(requeue, core.HandedBack, err)
			return
		}
		step(failure{e, d, ctx, err})
	})
}

func (e *engine) fail(ctx context.Context, d *delivery, next retry.Decision) {
	e.aside(ctx, d, d.err, func(f failure) { f.proceed(next) })
}

func (f failure) proceed(next retry.Decision) {
	switch {
	case next.Action == retry.GiveUp && canGiveUp(f.queue, f.cfg.GiveUp):
		f.giveUp(cmp.Or(f.d.reason, wire.ReasonFailed))
	case f.queue.Work:
		f.retry(next)
	default:
		f.goBack(next)
	}
}

// reject gives d up because its handler asked for that.
func (e *engine) reject(d *delivery) {
	e.aside(d.feed.sub.ctx, d, nil, func(f failure) {
		if e.queue.Work && e.cfg.GiveUp == ToDeadQueue {
			f.giveUp(wire.ReasonRejected)
		} else {
			d.finish(reject, core.DeadLettered, nil)
		}
	})
}

// copyFor returns d's next life in its own queue, and the outcome that this amounts to.
func (f failure) copyFor(next retry.Decision) (*wire.Envelope, string) {
	again := wire.CopyTo(f.queue.Name, f.d.Message)
	again.Target = f.target
	again.Retries, again.RetryQueue = f.d.attempt()-1, f.queue.Name
	if next.Action == retry.Wait {
		return again, core.Postponed
	}
	again.Retries++
	return again, core.Retried
}

func (f failure) retry(next retry.Decision) {
	again, outcome := f.copyFor(next)
	again.Delay, again.Due = next.After, time.Now().Add(next.After)
	if next.Action == retry.Wait && f.d.Due.After(time.Now()) {
		again.Delay, again.Due = 0, f.d.Due // it came early, and its due time stands
	}
	err := f.send(again)
	switch {
	case err == nil:
		f.log.Debug("message "+outcome, "id", f.d.ShownID(), "attempt", f.d.attempt(), "wait", next.After, "error", f.err)
		f.d.finish(ack, outcome, f.err)
	case f.interrupted(err):
		f.d.finish(requeue, core.HandedBack, f.err)
	case next.Action == retry.Wait:
		f.goBack(next)
	default:
		f.err = errors.Join(f.err, err)
		f.keepDead(wire.ReasonFailed)
	}
}

// interrupted reports whether a copy failed because the original is going back to its queue anyway.
func (f failure) interrupted(err error) bool {
	return f.ctx.Err() != nil || errors.Is(err, fault.ErrClosed)
}

// send gives a queue that is electing a leader, and so refuses, a few seconds.
func (f failure) send(e *wire.Envelope) error {
	const tries = 10
	for waits, try := link.Backoff(), 1; ; try++ {
		err := f.conn.Send(f.ctx, new(*e), nil).Wait()
		if err == nil || try == tries || errors.Is(err, fault.ErrInvalid) || !link.Sleep(f.ctx, waits.NextBackOff()) {
			return err
		}
	}
}

func (f failure) giveUp(reason string) {
	switch {
	case f.cfg.GiveUp == Drop:
		f.d.finish(ack, core.DeadLettered, f.err)
	case f.cfg.GiveUp == ToDeadLetterExchange || !f.queue.Work:
		f.d.finish(reject, core.DeadLettered, f.err)
	default:
		f.keepDead(reason)
		return
	}
	f.logDeath()
}

func (f failure) logDeath() {
	var text string
	if f.err != nil {
		text = wire.ErrorText(f.err)
	}
	f.log.Warn("gave up on a message", "id", f.d.ShownID(), "attempts", f.d.attempt(), "error", text)
}

func (f failure) keepDead(reason string) {
	dead := wire.CopyTo(f.queue.Name+route.DeadSuffix, f.d.Message)
	dead.Retries, dead.Due = 0, time.Time{}
	dead.Dead = &wire.Death{Queue: f.queue.Name, Reason: reason, Count: f.d.attempt(), Time: time.Now()}
	if f.err != nil {
		dead.Dead.Error = wire.ErrorText(f.err)
	}
	err := f.send(dead)
	switch {
	case err == nil:
		f.d.finish(ack, core.DeadLettered, f.err)
	case f.interrupted(err):
		f.d.finish(requeue, core.HandedBack, f.err)
		return
	case f.queue.Arguments()[spec.ArgDeadStrategy] == spec.AtLeastOnce:
		f.d.finish(reject, core.DeadLettered, f.err) // the broker holds it until the dead queue takes it
	default:
		f.log.Error("cannot dead-letter a message, so it stays in its queue", "id", f.d.ShownID(), "error", err)
		f.goBack(retry.Decision{Action: retry.Wait, After: longestPause})
		return
	}
	f.logDeath()
}

// goBack returns a message to a queue that cannot hold a wait, after a pause that keeps it from
// spinning. It goes as a copy, since a queue's delivery limit would count a requeue and in the end
// drop it. A message that is meant to expire is requeued instead, which keeps its clock running.
func (f failure) goBack(next retry.Decision) {
	pause := max(next.After, shortestPause)
	switch next.Action {
	case retry.Retry:
		pause = min(pause, shortestPause<<min(f.d.attempt()-1, 4))
	case retry.GiveUp:
		pause = longestPause
	default:
	}
	if f.err != nil {
		f.log.Warn("a message failed, and goes back to its queue", "id", f.d.ShownID(), "attempt", f.d.attempt(), "error", wire.ErrorText(f.err))
	}
	link.Sleep(f.d.feed.ctx, min(pause, longestPause))

	again, outcome := f.copyFor(next)
	expires := f.d.Expiration > 0 || f.queue.Has(spec.ArgTTL)
	if expires && !canGiveUp(f.queue, f.cfg.GiveUp) && !f.queue.Existing && !f.queue.Exact {
		f.d.finish(requeue, outcome, f.err)
		return
	}
	again.Undelayed = true
	if err := f.conn.Send(f.ctx, again, nil).Wait(); err != nil {
		f.d.finish(requeue, core.HandedBack, f.err)
		return
	}
	f.d.finish(ack, outcome, f.err)
}
