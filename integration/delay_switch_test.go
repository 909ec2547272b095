package integration_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func TestSwitchingTheDelayMechanismLosesNothingPending(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		const wait = 2 * time.Second
		named := delay.Ladder(delay.Name("billing"), delay.Step(time.Second), delay.Max(wait))
		sent := 0
		for _, m := range []delay.Mechanism{via(wait), delay.Fixed(wait), named, via(wait), {}} {
			shop := topology.Exchange("shop", topology.Topic).Delayed(m)
			queue := topology.Queue("q").Delayed(m).Bind(shop, "k")
			r.Declare(queue)
			for _, to := range []topology.Destination{shop, queue} {
				r.Must(publisher.New[int](r.Conn, to).Publish(t.Context(), "k", sent, publisher.After(wait)))
				sent++
			}
		}
		arrivals, seen := rig.Listen[int](r, topology.Queue("q"), consumer.Config{AllowDuplicates: true}), map[int]bool{}
		for range sent {
			seen[await.Receive(t, arrivals).Body] = true
		}
		if len(seen) != sent {
			t.Errorf("of %d messages these arrived: %v", sent, seen)
		}
	})
}

func TestDelayAndRetryCanBeTurnedOnAndOffForLivePieces(t *testing.T) {
	t.Parallel()
	for name, existing := range map[string]bool{"marked as existing": true, "declared by both": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, m := rig.New(t), delayByLadder(time.Second)
			ownerStarts := func() {
				ch := r.Channel()
				r.Must(ch.ExchangeDeclare("shop", "topic", true, false, false, false, nil))
				_, err := ch.QueueDeclare("orders", true, false, false, false, nil)
				r.Must(err)
				r.Must(ch.QueueBind("orders", "order.*", "shop", false, nil))
			}
			shop, off, on := topology.Exchange("shop", topology.Topic), topology.Queue("orders").Classic(), topology.WorkQueue("orders").Classic().Delayed(m)
			if existing {
				shop, off, on = shop.Existing(), off.Existing(), on.Existing()
			}
			ownerStarts()
			r.Declare(shop.Delayed(m), on)
			ownerStarts()

			orders := publisher.New[string](r.Conn, shop)
			r.Must(orders.Publish(t.Context(), "order.placed", "retried"))
			r.Must(consumer.Run(t.Context(), r.Conn, on, func(context.Context, consumer.Message[string]) error {
				return errors.New("not yet")
			}, consumer.Config{Limit: 1, Retry: retry.Constant(time.Second)}))
			r.Must(orders.Publish(t.Context(), "order.timeout", "delayed", publisher.After(time.Second)))

			r.Must(topology.Declare(t.Context(), r.Dial(warren.Config{}), shop, off))
			ownerStarts()
			arrivals, attempts := rig.Listen[string](r, off, consumer.Config{}), map[string]int{}
			for range 2 {
				got := await.Receive(t, arrivals)
				attempts[got.Body+" "+got.Key] = got.Attempt
			}
			if attempts["retried order.placed"] != 2 || attempts["delayed order.timeout"] != 1 {
				t.Errorf("the attempts are %v", attempts)
			}
		})
	}
}
