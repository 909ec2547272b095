package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"strings"
	"time"

	_ "modernc.org/sqlite"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/sqlstore"
)

func ExampleNew() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:") // or "pgx" and a PostgreSQL URL
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if err := sqlstore.Migrate(ctx, db); err != nil {
		log.Fatal(err)
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		log.Fatal(err)
	}

	// Give the store to a consumer, which claims each message's key like this.
	keys := []idempotency.Key{idempotency.KeyOf("order-17")}
	for _, worker := range []string{"worker-1", "worker-2"} {
		statuses, err := store.Claim(ctx, worker, keys, time.Minute)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(worker, "may run:", statuses[0] == idempotency.Claimed)
	}
	// Output:
	// worker-1 may run: true
	// worker-2 may run: false
}

func ExampleSchema() {
	script, err := sqlstore.Schema(sqlstore.Postgres, 0)
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "CREATE TABLE") {
			fmt.Print(line)
		}
	}
	// Output:
	// CREATE TABLE IF NOT EXISTS warren_schema (
	// CREATE TABLE warren_idempotency_keys (
	// CREATE TABLE warren_idempotency_records (
}
