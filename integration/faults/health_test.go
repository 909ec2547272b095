//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// The client's node stays up, so its connections and channels stay open and nothing tells it of the loss.
func TestHealthShowsQueuesThatHaveLostTheirMajority(t *testing.T) {
	long(t)
	nodes := rabbit.NewCluster(t, brokerConfig(t)).Nodes
	r := newRig(t, nodes[0])
	near, far := topology.Queue("led from here"), topology.Queue("led from afar")
	r.Declare(near)
	elsewhere, err := warren.Dial(t.Context(), nodes[1].URL+r.Vhost, quiet)
	must(t, err)
	must(t, topology.Declare(t.Context(), elsewhere, far))
	must(t, elsewhere.Close())

	fromFar := rig.Listen[int](r, far, consumer.Config{})
	fill(r, far, 1)
	await.Receive(t, fromFar)
	fill(r, near, 2)
	fromNear, release := make(chan int, 100), make(chan struct{})
	r.Start(consumer.New(r.Conn, near, func(ctx context.Context, m consumer.Message[int]) error {
		fromNear <- m.Body
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	}, consumer.Config{Prefetch: 1}))
	await.Receive(t, fromNear)
	outlastCreation()
	must(t, r.Conn.Health())

	must(t, nodes[1].Kill())
	must(t, nodes[2].Kill())
	close(release)
	pending := publisher.New[int](r.Conn, near).PublishAsync(t.Context(), "", 2)
	for _, want := range []string{
		`"led from afar" is not being consumed: it does not answer`,
		`"led from here" is not being consumed`,
		"publishing is stalled",
	} {
		await.Until(t, "Health to say: "+want, func() bool { return strings.Contains(fmt.Sprint(r.Conn.Health()), want) })
	}

	start(t, nodes[1:]...)
	must(t, pending.Wait())
	await.Until(t, "Health to recover", func() bool { return r.Conn.Health() == nil })
	for await.Receive(t, fromNear) != 2 { //nolint:revive // skips the earlier ones
	}
	fill(r, far, 1)
	await.Receive(t, fromFar)
}

func idleConsumersAreHealthy(t *testing.T, node *rabbit.Node) {
	long(t)
	r := newRig(t, node)
	hold := func(ctx context.Context, _ consumer.Message[int]) error {
		<-ctx.Done()
		return ctx.Err()
	}
	idle, busy := topology.Queue("idle"), topology.Queue("busy")
	single, classicSingle := topology.Queue("single").SingleActiveConsumer(), topology.Queue("classic").Classic().SingleActiveConsumer()
	r.Declare(idle, busy, single, classicSingle)
	for _, q := range []topology.QueueSpec{busy, single, classicSingle} {
		fill(r, q, 100)
	}
	for _, q := range []topology.QueueSpec{
		idle, busy, single, single, topology.Queue("single").Existing(), classicSingle, topology.Queue("classic").Existing(),
	} {
		c := consumer.New(r.Conn, q, hold, consumer.Config{ShutdownTimeout: time.Millisecond})
		r.Start(c)
		await.Until(t, "the subscription", func() bool { return c.Stats().Prefetch > 0 })
	}
	time.Sleep(link.Silence * 3 / 2) // by when a silent queue would show
	must(t, r.Conn.Health())
}
