package consumer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
)

// Message is a delivery with its decoded body. A unit test can build one as a literal; settling
// that one does nothing.
type Message[T any] struct {
	Body T
	// Exchange and Key are those that it was published with, also after delays and retries.
	Exchange, Key string
	// Queue is the queue that delivered it.
	Queue string
	// ID is its message id, or else the id that warren gave it, if any.
	ID string
	// IdempotencyKey is the publisher's, if it gave one.
	IdempotencyKey string
	// Attempt counts from 1. A delivery that a crash or a shutdown interrupted is not an attempt.
	Attempt int
	// Redelivered means that the broker has handed out this very copy before.
	Redelivered bool
	// Due is when its delay, or the wait before this attempt, ended. It is zero if there was none.
	Due time.Time
	// Dead says why it was dead-lettered from another queue, and is nil if it was not.
	Dead *Death
	warren.Properties

	d *delivery
}

// Death says why a message left a queue unhandled.
type Death struct {
	// Queue is the queue that it left.
	Queue string
	// Reason is warren's failed, undecodable or rejected, or the broker's rejected, expired, maxlen or delivery_limit.
	Reason string
	// Error is the handler's last error, cut to 2,000 bytes. The broker's reasons have none.
	Error string
	// Count is the number of attempts, or for the broker's reasons how often this has happened.
	Count int
	Time  time.Time
	// Exchange and Key are those that brought it to Queue.
	Exchange, Key string
}

var (
	// ErrDuplicate, returned by a handler, acks the message and counts it as a duplicate.
	ErrDuplicate = errors.New("duplicate message")
	// ErrSettled means that a message cannot be settled: it already is, or the broker has taken it back.
	ErrSettled = errors.New("the message is already settled, or was handed back to the broker")
)

// Ack settles the message as handled. Like the other settling methods it can be called from any
// goroutine, also after the handler has returned, and overrides the handler's result.
func (m Message[T]) Ack() error { return m.d.settleByHand(func() { m.d.succeed(core.Acked) }) }

// AckThrough acks the message and every earlier one that is still unsettled.
// It needs a concurrency of 1, since otherwise an earlier handler may still be running.
func (m Message[T]) AckThrough() error {
	if m.d == nil {
		return nil
	}
	if m.d.e.ready.concurrency() != 1 {
		return errors.New("a cumulative ack needs a Concurrency of 1: ack each message instead")
	}
	for _, earlier := range m.d.feed.sub.shownBefore(m.d.tag) {
		_ = earlier.settleByHand(func() { earlier.succeed(core.Acked) }) // fails for those that are settled
	}
	return m.Ack()
}

// Requeue hands the message back at once. Before RabbitMQ 4.3, a quorum queue counts that toward
// its delivery limit.
func (m Message[T]) Requeue() error { return m.d.settleByHand(func() { m.d.handBack() }) }

// Reject gives the message up: a work queue dead-letters it, and a plain queue sends it to its
// dead-letter exchange or, without one, drops it.
func (m Message[T]) Reject() error { return m.d.settleByHand(func() { m.d.e.reject(m.d) }) }

// Fingerprint returns the digest of the idempotency key and its scope, for a handler that keeps its
// own record of what it has done. It reports false for a message that has no key.
func (m Message[T]) Fingerprint() (idempotency.Key, bool) {
	if m.d != nil {
		return m.d.key, m.d.keyed
	}
	key := cmp.Or(m.IdempotencyKey, m.ID)
	return idempotency.KeyOf("", m.Queue, m.Exchange, m.Key, m.Type, key), key != ""
}

// view returns d as a handler sees it, sharing nothing that a retry would send again.
func view[T any](d *delivery) (m Message[T], err error) {
	m = Message[T]{
		Exchange: d.Exchange, Key: d.Key, Queue: d.feed.sub.queue, ID: d.ShownID(), IdempotencyKey: d.IdempotencyKey,
		Attempt: d.attempt(), Redelivered: d.redelivered, Due: d.Due, Properties: warren.Properties(d.Properties),
	}
	m.Headers = cloneTable(d.Headers)
	if d.Dead != nil {
		m.Dead = new(Death(*d.Dead))
	}
	var body T
	err = d.e.protect(func() error { return compose.Decode(d.e.cfg.Codec, d.Body, &body) })
	m.Body = body
	return m, err
}

func cloneTable(table map[string]any) map[string]any {
	table = maps.Clone(table)
	for name, value := range table {
		table[name] = cloneValue(value)
	}
	return table
}

func cloneValue(value any) any {
	switch v := value.(type) {
	case amqp.Table:
		return amqp.Table(cloneTable(v))
	case []byte:
		return slices.Clone(v)
	case []any:
		v = slices.Clone(v)
		for i := range v {
			v[i] = cloneValue(v[i])
		}
		return v
	}
	return value
}

// open readies d for its handler, or fails it for good if its body cannot be decoded.
func open[T any](d *delivery) (Message[T], bool) {
	m, err := view[T](d)
	if err != nil {
		d.err, d.reason = retry.Permanent(fmt.Errorf("decode the body as %T: %w", m.Body, err)), wire.ReasonUndecodable
		return m, false
	}
	m.d = d
	d.shown.Store(true)
	if d.e.cfg.Ack == AutoAck {
		_ = m.Ack() // fails only if the broker has taken it back, and then it comes again
	}
	return m, true
}
