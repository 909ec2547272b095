package sqlstore_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/internal/storetest"
	"github.com/warren/warren/idempotency/sqlstore"
	"github.com/warren/warren/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pool(t testing.TB, driver, dsn string) *sql.DB {
	t.Helper()
	db, err := sql.Open(driver, dsn)
	must(t, err)
	t.Cleanup(func() { must(t, db.Close()) })
	return db
}

func open(t testing.TB, db *sql.DB) *sqlstore.Store {
	t.Helper()
	must(t, sqlstore.Migrate(t.Context(), db))
	store, err := sqlstore.New(t.Context(), db)
	must(t, err)
	return store
}

func file(t testing.TB) string { return filepath.Join(t.TempDir(), "store.db") }

func onBoth(t *testing.T, test func(*testing.T, sqlstore.Dialect, *sql.DB)) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) { test(t, sqlstore.Postgres, pool(t, "pgx", testenv.Postgres(t))) })
	t.Run("sqlite", func(t *testing.T) { test(t, sqlstore.SQLite, pool(t, "sqlite", file(t))) })
}

func TestPostgresKeepsTheContractThroughBothDrivers(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	pgx, pq := open(t, pool(t, "pgx", url)), open(t, pool(t, "postgres", url))
	t.Run("pgx first", func(t *testing.T) { storetest.Run(t, pgx, pq) })
	t.Run("pq first", func(t *testing.T) { storetest.Run(t, pq, pgx) })
}

func TestSerializablePostgresKeepsTheContract(t *testing.T) {
	t.Parallel()
	url := testenv.Postgres(t)
	_, err := pool(t, "pgx", url).ExecContext(t.Context(), `DO $$ BEGIN
		EXECUTE format('ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()); END $$`)
	must(t, err)
	storetest.Run(t, open(t, pool(t, "pgx", url)), open(t, pool(t, "postgres", url)))
}

func TestSQLiteKeepsTheContract(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{
		"default settings": "",
		"tuned":            "?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate",
	} {
		t.Run(name, func(t *testing.T) {
			dsn := file(t) + options
			storetest.Run(t, open(t, pool(t, "sqlite", dsn)), open(t, pool(t, "sqlite", dsn)))
		})
	}
	for _, dsn := range []string{":memory:", "file:contract?mode=memory&cache=shared"} {
		t.Run(dsn, func(t *testing.T) {
			db := pool(t, "sqlite", dsn)
			storetest.Run(t, open(t, db), open(t, db))
		})
	}
}

func TestPrintedSchemaServesInPlaceOfMigrate(t *testing.T) {
	onBoth(t, func(t *testing.T, dialect sqlstore.Dialect, db *sql.DB) {
		if _, err := sqlstore.New(t.Context(), db); err == nil || !strings.Contains(err.Error(), "call sqlstore.Migrate") {
			t.Fatalf("New without tables: %v", err)
		}
		script, err := sqlstore.Schema(dialect, 0)
		must(t, err)
		_, err = db.ExecContext(t.Context(), script)
		must(t, err)
		store, err := sqlstore.New(t.Context(), db)
		must(t, err)
		if got, err := store.Claim(t.Context(), "first", storetest.Keys(1), time.Hour); err != nil || got[0] != idempotency.Claimed {
			t.Fatalf("Claim = %v, %v", got, err)
		}
	})
}

func TestExpiredRowsAreDeletedInBoundedSteps(t *testing.T) {
	onBoth(t, func(t *testing.T, _ sqlstore.Dialect, db *sql.DB) {
		ctx, earlier := t.Context(), open(t, db)
		add := func(store *sqlstore.Store, keep time.Duration) {
			keys := storetest.Keys(1)
			_, err := store.Claim(ctx, "first", keys, keep)
			must(t, err)
			_, err = store.Swap(ctx, keys[0], nil, []byte("v"), keep)
			must(t, err)
		}
		count := func(table string) (n int) {
			must(t, db.QueryRowContext(ctx, "SELECT count(*) FROM warren_idempotency_"+table).Scan(&n))
			return n
		}
		add(earlier, time.Hour)
		add(earlier, -time.Second)
		must(t, earlier.Complete(ctx, "first", storetest.Keys(2500), -time.Second))

		store := open(t, db)
		add(store, time.Hour)
		if n := count("keys"); n < 1000 || n > 2000 {
			t.Errorf("one call left %d of 2,503 keys, want about 1,000 fewer", n)
		}
		add(store, time.Hour)
		add(store, time.Hour)
		if keys, records := count("keys"), count("records"); keys != 4 || records != 4 {
			t.Errorf("%d keys and %d records are left, want the 4 live ones of each", keys, records)
		}

		for range 8 {
			_, err := store.Claim(ctx, "crashed", storetest.Keys(400), -time.Second)
			must(t, err)
		}
		if n := count("keys"); n > 1500 {
			t.Errorf("%d keys pile up under steady load", n)
		}
	})
}

func TestFailureIsAnErrorAndNeverAnAnswer(t *testing.T) {
	onBoth(t, func(t *testing.T, _ sqlstore.Dialect, db *sql.DB) { storetest.ObeysContext(t, open(t, db)) })
}

func BenchmarkStore(b *testing.B) {
	for _, batch := range []int{1, 128} {
		b.Run(fmt.Sprint("postgres/batch=", batch), func(b *testing.B) {
			storetest.Benchmark(b, open(b, pool(b, "pgx", testenv.Postgres(b))), batch)
		})
		b.Run(fmt.Sprint("sqlite/batch=", batch), func(b *testing.B) {
			storetest.Benchmark(b, open(b, pool(b, "sqlite", file(b)+"?_pragma=journal_mode(WAL)")), batch)
		})
	}
}
