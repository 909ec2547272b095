//go:build faults

package faults_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/rabbit"
)

// TestSoak prints the figures of docs/guarantees.md: make faults TEST='-v -run Soak'.
func TestSoak(t *testing.T) {
	long(t)
	began := time.Now()
	messages, count, rate := setting(t, "MESSAGES", 1_000_000), setting(t, "COUNT", 30), setting(t, "RATE", 5000)
	url, db := effectsDatabase(t)
	cluster := rabbit.NewCluster(t, brokerConfig(t))
	r := startRun(t, cluster.Nodes, plan{clientSpec: clientSpec{Database: url}, rate: rate, messages: messages, longest: 15 * time.Second})
	outlastCreation()

	faults := make([]fault, count)
	for i := range faults {
		faults[i] = everyFault[i%len(everyFault)]
	}
	r.random.Shuffle(count, func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	r.suffer(faults...)
	if err := r.finish().broken(); err != nil {
		t.Error(err)
	}
	checkEffects(t, db, &r.history)
	t.Logf("stock settings: %t; took %v", stock(t), time.Since(began).Round(time.Second))

	// The margins allow for the garbage collector and for handlers that happen to run, not for a leak.
	if heap := quarters(r.history.heap); heap[3] > heap[1]*3/2+8<<20 {
		t.Error("the client's heap grew over the run")
	}
	if n := quarters(r.history.goroutines); n[3] > n[1]+int64(count) {
		t.Error("the client's goroutines grew over the run")
	}
}

func effectsDatabase(t *testing.T) (url string, db *sql.DB) {
	url = testenv.Postgres(t)
	db, err := sql.Open("pgx", url)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	must(t, inbox.Migrate(t.Context(), db))
	_, err = db.ExecContext(t.Context(), "CREATE TABLE effects (job bigint)") // with no key, so that a second effect shows
	must(t, err)
	return url, db
}

func consumeWithInbox(ctx context.Context, conn *warren.Conn, url string, cfg consumer.Config) error {
	db, err := sql.Open("pgx", url)
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(2 * cfg.Concurrency)
	in, err := inbox.New(ctx, db, inbox.Config{})
	if err != nil {
		return err
	}
	cfg.AllowDuplicates = true // leaves every duplicate to the inbox
	return consumer.Run(ctx, conn, work, inbox.Handler(in, func(ctx context.Context, tx *sql.Tx, m consumer.Message[body]) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES ($1)", m.Body.ID); err != nil {
			return err
		}
		return handle(m)
	}), cfg)
}

func checkEffects(t *testing.T, db *sql.DB, h *history) {
	rows, err := db.QueryContext(t.Context(), "SELECT job FROM effects")
	must(t, err)
	defer rows.Close()
	effects := make([]int, len(h.records))
	for rows.Next() {
		var id int
		must(t, rows.Scan(&id))
		effects[id]++
	}
	must(t, rows.Err())
	var once, twice, missing int
	for id, r := range h.records {
		switch {
		case effects[id] > 1:
			twice++
		case effects[id] == 1:
			once++
		case r.outcome == confirmed && !r.dead:
			missing++
		}
	}
	if t.Logf("effects: %d once, %d more than once, %d missing", once, twice, missing); twice+missing > 0 {
		t.Fail()
	}
}
