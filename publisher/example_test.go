package publisher_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

type Order struct{ ID string }

func dial(ctx context.Context) *warren.Conn {
	conn, err := warren.Dial(ctx, os.Getenv("WARREN_URL"), warren.Config{})
	if err != nil {
		log.Panic(err)
	}
	return conn
}

func ExamplePublisher_Publish() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
	orders := publisher.New[Order](conn, shop)
	order := Order{ID: "17"}
	err := orders.Publish(ctx, "order.timeout", order, publisher.After(30*time.Minute), publisher.IdempotencyKey(order.ID))
	switch {
	case errors.Is(err, warren.ErrUnknown):
		log.Print("it may have arrived; sending it again under its key is safe")
	case err != nil:
		log.Print(err)
	}
}

func ExamplePublisher_PublishAsync() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	numbers := publisher.New[int](conn, topology.Queue("numbers"))
	var pending []*publisher.Confirmation
	for n := range 10_000 {
		pending = append(pending, numbers.PublishAsync(ctx, "", n))
	}
	for n, c := range pending {
		if err := c.Wait(); err != nil {
			log.Printf("number %d: %v", n, err)
		}
	}
}

func ExamplePublisher_PublishBatch() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	batch := []publisher.Message[Order]{{Key: "order.created", Body: Order{"17"}}, {Key: "order.paid", Body: Order{"16"}}}
	err := publisher.New[Order](conn, topology.Exchange("shop", topology.Topic)).PublishBatch(ctx, batch)
	results, _ := errors.AsType[publisher.BatchError](err)
	for i, err := range results {
		if err != nil {
			log.Printf("order %s: %v", batch[i].Body.ID, err)
		}
	}
}

func ExampleInspect() {
	settings := publisher.Inspect(publisher.After(time.Minute), publisher.After(time.Hour), publisher.Header("tenant", "north"))
	fmt.Println(settings.After, settings.Headers)
	// Output: 1h0m0s map[tenant:north]
}
