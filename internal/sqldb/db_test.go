package sqldb_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/warren/warren/internal/sqldb"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want an error with %q", err, text)
	}
}

// database is an empty database, to which each call of pool connects as another process would.
type database struct {
	dialect     sqldb.Dialect
	driver, dsn string
}

func sqliteFile(t *testing.T) database {
	return database{sqldb.SQLite, "sqlite", filepath.Join(t.TempDir(), "test.db")}
}

func (d database) pool(t *testing.T) *sql.DB {
	t.Helper()
	pool, err := sql.Open(d.driver, d.dsn)
	must(t, err)
	t.Cleanup(func() { must(t, pool.Close()) })
	return pool
}

func open(t *testing.T, pool *sql.DB, setup ...string) *sqldb.DB {
	t.Helper()
	db, err := sqldb.Open(t.Context(), pool)
	must(t, err)
	for _, statement := range setup {
		_, err := db.Exec(t.Context(), sqldb.Expand(db.Dialect, statement))
		must(t, err)
	}
	return db
}

func query[T any](t *testing.T, db *sqldb.DB, statement string, args ...any) []T {
	t.Helper()
	all, err := sqldb.Returning(t.Context(), db, sqldb.Column[T], sqldb.Expand(db.Dialect, statement), args...)
	must(t, err)
	return all
}

func onAll(t *testing.T, test func(*testing.T, database)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, sqliteFile(t)) })
	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) { test(t, database{sqldb.Postgres, driver, testenv.Postgres(t)}) })
	}
}

func TestFragmentsMeanTheSameEverywhere(t *testing.T) {
	onAll(t, func(t *testing.T, d database) {
		db := open(t, d.pool(t), "CREATE TABLE t (id {serial key}, k {bytes})")
		if db.Dialect != d.dialect {
			t.Fatalf("dialect = %q", db.Dialect)
		}
		keys := [][16]byte{{0, '"', '\\'}, {0xff}, {15: 1}}
		ids := query[int64](t, db, "INSERT INTO t (k) SELECT item FROM {keys $1} AS batch RETURNING id", sqldb.Keys(d.dialect, keys))
		if slices.Sort(ids); !slices.Equal(ids, []int64{1, 2, 3}) {
			t.Fatalf("ids = %v", ids)
		}
		got := query[[]byte](t, db, "SELECT k FROM t WHERE id IN {ints $2} AND k <> $1 {skip locked}", keys[1][:], sqldb.Ints(d.dialect, []int64{-7, 1, 2}))
		if len(got) != 1 || [16]byte(got[0]) != keys[0] {
			t.Errorf("selected %x, want %x", got, keys[0])
		}
		if now := time.UnixMicro(query[int64](t, db, "SELECT {now}")[0]); time.Since(now).Abs() > time.Hour {
			t.Errorf("the database's clock reads %v", now)
		}
	})
}

func TestTxCommitsOnlyOnSuccess(t *testing.T) {
	onAll(t, func(t *testing.T, d database) {
		db, failure := open(t, d.pool(t), "CREATE TABLE t (n integer)"), errors.New("failure")
		insert := func(n string, end func() error) error {
			return db.Tx(t.Context(), nil, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(t.Context(), "INSERT INTO t VALUES ("+n+")")
				must(t, err)
				return end()
			})
		}
		if err := insert("1", func() error { return failure }); !errors.Is(err, failure) {
			t.Errorf("Tx = %v", err)
		}
		func() {
			defer func() { _ = recover() }()
			_ = insert("2", func() error { panic(failure) })
		}()
		must(t, insert("3", func() error { return nil }))
		if got := query[int](t, db, "SELECT n FROM t"); !slices.Equal(got, []int{3}) {
			t.Errorf("rows = %v", got)
		}
	})
}

