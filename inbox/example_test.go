package inbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/topology"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleHandler() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	check(inbox.Migrate(ctx, db))
	_, err = db.ExecContext(ctx, "CREATE TABLE deposits (cents integer)")
	check(err)
	in, err := inbox.New(ctx, db, inbox.Config{})
	check(err)

	deposit := inbox.Handler(in, func(ctx context.Context, tx *sql.Tx, m consumer.Message[int]) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO deposits VALUES (?)", m.Body)
		return err
	})

	// A service gives deposit to consumer.Run. A unit test can call it.
	m := consumer.Message[int]{IdempotencyKey: "payment-7", Body: 500}
	fmt.Println(deposit(ctx, m))
	fmt.Println(deposit(ctx, m))
	// Output:
	// <nil>
	// duplicate message
}

func ExamplePgxHandler() {
	ctx := context.Background()
	conn, err := warren.Dial(ctx, "amqp://localhost", warren.Config{})
	check(err)
	defer conn.Close()
	pool, err := pgxpool.New(ctx, "postgres://localhost/shop")
	check(err)
	defer pool.Close()
	in, err := inbox.New(ctx, stdlib.OpenDBFromPool(pool), inbox.Config{})
	check(err)

	deposit := inbox.PgxHandler(in, pool.Begin, func(ctx context.Context, tx pgx.Tx, m consumer.Message[int]) error {
		_, err := tx.Exec(ctx, "INSERT INTO deposits VALUES ($1)", m.Body)
		return err
	})
	check(consumer.Run(ctx, conn, topology.WorkQueue("deposits"), deposit, consumer.Config{}))
}
