package outbox

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"time"

	"github.com/warren/warren/internal/sqldb"
)

// byIndexSQL keeps PostgreSQL on the indexes for one transaction. An outbox swings between empty
// and huge faster than its statistics follow, and a plan made for the one is ruinous for the other.
const byIndexSQL = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_sort', 'off', true), set_config('jit', 'off', true),
	set_config('plan_cache_mode', 'force_custom_plan', true)`

// table runs statements on warren_outbox.
type table struct {
	*sqldb.DB
	lease    time.Duration
	expanded sync.Map
}

// sql is [sqldb.Expand] with a memory, and with {ids}: the rows whose ids are in $1.
func (t *table) sql(statement string) string {
	if known, ok := t.expanded.Load(statement); ok {
		return known.(string)
	}
	ids := "id IN {ints $1}"
	if t.Dialect == Postgres {
		ids = "id = ANY (CAST($1 AS bigint[]))" // a subquery would leave the planner a join to get wrong
	}
	text := sqldb.Expand(t.Dialect, strings.ReplaceAll(statement, "{ids}", ids))
	t.expanded.Store(statement, text)
	return text
}

func (t *table) ids(ids []int64) string { return sqldb.Ints(t.Dialect, ids) }

// write runs fn in a transaction whose statements reach their rows through an index.
func (t *table) write(ctx context.Context, fn func(*sql.Tx) error) error {
	return t.Tx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) error {
		if t.Dialect == Postgres {
			if _, err := tx.ExecContext(ctx, byIndexSQL); err != nil {
				return err
			}
		}
		return fn(tx)
	})
}

// change runs a statement on the rows with the given ids, which it gets as $1.
func (t *table) change(ctx context.Context, tx *sql.Tx, statement string, ids []int64, args ...any) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := tx.ExecContext(ctx, t.sql(statement), append([]any{t.ids(ids)}, args...)...)
	return err
}
