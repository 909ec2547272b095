package consumer

import (
	"fmt"
	"maps"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
)

// slightlyEarly is as much as clocks and rounding explain. A message that is earlier than that goes back to wait.
const slightlyEarly = 50 * time.Millisecond

// Anyone can write a due time, and one that is years away must not circle until then. A plain queue
// holds a message back for up to plainHold. A work queue does so for workHold, or for mostPasses of its delay.
const (
	plainHold  = time.Hour
	workHold   = 30 * route.Day
	mostPasses = 1000
)

var parked = spec.Piece{Dest: route.Dest{Queue: true, Name: route.Parked}}

// early returns how long d has yet to wait.
func (e *engine) early(d *delivery, now time.Time) time.Duration {
	if d.Due.IsZero() || route.Own(e.queue.Name) {
		return 0
	}
	wait := d.Due.Sub(now)
	if wait > plainHold && !e.queue.Work {
		// Every ladder and chain comes with the parked queue, so without it none has held the message.
		if missing, _ := e.conn.Declarer().Missing(d.feed.ctx, []spec.Piece{parked}); len(missing) > 0 {
			e.log.Warn("a message's due time is garbled, and is ignored", "id", d.ShownID(), "due", d.Due)
			d.Due, wait = time.Time{}, 0
		}
	}
	return wait
}

// holdBack keeps d from its handler for another wait.
func (e *engine) holdBack(d *delivery, wait time.Duration) {
	e.aside(e.watch(d.feed.sub.ctx, d), d, nil, func(f failure) {
		switch {
		case !e.queue.Work && wait > plainHold:
			f.park()
		case e.queue.Work && wait > workHold && f.outlastsDelay(wait):
			f.err = fmt.Errorf("it is not due until %s, which is far beyond this queue's longest delay", d.Due.UTC().Format(time.RFC3339))
			f.keepDead(wire.ReasonFailed)
		default:
			f.proceed(retry.Decision{Action: retry.Wait, After: wait})
		}
	})
}

func (f failure) outlastsDelay(wait time.Duration) bool {
	longest, err := f.conn.Attached(f.ctx, f.target, wait)
	return err == nil && wait/mostPasses > longest
}

// park moves the message to where an operator can replay it once it is due.
func (f failure) park() {
	aside := wire.CopyTo(route.Parked, f.d.Message)
	aside.Undelayed = true
	aside.Headers = map[string]any{wire.HeaderTo: route.Dest{Queue: true, Name: f.d.feed.sub.queue}.Header()}
	maps.Copy(aside.Headers, f.d.Headers)
	switch err := f.conn.Send(f.ctx, aside, nil).Wait(); {
	case err == nil:
		f.log.Error("a message came far ahead of its due time, and is in "+route.Parked+": check the clocks, and run warren doctor",
			"id", f.d.ShownID(), "due", f.d.Due)
		f.d.finish(ack, core.DeadLettered, nil)
	case f.interrupted(err):
		f.d.finish(requeue, core.HandedBack, nil)
	default:
		f.log.Error("cannot park a message that came far ahead of its due time", "id", f.d.ShownID(), "error", err)
		f.goBack(retry.Decision{Action: retry.Wait, After: longestPause})
	}
}
