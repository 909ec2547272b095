package integration_test

import (
	"database/sql"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/warren/warren/inbox"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
)

// ledger is a vhost and a database with the ledger's tables.
type ledger struct {
	*rig.Rig
	ledgerSite
	db *sql.DB
}

func newLedger(t *testing.T, driver, dsn string, transfers int) *ledger {
	l := &ledger{Rig: rig.New(t)}
	l.ledgerSite = ledgerSite{broker: l.URL, driver: driver, dsn: dsn, transfers: transfers}
	l.Declare(ledgerQueue)
	var err error
	l.db, err = sql.Open(driver, dsn)
	l.Must(err)
	t.Cleanup(func() { _ = l.db.Close() })
	_, err = l.db.ExecContext(t.Context(), `
		CREATE TABLE transfers (id integer PRIMARY KEY, account integer, cents integer);
		CREATE TABLE applied (id integer, account integer, cents integer);
		CREATE TABLE balances (account integer PRIMARY KEY, cents bigint)`)
	l.Must(errors.Join(err, outbox.Migrate(t.Context(), l.db), inbox.Migrate(t.Context(), l.db)))
	return l
}

func (l *ledger) count(rows string) (n int) {
	l.T.Helper()
	l.Must(l.db.QueryRowContext(l.T.Context(), "SELECT count(*) FROM "+rows).Scan(&n))
	return n
}

func (l *ledger) awaitCount(rows string, atLeast int) {
	l.T.Helper()
	await.Until(l.T, strconv.Itoa(atLeast)+" of "+rows, func() bool { return l.count(rows) >= atLeast })
}

// audit waits until nothing is on its way, and checks that exactly the committed transfers are applied.
func (l *ledger) audit() {
	l.T.Helper()
	l.awaitCount("warren_outbox WHERE state = 'sent'", l.transfers)
	l.awaitCount("applied", l.transfers)
	l.AwaitReady(ledgerQueue.Name(), 0)
	for rows, want := range map[string]int{
		"transfers": l.transfers, "applied": l.transfers, "warren_outbox": l.transfers,
		"transfers WHERE id % " + strconv.Itoa(ledgerRollback) + " = 0":                                       0,
		"(SELECT * FROM transfers EXCEPT SELECT * FROM applied) AS lost":                                      0,
		"(SELECT account, sum(cents) FROM transfers GROUP BY account EXCEPT SELECT * FROM balances) AS wrong": 0,
	} {
		if got := l.count(rows); got != want {
			l.T.Errorf("%s: %d rows, want %d", rows, got, want)
		}
	}
	if dead := l.Ready(ledgerQueue.DeadLetters().Name()); dead > 0 {
		l.T.Errorf("%d dead letters", dead)
	}
}

func TestLedgerAppliesEachCommittedTransferOnceAcrossKills(t *testing.T) {
	t.Parallel()
	transfers, rounds := 4_000, 4
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		transfers, rounds = 20_000, 12
	}
	seed, err := strconv.ParseUint(os.Getenv("WARREN_TEST_SEED"), 10, 64)
	if err != nil {
		seed = rand.Uint64()
	}
	t.Logf("WARREN_TEST_SEED=%d", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	l := newLedger(t, "pgx", testenv.Postgres(t), transfers)

	// A process dies when its own kind of work has reached a random count.
	var killers []*ledgerVictim
	for _, v := range []ledgerVictim{
		{role: "producer", work: "transfers"}, {role: "relay", work: "warren_outbox WHERE state = 'sent'"},
		{role: "consumer", work: "applied"}, {role: "consumer", work: "applied"},
	} {
		for range rounds {
			v.moments = append(v.moments, 1+random.IntN(transfers*9/10))
		}
		slices.Sort(v.moments)
		v.kill = l.start(t, v.role)
		killers = append(killers, &v)
	}
	orphans := 0
	await.Within(t, 5*await.Timeout, "all the kills", func() bool {
		killers = slices.DeleteFunc(killers, func(v *ledgerVictim) bool {
			if l.count(v.work) >= v.moments[0] {
				time.Sleep(time.Duration(random.IntN(30_000)) * time.Microsecond) // out of step with the commit that was just seen
				if v.kill(); v.role == "relay" {
					orphans = max(orphans, l.count("warren_outbox WHERE owner IS NOT NULL"))
				}
				v.kill, v.moments = l.start(t, v.role), v.moments[1:]
			}
			return len(v.moments) == 0
		})
		return len(killers) == 0 || t.Failed()
	})
	l.audit()
	t.Logf("%d transfers, %d kills, up to %d rows at once in the hands of dead relays", transfers, 4*rounds, orphans)
}

type ledgerVictim struct {
	role, work string
	moments    []int
	kill       func()
}
