package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

type Order struct {
	ID    string
	Cents int
}

var orders = topology.WorkQueue("orders")

func dial(ctx context.Context) *warren.Conn {
	conn, err := warren.Dial(ctx, os.Getenv("WARREN_URL"), warren.Config{})
	if err != nil {
		log.Panic(err)
	}
	return conn
}

func charge(_ context.Context, m consumer.Message[Order]) error {
	if m.Body.Cents <= 0 {
		return retry.Permanent(fmt.Errorf("order %s has no amount", m.Body.ID))
	}
	fmt.Println("charged order", m.Body.ID)
	return nil
}

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	conn := dial(ctx)
	defer conn.Close()

	err := consumer.Run(ctx, conn, orders, charge, consumer.Config{
		Concurrency: 8,
		Retry:       retry.Exponential(time.Second, time.Minute).Attempts(5),
	})
	if err != nil {
		log.Print(err)
	}
}

func ExampleRun_deadLetters() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	log.Print(consumer.Run(ctx, conn, orders.DeadLetters(), func(_ context.Context, m consumer.Message[[]byte]) error {
		log.Printf("message %s left %s (%s): %s", m.ID, m.Dead.Queue, m.Dead.Reason, m.Dead.Error)
		return nil
	}, consumer.Config{}))
}

func ExampleRunBatch() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	log.Print(consumer.RunBatch(ctx, conn, orders, consumer.Batch{Size: 500, Wait: time.Second},
		func(ctx context.Context, batch []consumer.Message[Order]) error {
			results := make(consumer.BatchError, len(batch))
			for i, m := range batch {
				results[i] = charge(ctx, m)
			}
			return results
		}, consumer.Config{}))
}

func ExampleGet() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	found, err := consumer.Get(ctx, conn, orders, charge, consumer.Config{})
	fmt.Println(found, err)
}

func ExampleNew() {
	ctx := context.Background()
	conn := dial(ctx)
	defer conn.Close()

	c := consumer.New(conn, orders, charge, consumer.Config{Rate: 50})
	warm := time.AfterFunc(time.Minute, func() {
		c.SetRate(500)
		c.SetConcurrency(16)
	})
	defer warm.Stop()
	log.Print(c.Run(ctx))
}

func ExampleChain() {
	logged := func(next consumer.Handler[Order]) consumer.Handler[Order] {
		return func(ctx context.Context, m consumer.Message[Order]) error {
			fmt.Println("attempt", m.Attempt)
			return next(ctx, m)
		}
	}
	handle := consumer.Chain(charge, logged)
	fmt.Println(handle(context.Background(), consumer.Message[Order]{Body: Order{ID: "17", Cents: 950}, Attempt: 1}))
	// Output:
	// attempt 1
	// charged order 17
	// <nil>
}
