package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
)

// Batch says when a batch is complete.
type Batch struct {
	// Size is the most messages in a batch. The default is 100.
	Size int
	// Wait is the longest that a batch waits for more after its first message. The default is 1 s.
	Wait time.Duration
}

// BatchHandler handles several messages at once. Its error is the outcome of every one of them,
// unless it is a [BatchError].
type BatchHandler[T any] func(ctx context.Context, batch []Message[T]) error

// BatchError holds an outcome for each message of a batch, by position. Those that are nil are acked.
type BatchError []error

func (b BatchError) Error() string {
	return fmt.Sprintf("outcomes of %d messages: %v", len(b), errors.Join(b...))
}

// RunBatch is [Run] with a handler that takes batches.
func RunBatch[T any](ctx context.Context, conn *warren.Conn, q topology.QueueSpec, b Batch, h BatchHandler[T], cfg Config) error {
	return NewBatch(conn, q, b, h, cfg).Run(ctx)
}

// NewBatch is [New] with a handler that takes batches.
func NewBatch[T any](conn *warren.Conn, q topology.QueueSpec, b Batch, h BatchHandler[T], cfg Config) *Consumer {
	e := newEngine(conn, q, cfg, Batch{Size: cmp.Or(b.Size, 100), Wait: cmp.Or(b.Wait, time.Second)})
	if h == nil {
		return &Consumer{e}
	}
	e.handle = func(ctx context.Context, ds []*delivery) {
		batch, members := make([]Message[T], 0, len(ds)), make([]*delivery, 0, len(ds))
		var keyed []*wire.Message
		for _, d := range ds {
			if m, ok := open[T](d); ok {
				batch, members = append(batch, m), append(members, d)
			}
			if d.IdempotencyKey != "" {
				keyed = append(keyed, &d.Message)
			}
		}
		if len(batch) == 0 {
			return
		}
		err := e.protect(func() error { return h(compose.Handling(ctx, keyed...), batch) })
		each, split := errors.AsType[BatchError](err)
		if split && each != nil && len(each) != len(members) {
			split, err = false, fmt.Errorf("the handler returned a BatchError of %d outcomes for %d messages: make it as long as the batch",
				len(each), len(members))
		}
		for i, d := range members {
			switch {
			case !split:
				d.err = err
			case each != nil:
				d.err = each[i]
			}
		}
	}
	return &Consumer{e}
}
