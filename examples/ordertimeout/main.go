// Ordertimeout places two orders, each with a timeout. Paying the first cancels its timeout; the
// second is cancelled when its payment window ends.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/ordertimeout
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

type order struct{ ID string }

var (
	ladder   = delay.Ladder(delay.Step(time.Second), delay.Max(2*time.Hour))
	shop     = topology.Exchange("shop", topology.Topic).Delayed(ladder)
	timeouts = topology.WorkQueue("orders.timeout").Delayed(ladder).Bind(shop, "order.timeout")
)

func main() {
	window := flag.Duration("window", 3*time.Second, "the payment window; a real shop gives 30m")
	flag.Parse()
	if err := run(context.Background(), os.Getenv("WARREN_URL"), os.Stdout, *window); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer, window time.Duration) error {
	conn, err := warren.Dial(ctx, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, timeouts); err != nil {
		return err
	}

	// A service keeps its bookings in redisstore or sqlstore, which outlive the process.
	store := idempotency.NewMemory(0)
	bookings := schedule.New[order](conn, shop, store)
	for _, o := range []order{{"1001"}, {"1002"}} {
		if err := bookings.Book(ctx, "timeout/"+o.ID, "order.timeout", o, publisher.After(window)); err != nil {
			return err
		}
		fmt.Fprintf(out, "order %s is placed, to be paid within %s\n", o.ID, delay.FormatDuration(window))
	}

	switch inTime, err := bookings.Cancel(ctx, "timeout/1001"); {
	case err != nil:
		return err
	case inTime:
		fmt.Fprintln(out, "order 1001 is paid")
	default:
		fmt.Fprintln(out, "order 1001 is paid too late, and gets a refund")
	}

	// A service leaves Limit out, and runs until ctx ends.
	return consumer.Run(ctx, conn, timeouts, func(_ context.Context, m consumer.Message[order]) error {
		fmt.Fprintf(out, "order %s is cancelled\n", m.Body.ID)
		return nil
	}, consumer.Config{Store: store, Limit: 1})
}
