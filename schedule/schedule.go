// Package schedule books delayed messages under names, so that any process can move or cancel them.
//
// A broker cannot take a message out of a queue. So each name has one record in a shared store,
// and the consumer checks it when a message falls due: one that was cancelled or moved is acked
// unhandled. Give the consumer the same store as consumer.Config.Store; a consumer without it
// dead-letters a booked message rather than run it.
//
// A name is any text, and is shared by the whole vhost: "timeout/"+order.ID, not order.ID alone.
package schedule

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/booking"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// ErrTooLate means that a move found no booking that still waits: its handler has begun, it was
// cancelled, or there never was one.
var ErrTooLate = booking.ErrTooLate

// recordGrace is how long the outcome of a publish may take to record once the caller's context has ended.
const recordGrace = time.Second

// Scheduler books bodies of type T for one exchange or queue. It is safe for concurrent use, costs
// nothing to make, and needs no closing.
type Scheduler[T any] struct {
	conn     *warren.Conn
	target   wire.Target
	store    idempotency.Records
	defaults []publisher.Option
}

// New returns a scheduler that keeps its bookings in store, which must outlast the longest delay.
// The destination and the defaults are as for [publisher.New].
func New[T any](conn *warren.Conn, to topology.Destination, store idempotency.Records, defaults ...publisher.Option) *Scheduler[T] {
	return &Scheduler[T]{conn: conn, target: box.Open(to).Target(), store: store, defaults: slices.Clone(defaults)}
}

// Book publishes a message with the routing key key, and makes it the one booking under name, in
// place of any before it. Give the time with [publisher.After] or [publisher.At].
//
// After an error the earlier booking stands and this message never runs, unless the error is
// [warren.ErrUnknown]; then book it again, which is always safe.
func (s *Scheduler[T]) Book(ctx context.Context, name, key string, body T, opts ...publisher.Option) error {
	return named("book", name, s.send(ctx, booking.New, name, key, body, opts))
}

// Move is [Scheduler.Book] for a booking that still waits, to an earlier or a later time. Otherwise
// it changes nothing and returns [ErrTooLate]. The store keeps no bodies, so pass the body again.
func (s *Scheduler[T]) Move(ctx context.Context, name, key string, body T, opts ...publisher.Option) error {
	return named("move", name, s.send(ctx, booking.Move, name, key, body, opts))
}

// Cancel is the function [Cancel] with the scheduler's connection and store.
func (s *Scheduler[T]) Cancel(ctx context.Context, name string) (inTime bool, err error) {
	return Cancel(ctx, s.conn, s.store, name)
}

// Cancel reports true if the booking under name will never run, also when it was cancelled before.
// It reports false, and changes nothing, if a handler is running it or has succeeded, or if there
// is none. A booking that waits for a retry can still be cancelled.
//
// It talks only to the store, so it works while the broker is down; conn names the vhost.
func Cancel(ctx context.Context, conn *warren.Conn, store idempotency.Records, name string) (inTime bool, err error) {
	if err = check(store, name); err == nil {
		inTime, err = booking.Cancel(ctx, store, booking.Key(conn.Vhost(), name))
	}
	return inTime, named("cancel", name, err)
}

func (s *Scheduler[T]) send(ctx context.Context, kind booking.Kind, name, key string, body T, opts []publisher.Option) error {
	if err := check(s.store, name); err != nil {
		return fault.Invalid(err)
	}
	e, err := compose.Envelope(ctx, s.target, key, body, s.defaults, opts)
	if err != nil {
		return err
	}
	record := booking.Key(s.conn.Vhost(), name)
	version, err := booking.Reserve(ctx, s.store, record, kind, e.Due)
	if errors.Is(err, ErrTooLate) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w before it was sent: %w", fault.ErrRefused, err)
	}
	e.Schedule, e.Version = name, version
	sendErr := (*core.Conn)(s.conn).Send(ctx, e, nil).Wait()

	ctx, stop := link.Outlast(ctx, recordGrace)
	defer stop()
	if sendErr == nil {
		if err = booking.Commit(ctx, s.store, record, kind, version); err != nil && !errors.Is(err, ErrTooLate) {
			return fmt.Errorf("%w: the message is published but not recorded, so it or the earlier booking may run: %w", fault.ErrUnknown, err)
		}
		return err
	}
	arrived, err := booking.Void(ctx, s.store, record, version)
	switch {
	case err != nil:
		return errors.Join(sendErr, fmt.Errorf("withdraw the booking: %w", err))
	case arrived:
		return nil
	}
	return sendErr
}

func check(store idempotency.Records, name string) error {
	switch {
	case store == nil:
		return errors.New("there is no store: pass the one that the consumer has as Config.Store")
	case name == "":
		return errors.New(`a booking needs a name, such as "timeout/"+order.ID`)
	}
	return nil
}

func named(verb, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %.100q: %w", verb, name, err)
}
