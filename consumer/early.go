package consumer

import (
	"errors"
	"maps"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
)

const (
	// slightlyEarly is as much as clocks and rounding explain. A message that is earlier than that goes back to wait.
	slightlyEarly = 50 * time.Millisecond
	// A message that is farEarly is parked, unless its queue can hold it back in mostRounds waits.
	// Anyone can write a due time, and one that is years away must not circle until then.
	farEarly   = time.Hour
	mostRounds = 1000
)

// early returns how long d has yet to wait. One that has died on its way somewhere else no longer waits.
func (e *engine) early(d *delivery, now time.Time) time.Duration {
	if d.Due.IsZero() || d.Dead != nil && d.To != e.target.Dest || route.Own(e.queue.Name) {
		return 0
	}
	return d.Due.Sub(now)
}

// holdBack keeps d from its handler for another wait.
func (e *engine) holdBack(d *delivery, wait time.Duration) {
	e.aside(e.watch(d.feed.sub.ctx, d), d, nil, func(f failure) {
		if wait > farEarly && !f.canHold(wait) {
			f.park()
		} else {
			f.proceed(retry.Decision{Action: retry.Wait, After: wait})
		}
	})
}

func (f failure) canHold(wait time.Duration) bool {
	if !f.queue.Work {
		return false
	}
	longest, err := f.conn.Attached(f.ctx, f.target, wait)
	return err == nil && wait/mostRounds <= longest
}

// park moves the message to where an operator can replay it, with the delay that it has left.
func (f failure) park() {
	parked := wire.CopyTo(route.Parked, f.d.Message)
	parked.Undelayed = true
	parked.Headers = map[string]any{wire.HeaderTo: f.target.Header()}
	maps.Copy(parked.Headers, f.d.Headers)
	err := f.conn.Send(f.ctx, parked, nil).Wait()
	switch {
	case err == nil:
		f.log.Error("a message came far ahead of its due time, and is in "+route.Parked+": check the clocks, and run warren doctor",
			"id", f.d.ShownID(), "due", f.d.Due)
		f.d.finish(ack, core.DeadLettered, nil)
		return
	case errors.Is(err, fault.ErrUnroutable): // so no ladder or chain has held it
		f.log.Warn("a message's due time is garbled, and is ignored", "id", f.d.ShownID(), "due", f.d.Due)
		again, outcome := f.copyFor(retry.Decision{Action: retry.Wait})
		again.Due = time.Time{}
		f.putBack(again, outcome)
		return
	case !f.interrupted(err):
		f.log.Error("cannot park a message that came far ahead of its due time", "id", f.d.ShownID(), "error", err)
	}
	f.goBack(retry.Decision{Action: retry.Wait, After: longestPause})
}
