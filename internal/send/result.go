package send

import (
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/wire"
)

// Result is one message on its way, and then its outcome.
type Result struct {
	sender *Sender
	ctx    context.Context //nolint:containedctx // the message is sent again for as long as it lasts
	env    *wire.Envelope
	lane   *wire.Lane
	weight int64
	then   func(error)
	done   chan struct{}

	// The sender's lock guards the rest.
	sent     wire.Receipt
	confirm  *amqp.DeferredConfirmation
	written  bool // at some time, so the broker may have it
	repeated bool // more than once, so a refusal speaks only for the last copy
	returned bool
	suspect  bool // it was in flight when a message closed the channel
	crashes  int
	ended    bool
	err      error
}

// Done is closed once the outcome is known.
func (r *Result) Done() <-chan struct{} { return r.done }

// Wait returns the outcome: nil for confirmed, else an error that is refused, unroutable or
// unknown. It returns at the latest when the context given to Send ends.
func (r *Result) Wait() error {
	select {
	case <-r.done:
		return r.err
	default:
	}
	select {
	case <-r.done:
	case <-r.ctx.Done():
		r.sender.abandon(r)
		<-r.done
	}
	return r.err
}

// Failed returns a result that has already ended with err.
func Failed(e *wire.Envelope, err error) *Result {
	r := &Result{ctx: context.Background(), env: e, done: make(chan struct{})}
	r.end(err)
	r.deliver()
	return r
}

// end records the outcome, and reports whether it is the first. deliver must follow, outside the lock.
func (r *Result) end(err error) bool {
	if r.ended {
		return false
	}
	if r.ended = true; err != nil {
		r.err = fmt.Errorf("publish to %s: %w", r.env.Target.Dest, err)
	}
	return true
}

func (r *Result) deliver() {
	if r.then != nil {
		r.then(r.err)
	}
	r.env, r.then = nil, nil // whoever keeps the result need not keep the body
	close(r.done)
}
