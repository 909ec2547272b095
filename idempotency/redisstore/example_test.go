package redisstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/redisstore"
)

func ExampleNew() {
	// One address is a single server; several are a cluster.
	client := redis.NewUniversalClient(&redis.UniversalOptions{
		Addrs:                 []string{os.Getenv("REDIS_ADDR")},
		ContextTimeoutEnabled: true,
	})
	defer client.Close()
	store, err := redisstore.New(client, redisstore.Config{Prefix: "shop:"})
	if err != nil {
		log.Fatal(err)
	}

	// Give the store to a consumer, which claims each message's key like this.
	statuses, err := store.Claim(context.Background(), "worker-1", []idempotency.Key{idempotency.KeyOf("order-17")}, time.Minute)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("may run:", statuses[0] == idempotency.Claimed)
}