func TestSQLiteTransactionsRunOnceAmongReadersAndWriters(t *testing.T) {
	t.Parallel()
	d, ctx := sqliteFile(t), t.Context()
	first := open(t, d.pool(t), "CREATE TABLE t (n integer)", "INSERT INTO t VALUES (0)")
	var calls atomic.Int32
	increment := func(tx *sql.Tx) error {
		calls.Add(1)
		var n int
		if err := tx.QueryRowContext(ctx, "SELECT n FROM t").Scan(&n); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "UPDATE t SET n = ?", n+1)
		return err
	}
	var workers errgroup.Group
	for _, db := range []*sqldb.DB{first, open(t, d.pool(t)), open(t, d.pool(t))} {
		for range 20 {
			workers.Go(func() error { return db.Tx(ctx, nil, increment) })
			workers.Go(func() error {
				_, err := sqldb.Query(ctx, db, sqldb.Column[int], "SELECT n FROM t")
				return err
			})
		}
	}
	must(t, workers.Wait())
	if n := query[int](t, first, "SELECT n FROM t")[0]; n != 60 || calls.Load() != 60 {
		t.Errorf("60 transactions ran %d times and counted to %d", calls.Load(), n)
	}
}

func TestWaitForSQLiteEndsWithTheContext(t *testing.T) {
	t.Parallel()
	for _, blocker := range []string{"INSERT INTO t VALUES (0)", "SELECT * FROM t"} {
		d := sqliteFile(t)
		db := open(t, d.pool(t), "CREATE TABLE t (n integer)")
		tx, err := d.pool(t).BeginTx(t.Context(), nil)
		must(t, err)
		_, err = tx.ExecContext(t.Context(), blocker)
		must(t, err)

		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		_, err = db.Exec(ctx, "INSERT INTO t VALUES (1)")
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("behind %q: %v", blocker, err)
		}
		must(t, tx.Rollback())
		if got := query[int](t, db, "SELECT n FROM t"); len(got) != 0 {
			t.Errorf("behind %q, the write that failed left %v", blocker, got)
		}
	}
}

func TestPoolOfPrivateDatabasesBecomesOne(t *testing.T) {
	t.Parallel()
	for dsn, limit := range map[string]int{":memory:": 1, "": 1, "file:one?mode=memory&cache=shared": 0, sqliteFile(t).dsn: 0} {
		pool := database{driver: "sqlite", dsn: dsn}.pool(t)
		_, err := pool.ExecContext(t.Context(), "CREATE TABLE mine (n integer)")
		must(t, err)
		db := open(t, pool)
		if got := pool.Stats().MaxOpenConnections; got != limit {
			t.Errorf("%q is limited to %d connections, want %d", dsn, got, limit)
		}
		if got := query[string](t, db, "SELECT name FROM sqlite_master"); !slices.Equal(got, []string{"mine"}) {
			t.Errorf("%q has the tables %v", dsn, got)
		}
	}
}

func TestCancelledCallsLeaveSQLiteUsable(t *testing.T) {
	t.Parallel()
	for _, dsn := range []string{":memory:", sqliteFile(t).dsn} {
		db := open(t, database{driver: "sqlite", dsn: dsn}.pool(t), "CREATE TABLE t (n integer)")
		for n := range 200 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(n)*3*time.Microsecond)
			_, err := db.Exec(ctx, "INSERT INTO t VALUES (?)", n)
			cancel()
			if err != nil && !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("%q: %v", dsn, err)
			}
			if found := query[int](t, db, "SELECT n FROM t WHERE n = $1", n); err == nil && len(found) != 1 {
				t.Fatalf("%q: a write that succeeded left %v", dsn, found)
			}
		}
	}
}

func TestATransactionThatItsContextEndsSaysSo(t *testing.T) {
	t.Parallel()
	db := open(t, sqliteFile(t).pool(t))
	ctx, cancel := context.WithCancel(t.Context())
	err := db.Tx(ctx, nil, func(tx *sql.Tx) (err error) {
		cancel()
		await.Until(t, "the rollback", func() bool {
			_, err = tx.ExecContext(t.Context(), "SELECT 1")
			return err != nil
		})
		return err
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Tx returned: %v", err)
	}
}

func TestOpenNamesTheCause(t *testing.T) {
	t.Parallel()
	_, err := sqldb.Open(t.Context(), nil)
	refused(t, err, "sql.Open")
	_, err = sqldb.Open(t.Context(), database{driver: "sqlite", dsn: filepath.Join(t.TempDir(), "missing", "test.db")}.pool(t))
	refused(t, err, "unable to open database file")
}
