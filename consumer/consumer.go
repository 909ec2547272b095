// Package consumer handles the messages of a queue, with one outcome for each.
//
// The handler's result decides. nil acks. An error or a panic retries the message after a wait that
// the broker holds, and at last dead-letters it; see package retry for other choices. Duplicates are
// acked unhandled. On a queue that is not a work queue, a failed message pauses for up to a second
// and goes back.
package consumer

import (
	"context"
	"fmt"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/topology"
)

// Handler handles one message. Its context outlives a shutdown by [Config.ShutdownTimeout], and
// ends early if the broker has taken the message back, as after a lost connection.
type Handler[T any] func(ctx context.Context, m Message[T]) error

// Middleware wraps a handler.
type Middleware[T any] func(next Handler[T]) Handler[T]

// Chain wraps h in the middleware, the first outermost.
func Chain[T any](h Handler[T], middleware ...Middleware[T]) Handler[T] {
	for i := len(middleware) - 1; i >= 0; i-- {
		h = middleware[i](h)
	}
	return h
}

// Run consumes q until ctx ends; see [Consumer.Run].
func Run[T any](ctx context.Context, conn *warren.Conn, q topology.QueueSpec, h Handler[T], cfg Config) error {
	return New(conn, q, h, cfg).Run(ctx)
}

// Get handles one message without a subscription, as [Run] would, and reports whether the queue
// had one. The handler's error decides what becomes of the message, and is not returned.
func Get[T any](ctx context.Context, conn *warren.Conn, q topology.QueueSpec, h Handler[T], cfg Config) (found bool, err error) {
	cfg.Limit, cfg.Concurrency = 1, 1
	c := New(conn, q, h, cfg)
	c.e.pull = true
	if err = c.Run(ctx); c.Stats().Handled > 0 {
		return true, err
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	return false, err
}

// Consumer is a consumer that can be steered while it runs. Its methods are safe for concurrent use.
type Consumer struct{ e *engine }

// New returns a consumer that has not started yet.
func New[T any](conn *warren.Conn, q topology.QueueSpec, h Handler[T], cfg Config) *Consumer {
	e := newEngine(conn, q, cfg, Batch{Size: 1})
	if h == nil {
		return &Consumer{e}
	}
	e.handle = func(ctx context.Context, ds []*delivery) {
		d := ds[0]
		if m, ok := open[T](d); ok {
			if d.IdempotencyKey != "" {
				ctx = compose.Handling(ctx, &d.Message)
			}
			d.err = e.protect(func() error { return h(ctx, m) })
		}
	}
	return &Consumer{e}
}

// Run consumes until ctx ends or [Config.Limit] is reached. It then lets running handlers finish,
// acks their messages, hands the rest back, and returns nil.
//
// It outlasts reconnects, and a queue that is deleted and declared again. It returns an error at
// once if the queue or its retry path is missing or the account may not read it, and
// [warren.ErrClosed] if the connection is closed under it. A Consumer runs once.
func (c *Consumer) Run(ctx context.Context) error {
	if err := c.e.run(ctx); err != nil {
		return fmt.Errorf("consume queue %q: %w", c.e.queue.Name, err)
	}
	return nil
}

// Pause starts no more handlers, and hands prefetched messages back for other consumers.
func (c *Consumer) Pause() { c.e.setPaused(true) }

// Resume ends a pause.
func (c *Consumer) Resume() { c.e.setPaused(false) }

// SetConcurrency changes how many handlers run at once, to at least 1. Running ones finish first.
func (c *Consumer) SetConcurrency(n int) { c.e.setConcurrency(min(max(n, 1), mostPrefetch)) }

// SetRate changes [Config.Rate]. Zero removes the limit.
func (c *Consumer) SetRate(perSecond float64) { c.e.setRate(perSecond) }

// Stats counts what a consumer has done since it started.
type Stats struct {
	// Handled counts the messages given to the handler, and those that could not be decoded for it.
	Handled int64
	// These count the outcomes; see [warren.Outcome].
	Acked, Retried, Postponed, DeadLettered, Duplicates, Cancelled, HandedBack int64
	// Prefetch is the present prefetch, and 0 while there is no subscription.
	Prefetch int
}

// Stats returns the counts so far.
func (c *Consumer) Stats() Stats { return c.e.settler.stats() }
