package integration_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/topology"
)

const (
	ledgerTellers  = 4
	ledgerAccounts = 100
	// Every fifth transfer is rolled back.
	ledgerRollback = 5
)

var ledgerQueue = topology.WorkQueue("transfers").Delayed(rig.SmallLadder)

// ledgerTransfer has a new amount at each try, so a message from a try that did not commit would show.
type ledgerTransfer struct{ ID, Account, Cents int }

// ledgerSite is what the processes of one test share.
type ledgerSite struct {
	broker, driver, dsn string
	transfers           int // to commit
}

// start runs the test binary as a producer, a relay or a consumer, until kill sends it SIGKILL.
func (s ledgerSite) start(t *testing.T, role string) (kill func()) {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), "LEDGER_ROLE="+role, "LEDGER_BROKER="+s.broker, "LEDGER_DRIVER="+s.driver,
		"LEDGER_DSN="+s.dsn, "LEDGER_TRANSFERS="+strconv.Itoa(s.transfers))
	cmd.Stderr = t.Output()
	if _, err = cmd.StdinPipe(); err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() == 2 {
			t.Errorf("the %s failed", role)
		}
	})
	t.Cleanup(kill)
	return kill
}

func init() {
	role := os.Getenv("LEDGER_ROLE")
	if role == "" {
		return
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends if the test dies
		os.Exit(0)
	}()
	if err := ledgerPlay(context.Background(), role); err != nil {
		fmt.Fprintln(os.Stderr, role+":", err)
		os.Exit(2)
	}
	os.Exit(0)
}

func ledgerPlay(ctx context.Context, role string) error {
	db, err := sql.Open(os.Getenv("LEDGER_DRIVER"), os.Getenv("LEDGER_DSN"))
	if err != nil {
		return err
	}
	db.SetMaxIdleConns(8)
	box, err := outbox.New(ctx, db, outbox.Config{})
	if err != nil {
		return err
	}
	if role == "producer" {
		var tellers errgroup.Group
		for teller := range ledgerTellers {
			tellers.Go(func() error {
				return ledgerProduce(ctx, db, outbox.NewPublisher[ledgerTransfer](box, ledgerQueue), teller)
			})
		}
		return tellers.Wait()
	}
	conn, err := warren.Dial(ctx, os.Getenv("LEDGER_BROKER"), warren.Config{})
	if err != nil {
		return err
	}
	if role == "relay" {
		return box.Relay(ctx, conn)
	}
	in, err := inbox.New(ctx, db, inbox.Config{})
	if err != nil {
		return err
	}
	// With the consumer's own store off, every copy reaches the inbox.
	return consumer.Run(ctx, conn, ledgerQueue, inbox.Handler(in, ledgerApply), consumer.Config{Concurrency: 4, AllowDuplicates: true})
}

// ledgerProduce makes one teller's share of the transfers, from where its last process got to.
func ledgerProduce(ctx context.Context, db *sql.DB, p *outbox.Publisher[ledgerTransfer], teller int) error {
	transfers, err := strconv.Atoi(os.Getenv("LEDGER_TRANSFERS"))
	if err != nil {
		return err
	}
	var id int
	err = db.QueryRowContext(ctx, "SELECT coalesce(max(id), $1) FROM transfers WHERE id % $2 = $1", teller, ledgerTellers).Scan(&id)
	for ; err == nil && id < transfers*ledgerRollback/(ledgerRollback-1); id += ledgerTellers {
		err = ledgerBook(ctx, db, p, ledgerTransfer{ID: id, Account: id % ledgerAccounts, Cents: rand.IntN(1_000_000)})
	}
	return err
}

func ledgerBook(ctx context.Context, db *sql.DB, p *outbox.Publisher[ledgerTransfer], t ledgerTransfer) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := p.Add(ctx, tx, "", t); err != nil {
		return err
	}
	err = tx.QueryRowContext(ctx, "INSERT INTO transfers VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING id", t.ID, t.Account, t.Cents).Scan(&t.ID)
	switch {
	case errors.Is(err, sql.ErrNoRows) || err == nil && t.ID%ledgerRollback == 0:
		return tx.Rollback()
	case err != nil:
		return err
	}
	return tx.Commit()
}

func ledgerApply(ctx context.Context, tx *sql.Tx, m consumer.Message[ledgerTransfer]) error {
	t := m.Body
	if _, err := tx.ExecContext(ctx, "INSERT INTO applied VALUES ($1, $2, $3)", t.ID, t.Account, t.Cents); err != nil {
		return err
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO balances VALUES ($1, $2)
		ON CONFLICT (account) DO UPDATE SET cents = balances.cents + excluded.cents`, t.Account, t.Cents)
	return err
}
