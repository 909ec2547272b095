package consumer

import (
	"sync/atomic"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/wire"
)

// verdict is what the broker is told about a delivery.
type verdict uint8

const (
	undecided verdict = iota
	ack
	requeue
	reject
)

// delivery is one message from its arrival until the broker has been told its verdict. It passes
// from the feed to the guard, the ready queue, a worker, the settler and at last the subscription.
type delivery struct {
	wire.Message
	e           *engine
	feed        *feed
	tag         uint64
	redelivered bool

	key   idempotency.Key
	keyed bool
	claim *claim // while it holds its key

	counted bool  // toward the limit
	booked  bool  // its booking has begun
	err     error // the handler's
	reason  string
	observe func(outcome string, err error)

	shown   atomic.Bool // to the handler
	decided atomic.Bool // whoever sets this first must finish it

	// Set by finish.
	verdict  verdict
	outcome  string
	complete bool // its key, rather than release it

	// The ledger's lock guards these.
	left, settled, told bool
	blocksSince         int64
}

// attempt counts from 1. Failures on another queue, or a header that claims some, do not count here.
func (d *delivery) attempt() int {
	if d.RetryQueue != d.e.queue.Name {
		return 1
	}
	return d.Retries + 1
}

func (d *delivery) decide() bool { return d.decided.CompareAndSwap(false, true) }

func (d *delivery) settleByHand(settle func()) error {
	if d == nil {
		return nil
	}
	if !d.decide() {
		return ErrSettled
	}
	settle()
	if d.feed.sub.ctx.Err() != nil {
		return ErrSettled
	}
	return nil
}

func (d *delivery) succeed(outcome string) {
	d.complete = true
	d.finish(ack, outcome, nil)
}

func (d *delivery) handBack() { d.finish(requeue, core.HandedBack, nil) }

// finish hands d to the settler. Each delivery is finished once.
func (d *delivery) finish(v verdict, outcome string, err error) {
	d.verdict, d.outcome = v, outcome
	if d.observe != nil {
		d.observe(outcome, err)
	}
	if !d.counted {
		d.e.taken.Add(-1)
	}
	d.e.settler.add(d)
}
