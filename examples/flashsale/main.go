// Flashsale meets a burst of buyers with a rate limit. The stock is sold in the order of arrival,
// at a pace that a database can take, and the rest of the burst waits on the broker.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/flashsale
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

const (
	buyers    = 100
	inStock   = 5
	perSecond = 50
)

// Past the length limit a publish fails with warren.ErrRefused, and the shop can say "try later".
var purchases = topology.Queue("sale.purchases").MaxLength(10_000)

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
	if err := topology.Declare(ctx, conn, purchases); err != nil {
		return err
	}

	// The first buyers click twice; the idempotency key makes that one purchase.
	var clicks []publisher.Message[int]
	for buyer := 1; buyer <= buyers; buyer++ {
		click := publisher.Message[int]{Body: buyer, Options: []publisher.Option{publisher.IdempotencyKey(fmt.Sprint("buyer/", buyer))}}
		if clicks = append(clicks, click); buyer <= inStock {
			clicks = append(clicks, click)
		}
	}
	if err := publisher.New[int](conn, purchases).PublishBatch(ctx, clicks); err != nil {
		return err
	}
	fmt.Fprintf(out, "%d clicks are queued; serving %d buyers a second\n", len(clicks), perSecond)

	sold, turnedAway := 0, 0
	err = consumer.Run(ctx, conn, purchases, func(_ context.Context, m consumer.Message[int]) error {
		if sold == inStock {
			turnedAway++
			return nil
		}
		sold++
		fmt.Fprintf(out, "sold to buyer %d\n", m.Body)
		return nil
	}, consumer.Config{Rate: perSecond, Limit: buyers}) // a service leaves Limit out
	fmt.Fprintf(out, "%d buyers came too late\n", turnedAway)
	return err
}
