package consumer

import (
	"context"
	"errors"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/booking"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/retry"
)

var errNoRecords = errors.New("this message was scheduled under a key and may have been cancelled: " +
	"set Config.Store to the scheduler's store, then replay it")

// holdsRemains reports whether the queue keeps d as a dead letter or a parked message. Looking at
// it there is not a run of its booking, and needs no store.
func (e *engine) holdsRemains(d *delivery) bool {
	return e.queue.Name == route.Parked || d.Dead != nil && d.Dead.Queue+route.DeadSuffix == e.queue.Name
}

// beginBooking reports whether a scheduled message is still wanted, and otherwise finishes it.
func (e *engine) beginBooking(d *delivery) bool {
	var wanted bool
	err := errNoRecords
	if records, ok := e.cfg.Store.(idempotency.Records); ok {
		stopped := e.guard.persist(d.feed.ctx, func(ctx context.Context) error {
			if wanted, err = booking.Begin(ctx, records, booking.Key(e.vhost, d.Schedule), d.Version); errors.Is(err, booking.ErrNoRecord) {
				return nil
			}
			return err
		})
		if stopped != nil {
			d.handBack()
			return false
		}
	}
	switch {
	case err != nil:
		d.err = retry.Permanent(err)
		e.fail(e.watch(d.feed.sub.ctx, d), d, retry.Decision{Action: retry.GiveUp})
	case !wanted:
		e.watch(d.feed.sub.ctx, d)
		d.finish(ack, core.Cancelled, nil) // and its key is released, since a later version may share it
	default:
		if d.booked = true; d.claim.held() {
			return true
		}
		e.postpone(d, 0) // the wait for the store outlasted its lease, so a duplicate may have run
	}
	return false
}

// undoBooking lets a booking whose attempt failed be cancelled or moved again.
func (e *engine) undoBooking(d *delivery) {
	records, ok := e.cfg.Store.(idempotency.Records)
	if !ok || !d.booked {
		return
	}
	ctx, cancel := context.WithTimeout(e.working, storeTimeout)
	defer cancel()
	if err := booking.Undo(ctx, records, booking.Key(e.vhost, d.Schedule), d.Version); err != nil {
		e.log.Warn("a failed booking can no longer be cancelled", "schedule", d.Schedule, "error", err)
	}
}
