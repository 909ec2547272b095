// Package rig is what this module's own tests need around a vhost: a connection, a plain client to
// look with, and consumers that end with the test.
package rig

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

// SmallLadder keeps delays up to 5 s, in 23 queues.
var SmallLadder = delay.Ladder(delay.Max(5 * time.Second))

// Rig is one test's vhost and a connection to it.
type Rig struct {
	*warrentest.Broker
	T    testing.TB
	Conn *warren.Conn

	plain func() (*amqp.Connection, error)
}

// New connects to a fresh vhost.
func New(t testing.TB, opts ...warrentest.Option) *Rig {
	t.Helper()
	return On(t, warrentest.New(t, opts...))
}

// On connects to a vhost that the test has provided.
func On(t testing.TB, b *warrentest.Broker) *Rig {
	t.Helper()
	r := &Rig{Broker: b, T: t}
	r.Conn = r.Dial(warren.Config{})
	r.plain = sync.OnceValues(func() (*amqp.Connection, error) { // in which t.Fatal would become a panic
		conn, err := amqp.Dial(r.URL)
		if err == nil {
			t.Cleanup(func() { _ = conn.Close() })
		}
		return conn, err
	})
	return r
}

// Must fails the test if err is not nil.
func (r *Rig) Must(err error) {
	r.T.Helper()
	if err != nil {
		r.T.Fatal(err)
	}
}

// Dial opens another connection, which logs to the test unless cfg says otherwise.
func (r *Rig) Dial(cfg warren.Config) *warren.Conn {
	r.T.Helper()
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(r.T.Output(), nil))
	}
	conn, err := warren.Dial(r.T.Context(), r.URL, cfg)
	r.Must(err)
	r.T.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Declare declares parts on the rig's connection.
func (r *Rig) Declare(parts ...topology.Part) {
	r.T.Helper()
	r.Must(topology.Declare(r.T.Context(), r.Conn, parts...))
}

// Channel opens a channel of a plain amqp091-go client, in confirm mode.
func (r *Rig) Channel() *amqp.Channel {
	r.T.Helper()
	conn, err := r.plain()
	r.Must(err)
	ch, err := conn.Channel()
	r.Must(err)
	r.Must(ch.Confirm(false))
	return ch
}

// Management returns a client of the management API.
func (r *Rig) Management() *rabbithole.Client {
	r.T.Helper()
	uri, err := amqp.ParseURI(r.URL)
	r.Must(err)
	client, err := rabbithole.NewClient(r.ManagementURL, uri.Username, uri.Password)
	r.Must(err)
	return client
}

// Ready returns the number of messages that are ready in a queue.
func (r *Rig) Ready(queue string) int {
	r.T.Helper()
	ch := r.Channel()
	defer ch.Close()
	q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
	r.Must(err)
	return q.Messages
}

// AwaitReady waits until exactly n messages are ready in a queue.
func (r *Rig) AwaitReady(queue string, n int) {
	r.T.Helper()
	await.Until(r.T, "the ready count of "+queue, func() bool { return r.Ready(queue) == n })
}

// Start runs c until the test ends or stop is called, and fails the test if Run does.
func (r *Rig) Start(c *consumer.Consumer) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := c.Run(ctx)
		if err != nil {
			r.T.Errorf("Run: %v", err)
		}
		done <- err
	}()
	stop = sync.OnceFunc(func() { cancel(); <-done })
	r.T.Cleanup(stop)
	return stop
}

// Arrival is a message and when its handler got it.
type Arrival[T any] struct {
	consumer.Message[T]
	At time.Time
}

// Listen consumes q until the test ends, and passes on each message.
func Listen[T any](r *Rig, q topology.QueueSpec, cfg consumer.Config) <-chan Arrival[T] {
	arrivals := make(chan Arrival[T], 1024)
	r.Start(consumer.New(r.Conn, q, func(ctx context.Context, m consumer.Message[T]) error {
		select {
		case arrivals <- Arrival[T]{m, time.Now()}:
		case <-r.T.Context().Done():
		case <-ctx.Done():
		}
		return nil
	}, cfg))
	return arrivals
}
