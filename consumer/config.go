package consumer

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/retry"
)

// Config adjusts a consumer. The zero value handles one message at a time, in order, safely and fast.
type Config struct {
	// Concurrency is how many handlers run at once. The default is 1.
	Concurrency int
	// Prefetch is exactly how many unacked messages the consumer may hold. By default it follows the
	// handler's speed: up to 2,000 for a fast one, and the concurrency for a slow one, so that other
	// consumers get their share. With manual acks the default is 256.
	Prefetch int
	// Rate is the most messages a second that reach the handler. The default is no limit.
	Rate float64
	// Limit ends Run once this many messages have been handled, and takes no more from the queue.
	Limit int
	// Exclusive keeps other consumers off a classic queue.
	Exclusive bool

	// Retry gives the waits between attempts, and their number. The default is 10 attempts with
	// waits that double from 1 s; over a fixed chain, it is one retry for each of the chain's delays.
	Retry retry.Policy
	// GiveUp is what becomes of a message after its last attempt.
	GiveUp GiveUp
	// Ack says who settles messages.
	Ack AckMode
	// Timeout ends the handler's context after this long. The default is no limit but the broker's.
	Timeout time.Duration
	// ShutdownTimeout is how long running handlers have after Run's context ends. Then their own
	// context ends, and Run waits for them to return. The default is 30 s.
	ShutdownTimeout time.Duration
	// Codec decodes bodies in place of JSON.
	Codec warren.Codec

	// Store remembers handled messages, and holds the bookings of package schedule. While it is down,
	// messages wait. The default is in memory, shared by the queue's consumers on this connection,
	// and keeps the latest 250,000 keys.
	Store idempotency.Store
	// Key picks each message's idempotency key. The default is the publisher's key, or else the id
	// that warren gave the message.
	Key KeySource
	// Remember is how long a handled key stays known. The default is 24 h.
	Remember time.Duration
	// Lease is how long a key stays claimed after its consumer has died. It is renewed while the
	// message is held. The default is 15 s.
	Lease time.Duration
	// AllowDuplicates turns idempotency off.
	AllowDuplicates bool
}

// GiveUp is what becomes of a message that will not be tried again.
type GiveUp uint8

const (
	// ToDeadQueue keeps it in a work queue's dead-letter queue, with the error. A plain queue uses
	// its dead-letter exchange, and without one never gives up.
	ToDeadQueue GiveUp = iota
	// ToDeadLetterExchange rejects it, so that the broker sends it to the queue's dead-letter
	// exchange. The error is only logged. If the queue has none, the message is gone.
	ToDeadLetterExchange
	// Drop discards it.
	Drop
)

// AckMode says who settles messages.
type AckMode uint8

const (
	// ByResult acks when the handler returns nil.
	ByResult AckMode = iota
	// Manual leaves a message unsettled when the handler returns nil, until one of its methods
	// settles it. An error still retries it.
	Manual
	// AutoAck acks before the handler runs, so a failure or a crash loses the message.
	AutoAck
)

const mostPrefetch = math.MaxUint16

func (cfg *Config) validate(q *spec.Queue, b Batch) error {
	var errs []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	refuse(q.Name == "", "the queue has no name: describe it with topology.Queue or topology.WorkQueue")
	refuse(len(q.Name) > math.MaxUint8, "the queue's name has %d bytes: AMQP allows 255", len(q.Name))
	for name, n := range map[string]int{"Concurrency": cfg.Concurrency, "Prefetch": cfg.Prefetch, "the batch's Size": b.Size} {
		refuse(n < 0 || n > mostPrefetch, "%s is %d: use 1 to %d, or 0 for the default", name, n, mostPrefetch)
	}
	for name, d := range map[string]time.Duration{
		"Timeout": cfg.Timeout, "ShutdownTimeout": cfg.ShutdownTimeout, "Remember": cfg.Remember, "Lease": cfg.Lease, "the batch's Wait": b.Wait,
	} {
		refuse(d < 0 || d > 0 && d < time.Millisecond, "%s is %s: use at least 1ms, or 0 for the default", name, d)
	}
	refuse(cfg.Limit < 0, "Limit is %d: use 0 for none", cfg.Limit)
	refuse(!(cfg.Rate >= 0), "Rate is %v: use 0 for no limit", cfg.Rate)
	refuse(cfg.Prefetch > 0 && cfg.Prefetch < b.Size, "Prefetch is %d, so no batch of %d can fill: raise it, or leave it unset", cfg.Prefetch, b.Size)
	refuse(cfg.GiveUp > Drop || cfg.Ack > AutoAck, "GiveUp or Ack is not one of this package's constants")
	refuse(cfg.Exclusive && q.Kind() == spec.Quorum, "a quorum queue ignores Exclusive: declare it with SingleActiveConsumer")
	refuse(q.Kind() == spec.Stream, "a stream cannot retry or dead-letter: read it with a stream client")
	refuse(cfg.GiveUp == ToDeadLetterExchange && !q.Existing && !hasDeadLetterExchange(q),
		"GiveUp is ToDeadLetterExchange, but the queue has none: give it one, or use Drop")
	if !q.Work {
		var unset retry.Policy
		hasWaits := cfg.Retry.Attempts(1) != unset.Attempts(1)
		refuse(hasWaits, "it is not a work queue, so the broker cannot hold waits between attempts: "+
			"describe it with topology.WorkQueue (`work: true` in a file)")
		refuse(cfg.Retry != unset && !hasWaits && !canGiveUp(q, cfg.GiveUp), "it has nowhere to put a message after its last "+
			"attempt: describe it with topology.WorkQueue (`work: true` in a file), or give it a dead-letter exchange")
	}
	return errors.Join(append(errs, q.Delay.Validate())...)
}

func hasDeadLetterExchange(q *spec.Queue) bool {
	_, ok := q.Arguments()[spec.ArgDeadExchange]
	return ok
}

func canGiveUp(q *spec.Queue, how GiveUp) bool {
	return q.Work || how != ToDeadQueue || hasDeadLetterExchange(q)
}

// policy returns the policy in force on q.
func (cfg *Config) policy(q *spec.Queue) retry.Policy {
	switch {
	case !canGiveUp(q, cfg.GiveUp):
		return cfg.Retry.Attempts(math.MaxInt)
	case q.Work && q.Delay.Kind == route.Fixed && cfg.Retry == retry.Policy{}:
		return retry.Waits(q.Delay.Delays...)
	}
	return cfg.Retry
}
