package file_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

func ExampleLoad() {
	f, err := file.Load("testdata/shop.yaml") // f goes to topology.Declare as it is
	if err != nil {
		log.Fatal(err)
	}
	timeouts, err := f.Queue("orders.timeout")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(timeouts.DeadLetters().Name())
	// Output: orders.timeout.dead
}

func ExampleWrite() {
	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Fixed(30 * time.Minute))
	if err := file.Write(os.Stdout, topology.WorkQueue("orders").Bind(shop, "order.*")); err != nil {
		log.Fatal(err)
	}
	// Output:
	// exchanges:
	//   - name: shop
	//     type: topic
	//     delay: [30m]
	// queues:
	//   - name: orders
	//     work: true
	//     bindings:
	//       - {exchange: shop, key: "order.*"}
}
