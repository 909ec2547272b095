// Reminder publishes a reminder for a given time and disconnects. It waits on the broker with no
// process running, and a second connection receives it.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/reminder -in 3s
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
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

type reminder struct{ User, Text string }

// A work queue can be published to directly, with any delay up to ten years.
var reminders = topology.WorkQueue("reminders")

func main() {
	wait := 3 * time.Second
	flag.Func("in", "how long from now, as in 90s or 1w (default 3s)", func(text string) (err error) {
		wait, err = delay.ParseDuration(text)
		return err
	})
	flag.Parse()
	ctx, url := context.Background(), os.Getenv("WARREN_URL")
	if err := signUp(ctx, url, os.Stdout, time.Now().Add(wait)); err != nil {
		log.Fatal(err)
	}
	if err := remind(ctx, url, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func signUp(ctx context.Context, url string, out io.Writer, at time.Time) error {
	conn, err := warren.Dial(ctx, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, reminders); err != nil {
		return err
	}
	fmt.Fprintln(out, "user 17 signs up, and will be reminded at", at.Format(time.RFC3339))
	return publisher.New[reminder](conn, reminders).Publish(ctx, "", reminder{"17", "finish your profile"},
		publisher.At(at), publisher.IdempotencyKey("welcome/17"))
}

func remind(ctx context.Context, url string, out io.Writer) error {
	conn, err := warren.Dial(ctx, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	// A service leaves Limit out, and runs until ctx ends.
	return consumer.Run(ctx, conn, reminders, func(_ context.Context, m consumer.Message[reminder]) error {
		fmt.Fprintf(out, "to user %s: %s\n", m.Body.User, m.Body.Text)
		return nil
	}, consumer.Config{Limit: 1})
}
