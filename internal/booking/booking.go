// Package booking decides which version of a scheduled message runs.
//
// A broker cannot take a message back, so each schedule key has one record in
// a shared store and each message carries a version. The sender calls [Reserve],
// publishes, and then calls [Commit] or [Void]. The consumer calls [Begin]
// before the handler and [Undo] if it fails. Each of these, and [Cancel], is one
// atomic step on the record.
package booking

import (
	"context"
	"errors"
	"time"

	"github.com/warren/warren/idempotency"
)

var (
	// ErrNoRecord means that the store knows nothing of a version, so nobody can
	// tell whether it was cancelled.
	ErrNoRecord = errors.New("the store has no record of this scheduled message: " +
		"give the scheduler and the consumer the same store, and one that keeps its data")
	// ErrTooLate means that a move found no waiting booking.
	ErrTooLate = errors.New("too late to move: the booking has begun, was cancelled or does not exist")
)

// Kind says what a reserved version is for.
type Kind uint8

const (
	// New is a booking that replaces whatever its key had before.
	New Kind = iota
	// Move takes the place of a booking only while that still waits.
	Move
)

// Key returns the key of the record for a schedule key in a vhost.
func Key(vhost, name string) idempotency.Key {
	return idempotency.KeyOf("schedule", vhost, name)
}

// Reserve returns a version higher than any before it, for a message that is
// about to be published. The earlier booking stands until the version is
// committed or arrives. A move that cannot succeed gets [ErrTooLate].
func Reserve(ctx context.Context, recs idempotency.Records, key idempotency.Key, kind Kind, due time.Time) (int64, error) {
	return update(ctx, recs, key, func(r *record) (int64, error) {
		if !r.admits(kind) {
			return 0, ErrTooLate
		}
		// The clock keeps versions rising when an earlier record has expired.
		r.Highest = max(r.Highest+1, time.Now().UnixMicro())
		r.Open = append(r.Open, reservation{r.Highest, kind})
		r.keepPast(due)
		return r.Highest, nil
	})
}

// Commit makes a version the booking, once its publish is confirmed. If it is a
// move and the booking no longer waits, the version is void and the error is
// [ErrTooLate]. A version that a later one has already overtaken counts as
// committed just before that, and so does a new booking that a cancel has
// overtaken. Commit can be repeated after an error.
func Commit(ctx context.Context, recs idempotency.Records, key idempotency.Key, kind Kind, version int64) error {
	took, err := update(ctx, recs, key, func(r *record) (bool, error) {
		if version > r.Highest {
			return false, ErrNoRecord
		}
		r.settle(version)
		return kind == New || r.moved(version), nil
	})
	if err == nil && !took {
		return ErrTooLate
	}
	return err
}

// Void withdraws a version whose publish failed or has an unknown outcome, so
// that the earlier booking stands. If the message has reached a consumer after
// all and is the booking now, Void changes nothing and reports that it arrived.
func Void(ctx context.Context, recs idempotency.Records, key idempotency.Key, version int64) (arrived bool, err error) {
	return update(ctx, recs, key, func(r *record) (bool, error) {
		r.take(version)
		return r.is(version), nil
	})
}

// Cancel reports true if the key's latest booking will never run, nor any
// version reserved so far; repeating it is true again. It reports false, and
// changes nothing, if the booking has begun or there is none.
func Cancel(ctx context.Context, recs idempotency.Records, key idempotency.Key) (bool, error) {
	return update(ctx, recs, key, func(r *record) (bool, error) {
		if r.waiting() || r.hasOpen(New) {
			r.Cancelled, r.Open = true, nil
		}
		return r.Cancelled, nil
	})
}

// Begin reports whether a message's handler may run, and if so makes a cancel
// or a move too late. A version that is only reserved is committed first, since
// its arrival proves the publish. One version may begin many times, and each
// time extends the record's life. The error is [ErrNoRecord] if the store has
// no record, or only one from before the version was reserved.
func Begin(ctx context.Context, recs idempotency.Records, key idempotency.Key, version int64) (run bool, err error) {
	return update(ctx, recs, key, func(r *record) (bool, error) {
		if r.Highest == 0 || version > r.Highest {
			return false, ErrNoRecord
		}
		r.settle(version)
		if !r.is(version) || r.Cancelled {
			return false, nil
		}
		r.Begun++
		return true, nil
	})
}

// Undo takes back one Begin whose attempt failed. Once every Begin is taken
// back, a cancel or a move is in time again.
//
// Call it at most once for each Begin, even if it fails: a second call could
// take back another queue's run, while a lost one only makes Cancel say false.
func Undo(ctx context.Context, recs idempotency.Records, key idempotency.Key, version int64) error {
	_, err := update(ctx, recs, key, func(r *record) (struct{}, error) {
		if r.is(version) && r.Begun > 0 {
			r.Begun--
		}
		return struct{}{}, nil
	})
	return err
}
