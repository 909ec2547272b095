package idempotency_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/warren/warren/idempotency"
)

func ExampleNewMemory() {
	ctx := context.Background()
	store := idempotency.NewMemory(100_000)
	keys := []idempotency.Key{idempotency.KeyOf("orders.paid", "order-17")}

	// A consumer takes these steps for each delivery.
	for range 2 {
		statuses, err := store.Claim(ctx, "worker-1", keys, time.Minute)
		if err != nil {
			log.Fatal(err)
		}
		if statuses[0] == idempotency.Done {
			fmt.Println("a duplicate")
			continue
		}
		fmt.Println("handled")
		if err := store.Complete(ctx, "worker-1", keys, 24*time.Hour); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// handled
	// a duplicate
}
