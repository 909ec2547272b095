// Package publisher sends typed messages, now or for later.
//
// Messages are persistent, mandatory and confirmed by default. Each ends with nil, or with an
// error that is [warren.ErrRefused], [warren.ErrUnroutable] or [warren.ErrUnknown]. After a lost
// connection an unconfirmed message is sent again, under the same id, while its context lasts.
package publisher

import (
	"context"
	"fmt"
	"slices"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
)

// Publisher sends bodies of type T to one exchange or queue. It is safe for concurrent use, costs
// nothing to make, and needs no closing.
type Publisher[T any] struct {
	conn     *core.Conn
	target   wire.Target
	defaults []Option
}

// New returns a publisher to an exchange, or straight to a queue, for which the key of each call
// is ignored. The defaults apply to every message, before its own options.
//
// If the destination states no delay mechanism, the first delayed message asks the broker for it.
func New[T any](conn *warren.Conn, to topology.Destination, defaults ...Option) *Publisher[T] {
	return &Publisher[T]{conn: (*core.Conn)(conn), target: box.Open(to).Target(), defaults: slices.Clone(defaults)}
}

// Publish sends one message and waits for its confirm. Calls from many goroutines share round trips.
func (p *Publisher[T]) Publish(ctx context.Context, key string, body T, opts ...Option) error {
	return p.PublishAsync(ctx, key, body, opts...).Wait()
}

// PublishAsync sends one message without waiting for its confirm. It blocks only while
// [warren.Config.MaxInFlight] messages are unconfirmed. Messages go out in the order of the calls.
// ctx must outlast the confirm: when it ends, warren stops trying.
func (p *Publisher[T]) PublishAsync(ctx context.Context, key string, body T, opts ...Option) *Confirmation {
	draft := compose.Borrow()
	e, err := compose.Fill(ctx, draft, p.target, key, body, p.defaults, opts)
	if err != nil {
		return (*Confirmation)(send.Failed(e, err))
	}
	return (*Confirmation)(p.conn.Send(ctx, e, draft.Release))
}

// Confirmation is the coming outcome of one message.
type Confirmation send.Result

// Wait returns what [Publisher.Publish] would have, at the latest when the message's context ends.
func (c *Confirmation) Wait() error { return (*send.Result)(c).Wait() }

// Done is closed once Wait no longer blocks.
func (c *Confirmation) Done() <-chan struct{} { return (*send.Result)(c).Done() }

// Message is one entry of a batch.
type Message[T any] struct {
	Key     string
	Body    T
	Options []Option
}

// PublishBatch sends the messages in order and waits for them all. It is not atomic: unless all
// are confirmed, the error is a [BatchError].
func (p *Publisher[T]) PublishBatch(ctx context.Context, messages []Message[T]) error {
	pending := make([]*Confirmation, len(messages))
	for i, m := range messages {
		pending[i] = p.PublishAsync(ctx, m.Key, m.Body, m.Options...)
	}
	var results BatchError
	for i, c := range pending {
		if err := c.Wait(); err != nil {
			if results == nil {
				results = make(BatchError, len(messages))
			}
			results[i] = err
		}
	}
	if results == nil {
		return nil
	}
	return results
}

// BatchError holds a result for each message of a batch, nil for those that were confirmed.
type BatchError []error

func (b BatchError) Error() string {
	failed := b.Unwrap()
	if len(failed) == 0 {
		return "no message failed"
	}
	return fmt.Sprintf("%d of %d messages failed, the first with: %v", len(failed), len(b), failed[0])
}

// Unwrap returns the failures, so that [errors.Is] finds their kinds.
func (b BatchError) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(b), func(err error) bool { return err == nil })
}
