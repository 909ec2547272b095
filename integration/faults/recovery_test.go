//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

var tinyLadder = delay.Ladder(delay.Max(3*time.Second), delay.Step(time.Second))

func consumerOutlastsDeletion(t *testing.T, node *rabbit.Node) {
	r := newRig(t, node)
	x := topology.Exchange("x", topology.Direct)
	for _, q := range []topology.QueueSpec{topology.WorkQueue("quorum").Delayed(tinyLadder), topology.Queue("classic").Classic()} {
		q = q.Bind(x, q.Name())
		r.Declare(q)
		arrivals := rig.Listen[int](r, q, consumer.Config{})
		for round := range 3 {
			await.Until(t, "the queue to be bound", func() bool { return publisher.New[int](r.Conn, x).Publish(t.Context(), q.Name(), round) == nil })
			for await.Receive(t, arrivals).Body != round { //nolint:revive // skips copies from the round before
			}
			_, err := r.Channel().QueueDelete(q.Name(), false, false, false)
			r.Must(err)
		}
	}

	// A queue that this connection did not declare is its owner's to bring back.
	theirs := topology.Queue("theirs")
	owner := r.Dial(warren.Config{})
	r.Must(topology.Declare(t.Context(), owner, theirs))
	arrivals := rig.Listen[int](r, theirs.Existing(), consumer.Config{})
	fill(r, theirs, 1)
	await.Receive(t, arrivals)
	_, err := r.Channel().QueueDelete(theirs.Name(), false, false, false)
	r.Must(err)
	await.Until(t, "Health to name the queue", func() bool { return strings.Contains(fmt.Sprint(r.Conn.Health()), `"theirs"`) })
	r.Must(topology.Declare(t.Context(), owner, theirs))
	fill(r, theirs, 1)
	await.Receive(t, arrivals)
	await.Until(t, "Health to recover", func() bool { return r.Conn.Health() == nil })
}

// The node is configured to refuse such queues, as RabbitMQ 4.3 does by default, by closing the connection.
func refusedTransientQueueSparesConnection(t *testing.T, node *rabbit.Node) {
	r := newRig(t, node)
	mine := topology.ServerNamedQueue()
	r.Declare(mine)
	name := topology.NameOn(r.Conn, mine)
	err := topology.Declare(t.Context(), r.Conn, topology.Queue("scratch").Transient())
	if text := fmt.Sprint(err); !strings.Contains(text, `"scratch"`) || !strings.Contains(text, "make it durable") {
		t.Errorf("Declare returned: %v", err)
	}
	fill(r, mine, 1)
	if got := topology.NameOn(r.Conn, mine); got != name {
		t.Errorf("the connection's exclusive queue %s was replaced by %s", name, got)
	}
}

func consumerTimeoutCancelsHandler(t *testing.T, node *rabbit.Node) {
	timeouts := func(tick, limit int) {
		ctl(t, node, "eval", fmt.Sprintf(
			"application:set_env(rabbit, channel_tick_interval, %d), application:set_env(rabbit, consumer_timeout, %d).", tick, limit))
	}
	timeouts(200, 1000)
	defer timeouts(60_000, 1_800_000)

	r := newRig(t, node)
	q := topology.WorkQueue("slow").Delayed(tinyLadder)
	r.Declare(q)
	fill(r, q, 2)
	causes, done := make(chan error, 1), make(chan consumer.Message[int], 100)
	r.Start(consumer.New(r.Conn, q, func(ctx context.Context, m consumer.Message[int]) error {
		if m.Body == 0 && !m.Redelivered {
			<-ctx.Done()
			causes <- context.Cause(ctx)
			return ctx.Err()
		}
		done <- m
		return nil
	}, consumer.Config{}))

	t.Log("the handler's context ended with:", await.Receive(t, causes))
	if a, b := await.Receive(t, done), await.Receive(t, done); a.Body+b.Body != 1 || a.Attempt+b.Attempt != 2 {
		t.Errorf("then came message %d in attempt %d, and %d in attempt %d", a.Body, a.Attempt, b.Body, b.Attempt)
	}
}

func messagesSurviveRestart(t *testing.T, node *rabbit.Node) {
	r := newRig(t, node)
	queues := []topology.QueueSpec{topology.Queue("quorum"), topology.Queue("classic").Classic()}
	for _, q := range queues {
		r.Declare(q)
		fill(r, q, 500)
	}
	r.Must(r.Conn.Close()) // so that nothing is declared again
	restart(t, node)
	r.Conn = r.Dial(warren.Config{})
	for _, q := range queues {
		arrivals := rig.Listen[int](r, q, consumer.Config{})
		for want := range 500 {
			if got := await.Receive(t, arrivals).Body; got != want {
				t.Fatalf("queue %s gave message %d in place of %d", q.Name(), got, want)
			}
		}
	}
}

func consumersComeBack(t *testing.T, node *rabbit.Node) {
	const consumers = 20
	restarts := 10
	if testing.Short() {
		restarts = 2
	}
	r := newRig(t, node)
	r.Must(r.Conn.Close())
	connected := make(chan struct{}, 1)
	r.Conn = r.Dial(warren.Config{Logger: quiet.Logger, Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.Link == "consuming" && e.State == "connected" {
			select {
			case connected <- struct{}{}:
			default:
			}
		}
	}}})
	all := topology.Exchange("all", topology.Fanout)
	var arrivals []<-chan rig.Arrival[int]
	for i := range consumers {
		q := topology.Queue(fmt.Sprint("q", i)).Bind(all)
		if i%2 == 1 {
			q = q.Classic()
		}
		r.Declare(q)
		arrivals = append(arrivals, rig.Listen[int](r, q, consumer.Config{}))
	}
	allConsume := func(round int) {
		await.Until(t, "Health", func() bool { return r.Conn.Health() == nil })
		await.Until(t, "a confirm", func() bool { return publisher.New[int](r.Conn, all).Publish(t.Context(), "", round) == nil })
		for _, from := range arrivals {
			for await.Receive(t, from).Body != round { //nolint:revive // skips copies from the round before
			}
		}
		await.Until(t, "one channel for each consumer, one to publish and one to ask after idle queues", func() bool { return channels(t, r) == consumers+2 })
	}
	allConsume(-1)
	outlastCreation()
	before := runtime.NumGoroutine()

	for round := range restarts {
		await.Receive(t, connected)
		restart(t, node)
		if round == 0 { // again, while the consumers are subscribing
			await.Receive(t, connected)
			must(t, node.Kill())
			start(t, node)
		}
		allConsume(round)
	}
	await.Until(t, fmt.Sprint("goroutines to fall back to ", before), func() bool { return runtime.NumGoroutine() <= before })
}

func channels(t *testing.T, r *rig.Rig) (n int) {
	api := r.Management()
	all, err := api.ListChannels()
	must(t, err)
	for _, ch := range all {
		if ch.Vhost == r.Vhost {
			n++
		}
	}
	return n
}
