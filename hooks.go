package warren

import (
	"context"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/wire"
)

// Hooks observe a connection, for telemetry; package warrenotel has a ready set. Any may be nil.
// They run on warren's goroutines, concurrently, and must not block.
type Hooks struct {
	// Publish is called before each message is sent, retries and dead letters included.
	// The function that it returns, if any, gets the outcome.
	Publish func(ctx context.Context, m Publishing) (done func(error))
	// Handle is called when a delivery's turn has come, and returns the handler's context.
	// The function that it returns, if any, gets the outcome and the handler's error.
	Handle func(ctx context.Context, m Delivery) (_ context.Context, done func(Outcome, error))
	// Connection is called when one of the two links connects, is lost, or is blocked.
	Connection func(ConnectionEvent)
}

// Publishing describes a message that is about to be sent.
type Publishing struct {
	// Exchange or Queue is the destination.
	Exchange, Queue string
	Key, ID         string
	Size            int
	// Due is zero unless the message is delayed.
	Due time.Time
	// Copy is true for a retry, a dead letter or a replay.
	Copy bool
	// Stored is true when the message is only being added to an outbox. The hooks of the relay's
	// connection see it again when it is sent, with the headers that were added here.
	Stored bool
	// Headers is never nil, and the hook may add strings to it.
	Headers map[string]any
}

// Delivery describes a message that a consumer has received.
type Delivery struct {
	Queue, Exchange, Key, ID string
	Size, Attempt            int
	// Due is when the delay or the retry's wait ended, and zero if there was none.
	Due time.Time
	// Headers must not be changed.
	Headers map[string]any
}

// Outcome is what a consumer did with a delivery.
type Outcome string

// The outcomes.
const (
	Acked        Outcome = core.Acked
	Retried      Outcome = core.Retried
	Postponed    Outcome = core.Postponed    // it comes back without having used an attempt
	DeadLettered Outcome = core.DeadLettered // or parked, or dropped where the consumer was told to
	Duplicate    Outcome = core.Duplicate    // acked unhandled, since its key was completed
	Cancelled    Outcome = core.Cancelled    // acked unhandled, since its booking was cancelled or moved
	HandedBack   Outcome = core.HandedBack   // the broker will deliver it again
)

// ConnectionEvent is a change in one of a connection's two links.
type ConnectionEvent struct {
	// Link is "publishing" or "consuming".
	Link string
	// State is "connected", "disconnected", "dial failed", "blocked" or "unblocked".
	State string
	// Broker is the URL, without its login.
	Broker string
	Err    error
}

func (h Hooks) inner() core.Hooks {
	var inner core.Hooks
	if h.Publish != nil {
		inner.Publish = func(ctx context.Context, e *wire.Envelope) func(error) {
			return h.Publish(ctx, Publishing(e.Describe()))
		}
	}
	if h.Handle != nil {
		inner.Handle = func(ctx context.Context, queue string, m *wire.Message, attempt int) (context.Context, func(string, error)) {
			ctx, done := h.Handle(ctx, Delivery{
				Queue: queue, Exchange: m.Exchange, Key: m.Key, ID: m.ShownID(), Size: len(m.Body), Attempt: attempt, Due: m.Due, Headers: m.Headers,
			})
			if done == nil {
				return ctx, nil
			}
			return ctx, func(outcome string, err error) { done(Outcome(outcome), err) }
		}
	}
	if h.Connection != nil {
		inner.Link = func(role string, event link.Event, broker string, err error) {
			h.Connection(ConnectionEvent{Link: role, State: string(event), Broker: broker, Err: err})
		}
	}
	return inner
}
