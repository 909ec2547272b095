// Package drain walks the messages that a queue holds when the walk starts. The caller takes some,
// which are then removed, and leaves the others, which stay as they were and in their order.
//
// AMQP has no way to browse. So a walk fetches the queue in rounds, each on a channel of its own,
// holds what is left unacknowledged, and at the end closes those channels oldest first. Where that
// would use up a delivery limit, it puts copies back instead; see renew.go.
package drain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/wire"
)

// Message is a delivery as the broker sent it. Do not change or acknowledge it.
type Message struct {
	amqp.Delivery

	taken   bool
	spilled span
}

// Take has the message removed from its queue once the handler returns, with or without an error.
// Call it only when the message's copy is confirmed or committed. Different messages may be taken
// from different goroutines.
func (m *Message) Take() { m.taken = true }

// Read parses the message, and leaves the delivery as it is.
func (m *Message) Read() wire.Message {
	d := m.Delivery
	d.Headers = maps.Clone(d.Headers)
	return wire.Read(&d)
}

// Handler gets up to 1,024 messages or about 16 MiB at a time, in the queue's order. An error ends
// the walk. A message that was taken just before a lost connection may be handed over once more.
type Handler func(ctx context.Context, batch []*Message) error

// Options adjust a walk. The zero value hands over every message as fast as it can.
type Options struct {
	// Select picks the messages to hand over; the others are left.
	Select func(*Message) bool
	// Limit ends the walk after this many messages were handed over.
	Limit int
	// Rate is the most messages to hand over in a second.
	Rate float64
	// Progress is called at the start and after each batch.
	Progress func(Tally)
	// Hold is how long messages stay unacknowledged before the walk gives them back and skips
	// forward again, which keeps clear of the broker's consumer timeout. The default is 4 minutes.
	Hold time.Duration
}

// Tally counts a walk's messages.
type Tally struct {
	Total  int // ready at the start
	Seen   int // of those, walked past so far
	Handed int
	Taken  int
}

// Walk hands the queue's messages to handle. It outlasts lost connections, and returns with
// nothing held. Messages that other consumers hold or get meanwhile are not seen.
func Walk(ctx context.Context, conn *core.Conn, queue string, opts Options, handle Handler) (Tally, error) {
	if opts.Limit < 0 || !(opts.Rate >= 0) {
		return Tally{}, fmt.Errorf("the limit is %d and the rate %v: neither may be negative", opts.Limit, opts.Rate)
	}
	opts.Hold = cmp.Or(opts.Hold, 4*time.Minute)
	w := &walk{conn: conn, queue: queue, opts: opts, handle: handle, left: prints{}, doubtful: prints{}}
	defer w.spill.close()
	if err := w.run(ctx); err != nil {
		return w.Tally, fmt.Errorf("queue %q: %w", queue, err)
	}
	return w.Tally, nil
}
