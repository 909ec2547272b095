package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExamplePublisher_Add() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	check(outbox.Migrate(ctx, db))
	box, err := outbox.New(ctx, db, outbox.Config{})
	check(err)

	type Order struct{ ID string }
	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
	orders := outbox.NewPublisher[Order](box, shop)

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	check(orders.Add(ctx, tx, "order.timeout", Order{ID: "7"}, publisher.After(30*time.Minute)))
	check(tx.Commit())

	rows, err := box.List(ctx, outbox.Filter{})
	check(err)
	fmt.Println(rows[0].State, rows[0].Exchange, rows[0].Key)
	// Output: pending shop order.timeout
}

func connect(ctx context.Context) (*outbox.Outbox, *warren.Conn) {
	db, err := sql.Open("pgx", "postgres://localhost/shop")
	check(err)
	box, err := outbox.New(ctx, db, outbox.Config{})
	check(err)
	conn, err := warren.Dial(ctx, "amqp://localhost", warren.Config{})
	check(err)
	return box, conn
}

func ExampleOutbox_Relay() {
	ctx := context.Background()
	box, conn := connect(ctx)
	defer conn.Close()

	check(box.Relay(ctx, conn)) // until ctx ends
}

func ExampleOutbox_Save() {
	ctx := context.Background()
	box, conn := connect(ctx)
	defer conn.Close()

	saved, err := box.Save(ctx, conn, "orders", outbox.SpoolOptions{})
	check(err)
	// Later, once the consumers are well again:
	restored, err := box.Restore(ctx, conn, "orders", outbox.SpoolOptions{Rate: 200})
	check(err)
	fmt.Println(saved, restored)
}
