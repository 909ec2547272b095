package deadletter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/deadletter"
)

func Example() {
	ctx := context.Background()
	conn, err := warren.Dial(ctx, "amqp://localhost:5672/", warren.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()

	dead, err := deadletter.Open(ctx, conn, "orders")
	if err != nil {
		log.Fatal(err)
	}
	outage := deadletter.Filter{Error: "connection refused", NewerThan: 2 * time.Hour}
	result, err := dead.Replay(ctx, deadletter.Options{Filter: outage, Rate: 50})
	fmt.Printf("replayed %d of %d (%v)\n", result.Removed, result.Total, err)
}
