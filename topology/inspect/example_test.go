package inspect_test

import (
	"fmt"
	"log"

	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func shop() *file.File {
	f, err := file.Load("../file/testdata/shop.yaml")
	if err != nil {
		log.Fatal(err)
	}
	return f
}

func ExampleLint() {
	fmt.Println(len(inspect.Lint(shop())), "findings")
	for _, finding := range inspect.Lint(topology.Queue("audit").Arg("x-message-tll", 1000)) {
		fmt.Println(finding)
	}
	// Output:
	// 0 findings
	// warning: queue "audit" has the argument "x-message-tll", which the broker ignores: did you mean "x-message-ttl"?
}

func ExampleRoute() {
	routing, err := inspect.Route(shop(), inspect.Message{Key: "audit"})
	if err != nil {
		log.Fatal(err)
	}
	for _, fate := range routing.Queues[0].Then {
		fmt.Printf("%s: %s\n", fate.When, fate.Text)
		for _, next := range fate.Queues {
			fmt.Println("  reaches", next.Queue)
		}
	}
	// Output:
	// fails: once rejected, it goes to exchange "expired" with the key "audit"
	//   reaches audit.expired
	// expires: after 10s it goes to exchange "expired" with the key "audit"
	//   reaches audit.expired
	// overflows: the full queue refuses it, and the publisher is told
}

func ExampleGraph() {
	graph, err := inspect.Graph(topology.WorkQueue("orders").Bind(topology.Exchange("shop", topology.Topic), "order.paid"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(graph)
	// Output:
	// flowchart LR
	//   n0{{"shop<br>topic"}}
	//   n1[("orders<br>quorum")]
	//   n2(["delay ladder"])
	//   n3[("orders.dead<br>quorum")]
	//   n0 -->|"order.paid"| n1
	//   n1 ==>|"retry"| n2
	//   n2 ==>|"when due"| n1
	//   n1 -.->|"last failure"| n3
}
