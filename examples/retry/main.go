// Retry sends three mails: one goes out at its second attempt, one never does, and one is given
// up at once. A listener on the dead-letter queue reports the last two.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/retry
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// Over a fixed chain, the default policy makes one retry for each of its delays.
var mails = topology.WorkQueue("mails").Delayed(delay.Fixed(500*time.Millisecond, time.Second))

func main() {
	if err := run(context.Background(), os.Getenv("WARREN_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func deliver(address string, attempt int) error {
	switch {
	case address == "no address":
		return retry.Permanent(errors.New("the address is invalid"))
	case address == "full@example.com":
		return errors.New("the mailbox is full")
	case attempt == 1:
		return errors.New("the server is busy")
	}
	return nil
}

func run(ctx context.Context, url string, out io.Writer) error {
	conn, err := warren.Dial(ctx, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, mails); err != nil {
		return err
	}
	err = publisher.New[string](conn, mails).PublishBatch(ctx, []publisher.Message[string]{
		{Body: "busy@example.com"}, {Body: "full@example.com"}, {Body: "no address"},
	})
	if err != nil {
		return err
	}

	// A service leaves the limits out, and runs both consumers side by side until ctx ends.
	err = consumer.Run(ctx, conn, mails, func(_ context.Context, m consumer.Message[string]) error {
		if err := deliver(m.Body, m.Attempt); err != nil {
			fmt.Fprintf(out, "%s, attempt %d: %v\n", m.Body, m.Attempt, err)
			return err
		}
		fmt.Fprintf(out, "%s, attempt %d: sent\n", m.Body, m.Attempt)
		return nil
	}, consumer.Config{Limit: 6})
	if err != nil {
		return err
	}
	return consumer.Run(ctx, conn, mails.DeadLetters(), func(_ context.Context, m consumer.Message[string]) error {
		if m.Dead != nil {
			fmt.Fprintf(out, "dead after attempt %d: %s (%s)\n", m.Dead.Count, m.Body, m.Dead.Error)
		}
		return nil
	}, consumer.Config{Limit: 2})
}
