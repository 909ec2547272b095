package stored_test

import (
	"context"
	"database/sql"
	"errors"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/sqlstore"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/topology"
)

var commentOrSpace = regexp.MustCompile(`(--.*|\s)+`)

func statements(script string) []string {
	return strings.Split(commentOrSpace.ReplaceAllString(" "+script, " "), ";")
}

func TestSQLSchemas(t *testing.T) {
	t.Parallel()
	for _, dialect := range []outbox.Dialect{outbox.Postgres, outbox.SQLite} {
		var today string
		for _, schema := range []func(outbox.Dialect, int) (string, error){sqlstore.Schema, inbox.Schema, outbox.Schema} {
			script, err := schema(dialect, 0)
			require.NoError(t, err)
			today += script
		}
		sameLines(t, statements(sample(t, string(dialect)+".sql")), statements(today))
	}
}

func TestSQLRows(t *testing.T) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		const unhex = `CREATE FUNCTION unhex(text) RETURNS bytea LANGUAGE sql AS $$SELECT decode($1, 'hex')$$;`
		useRows(t, "pgx", testenv.Postgres(t), sample(t, "postgres.sql")+unhex)
	})
	t.Run("sqlite", func(t *testing.T) {
		useRows(t, "sqlite", filepath.Join(t.TempDir(), "v1.db")+"?_pragma=busy_timeout(10000)&_txlock=immediate", sample(t, "sqlite.sql"))
	})
}

// useRows makes a version-1 database without warren, upgrades it as a user would, and uses each row.
func useRows(t *testing.T, driver, dsn, schema string) {
	t.Parallel()
	ctx := t.Context()
	db, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	handled := consumer.Message[int]{IdempotencyKey: "17"}
	fingerprint, _ := handled.Fingerprint()
	_, err = db.ExecContext(ctx, schema+sample(t, "rows.sql"))
	require.NoError(t, err)
	_, err = db.ExecContext(ctx, `INSERT INTO warren_inbox VALUES ($1, 4102444800000000)`, fingerprint[:])
	require.NoError(t, err)
	require.NoError(t, errors.Join(sqlstore.Migrate(ctx, db), inbox.Migrate(ctx, db), outbox.Migrate(ctx, db)), frozen)

	store, err := sqlstore.New(ctx, db)
	require.NoError(t, err, frozen)
	statuses, err := store.Claim(ctx, "today", []idempotency.Key{{1}, {2}, {3}}, time.Hour)
	require.NoError(t, err, frozen)
	assert.Equal(t, []idempotency.Status{idempotency.Done, idempotency.Busy, idempotency.Claimed}, statuses, frozen)
	record, err := store.Load(ctx, idempotency.Key{1})
	require.NoError(t, err, frozen)
	assert.Equal(t, "{}", string(record), frozen)

	in, err := inbox.New(ctx, db, inbox.Config{})
	require.NoError(t, err, frozen)
	handler := inbox.Handler(in, func(context.Context, *sql.Tx, consumer.Message[int]) error { return nil })
	assert.ErrorIs(t, handler(ctx, handled), consumer.ErrDuplicate, frozen)

	useOutboxRows(t, db)
}

func useOutboxRows(t *testing.T, db *sql.DB) {
	box, err := outbox.New(t.Context(), db, outbox.Config{})
	require.NoError(t, err, frozen)
	counts, err := box.Counts(t.Context())
	require.NoError(t, err, frozen)
	require.Equal(t, outbox.Counts{Pending: 1, Sent: 1, Failed: 1, Spooled: 1, Oldest: due}, counts, frozen)

	r := rig.New(t)
	work := topology.Queue("work").Classic().Bind(topology.Exchange("shop", topology.Topic), "#")
	r.Declare(work)
	arrivals := rig.Listen[string](r, work, consumer.Config{})
	restored, err := box.Restore(t.Context(), r.Conn, "work", outbox.SpoolOptions{})
	require.NoError(t, err, frozen)
	require.Equal(t, 1, restored, frozen)

	var relay errgroup.Group
	relay.Go(func() error { return box.Relay(t.Context(), r.Conn) })
	t.Cleanup(func() { assert.NoError(t, relay.Wait()) })
	defer func() {
		if t.Failed() {
			t.Log(frozen) // a row that is misread may never arrive
		}
	}()
	for _, want := range [][]any{
		{"w1-ABCDEFGHIJKLMNOPQRST-4", "shop", "order.paid", "spooled", 3, map[string]any(nil)},
		{id, "shop", "order.created", "pending", 1, map[string]any{"tenant": int32(7)}},
	} {
		m := await.Receive(t, arrivals)
		assert.Equal(t, want, []any{m.ID, m.Exchange, m.Key, m.Body, m.Attempt, m.Headers})
	}
}
