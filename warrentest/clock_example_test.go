package warrentest_test

import (
	"context"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func ExampleBroker_Advance() {
	_ = func(t *testing.T) {
		broker := warrentest.New(t)
		conn := broker.Dial()
		shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
		timeouts := topology.WorkQueue("orders.timeout").Bind(shop, "order.timeout")
		if err := topology.Declare(t.Context(), conn, shop, timeouts); err != nil {
			t.Fatal(err)
		}
		if err := publisher.New[string](conn, shop).Publish(t.Context(), "order.timeout", "A-7", publisher.After(30*time.Minute)); err != nil {
			t.Fatal(err)
		}

		broker.Advance(30 * time.Minute)

		found, err := consumer.Get(t.Context(), conn, timeouts, func(context.Context, consumer.Message[string]) error { return nil }, consumer.Config{})
		if !found {
			t.Fatal("the timeout has not arrived:", err)
		}
	}
}
