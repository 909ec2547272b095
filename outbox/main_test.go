package outbox_test

import (
	"context"
	"database/sql"
	"path/filepath"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	shop   = topology.Exchange("shop", topology.Topic)
	orders = topology.Queue("orders").Classic().Bind(shop, "order.#")
)

// fixture is a vhost and an empty database.
type fixture struct {
	*rig.Rig
	dialect outbox.Dialect
	db      *sql.DB
	box     *outbox.Outbox
}

func newFixture(t *testing.T, driver, dsn string) *fixture {
	f := &fixture{Rig: rig.New(t), dialect: outbox.Postgres}
	if driver == "sqlite" {
		f.dialect = outbox.SQLite
	}
	var err error
	f.db, err = sql.Open(driver, dsn)
	f.Must(err)
	t.Cleanup(func() { f.Must(f.db.Close()) })
	return f
}

func sqliteFile(t *testing.T) string {
	return filepath.Join(t.TempDir(), "shop.db") + "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate"
}

func onBoth(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) { t.Parallel(); test(t, newFixture(t, "pgx", testenv.Postgres(t))) })
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); test(t, newFixture(t, "sqlite", sqliteFile(t))) })
}

// open makes the outbox, and declares the parts.
func (f *fixture) open(cfg outbox.Config, parts ...topology.Part) *fixture {
	f.T.Helper()
	f.Must(outbox.Migrate(f.T.Context(), f.db))
	var err error
	f.box, err = outbox.New(f.T.Context(), f.db, cfg)
	f.Must(err)
	f.box.SetLease(time.Hour) // on a starved machine a lease could run out, and the copies would spoil exact counts
	f.Declare(parts...)
	return f
}

func (f *fixture) relay(conn *warren.Conn) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- f.box.Relay(ctx, conn) }()
	stop = sync.OnceFunc(func() {
		if cancel(); <-done != nil {
			f.T.Error("Relay returned an error")
		}
	})
	f.T.Cleanup(stop)
	return stop
}

// add commits the messages 0 to n-1 in one transaction.
func (f *fixture) add(to topology.Destination, key string, n int, opts ...publisher.Option) {
	f.T.Helper()
	tx, err := f.db.BeginTx(f.T.Context(), nil)
	f.Must(err)
	p := outbox.NewPublisher[int](f.box, to, opts...)
	for i := range n {
		f.Must(p.Add(f.T.Context(), tx, key, i))
	}
	f.Must(tx.Commit())
}

func (f *fixture) exec(statement string) {
	f.T.Helper()
	_, err := f.db.ExecContext(f.T.Context(), statement)
	f.Must(err)
}

func (f *fixture) counts() outbox.Counts {
	f.T.Helper()
	counts, err := f.box.Counts(f.T.Context())
	f.Must(err)
	return counts
}

func (f *fixture) awaitCounts(want outbox.Counts) {
	f.T.Helper()
	var got outbox.Counts
	defer func() {
		if got != want {
			f.T.Logf("counts are %+v, want %+v", got, want)
		}
	}()
	await.Until(f.T, "the rows' states", func() bool {
		got = f.counts()
		got.Oldest = want.Oldest
		return got == want
	})
}

func (f *fixture) list(state outbox.State) []outbox.Row {
	f.T.Helper()
	rows, err := f.box.List(f.T.Context(), outbox.Filter{State: state})
	f.Must(err)
	return rows
}

func inOrder(t *testing.T, arrivals <-chan rig.Arrival[int], n int) {
	t.Helper()
	for want := range n {
		if got := await.Receive(t, arrivals).Body; got != want {
			t.Fatalf("got message %d in place of %d", got, want)
		}
	}
}
