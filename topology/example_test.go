package topology_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
)

func ExampleDeclare() {
	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
	timeouts := topology.WorkQueue("orders.timeout").Bind(shop, "order.timeout")
	audit := topology.Queue("audit").TTL(24*time.Hour).Bind(shop, "#")

	ctx := context.Background()
	conn, err := warren.Dial(ctx, os.Getenv("WARREN_URL"), warren.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, timeouts, audit); err != nil { // declares shop too
		log.Fatal(err)
	}
}

func ExampleValidate() {
	fmt.Println(topology.Validate(
		topology.Queue("audit").DeadLetterKey("expired"),
		topology.Queue("jobs").Quorum().MaxPriority(5),
	))
	// Output:
	// invalid topology:
	//   queue "audit": it has a dead-letter key but no dead-letter exchange: add one
	//   queue "jobs": a quorum queue refuses x-max-priority: remove it, or change the type
}

func ExampleWorkQueue() {
	mails := topology.WorkQueue("mails").Delayed(delay.Fixed(time.Minute, time.Hour))
	fmt.Println(mails.DeadLetters().Name())
	// Output: mails.dead
}
