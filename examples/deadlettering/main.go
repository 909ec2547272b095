// Deadlettering wires the broker's plain pieces by hand: a queue with a TTL and a length limit,
// whose messages go to a dead-letter exchange when they expire or overflow.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/deadlettering
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

var (
	lapsed = topology.Exchange("lapsed", topology.Direct)
	offers = topology.Queue("offers").Classic().TTL(2 * time.Second).MaxLength(2).DeadLetter(lapsed).DeadLetterKey("offer")
	audit  = topology.Queue("offers.lapsed").Bind(lapsed, "offer")
)

func main() {
	if err := run(context.Background(), os.Getenv("WARREN_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	conn, err := warren.Dial(ctx, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, offers, audit); err != nil {
		return err
	}

	// Nobody consumes offers. The third pushes the first out, and the second has a shorter life than the queue gives.
	err = publisher.New[string](conn, offers).PublishBatch(ctx, []publisher.Message[string]{
		{Body: "first"},
		{Body: "second", Options: []publisher.Option{publisher.Expiration(time.Second)}},
		{Body: "third"},
	})
	if err != nil {
		return err
	}
	return consumer.Run(ctx, conn, audit, func(_ context.Context, m consumer.Message[string]) error {
		if m.Dead != nil {
			fmt.Fprintf(out, "the %s offer left %s: %s\n", m.Body, m.Dead.Queue, m.Dead.Reason)
		}
		return nil
	}, consumer.Config{Limit: 3})
}
