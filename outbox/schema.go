package outbox

import (
	"context"
	"database/sql"

	"github.com/warren/warren/internal/sqldb"
)

// Dialect names a kind of database: [Postgres] or [SQLite].
type Dialect = sqldb.Dialect

// The databases that [Schema] writes SQL for. Their values are "postgres" and "sqlite".
const (
	Postgres = sqldb.Postgres
	SQLite   = sqldb.SQLite
)

// The one index serves the relay, the spool and the cleanup, so a planner has no worse one to pick.
// A lease is not part of it: a row that is taken over keeps its place in line.
var schema = sqldb.Schema{
	Component: "outbox",
	Package:   "outbox",
	Versions: [][]string{{
		`CREATE TABLE warren_outbox (
	id {serial key},
	state text NOT NULL, -- pending, sent, failed or spooled
	spool text NOT NULL DEFAULT '', -- the queue that a spooled row was saved from
	created_at bigint NOT NULL, -- Unix microseconds, like all times here
	next_at bigint NOT NULL, -- of a pending row, its next attempt; of a sent or failed one, its last
	owner bigint, -- the relay that is sending it
	leased_until bigint NOT NULL DEFAULT 0,
	attempts integer NOT NULL DEFAULT 0,
	error text NOT NULL DEFAULT '',
	route text NOT NULL, -- JSON
	message text NOT NULL, -- JSON, without the body
	body {bytes} NOT NULL
)`,
		`CREATE INDEX warren_outbox_line ON warren_outbox (state, spool, next_at, id)`,
	}},
}

// Migrate creates the table warren_outbox, or brings it up to date. Every process may call it at
// its start, all at once. On PostgreSQL the table goes where the connection's search_path says.
func Migrate(ctx context.Context, db *sql.DB) error {
	return wrap("migrate", schema.Migrate(ctx, db))
}

// Schema returns what [Migrate] does as SQL, for a migration tool of your own. From is the
// version that the database has: 0 at first, and later the one in the table warren_schema.
func Schema(dialect Dialect, from int) (string, error) {
	script, err := schema.SQL(dialect, from)
	return script, wrap("print the schema", err)
}
