package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/warren/warren"
	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

var (
	ctx    = context.Background()
	client *admin.Client
)

func ExampleNew() {
	conn, err := warren.Dial(ctx, os.Getenv("WARREN_URL"), warren.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
	if client, err = admin.New(conn, admin.Config{ManagementURL: "http://localhost:15672"}); err != nil {
		log.Print(err)
	}
}

func ExampleClient_Plan() {
	f, err := file.Load("shop.yaml")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := client.Plan(ctx, f, admin.Options{})
	if err != nil {
		log.Fatal(err)
	}
	for _, change := range plan.Changes {
		fmt.Println(change.Action, change.Kind, change.Name, change.Fields)
	}
}

func ExampleClient_Apply() {
	// The queue exists without a length limit. It gets one, and keeps its messages and bindings.
	orders := topology.WorkQueue("orders").MaxLength(1_000_000)
	if _, err := client.Apply(ctx, orders, admin.Options{Migrate: true}); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Export() {
	export, err := client.Export(ctx)
	if err == nil {
		err = file.Write(os.Stdout, export.Topology, export.Policies...)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_Status() {
	status, err := client.Status(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if status.Held.N > 0 {
		fmt.Println(status.Held, "delayed messages are due, and their destination has not taken them")
	}
}

func ExampleClient_Doctor() {
	findings, err := client.Doctor(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, f := range findings {
		fmt.Printf("%s: %s\n%s\n", f.Severity, f.Text, f.Fix)
	}
}
