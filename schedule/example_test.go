package schedule_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

func Example() {
	ctx := context.Background()
	conn, err := warren.Dial(ctx, os.Getenv("WARREN_URL"), warren.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	queue := topology.WorkQueue("reminders")
	if err := topology.Declare(ctx, conn, queue); err != nil {
		log.Fatal(err)
	}

	// The queue's consumer gets the same store. In production it is one that outlives the
	// process: see packages redisstore and sqlstore.
	store := idempotency.NewMemory(0)
	reminders := schedule.New[string](conn, queue, store)

	if err := reminders.Book(ctx, "visit/17", "", "dentist", publisher.After(24*time.Hour)); err != nil {
		log.Fatal(err)
	}
	err = reminders.Move(ctx, "visit/17", "", "dentist", publisher.After(48*time.Hour))
	if errors.Is(err, schedule.ErrTooLate) {
		fmt.Println("the reminder has gone out already")
	} else if err != nil {
		log.Fatal(err)
	}

	// Cancelling needs neither the body's type nor the destination.
	inTime, err := schedule.Cancel(ctx, conn, store, "visit/17")
	fmt.Println(inTime, err)
}
