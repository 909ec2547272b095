package inbox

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

var schema = sqldb.Schema{
	Component: "inbox",
	Package:   "inbox",
	Versions: [][]string{{
		`CREATE TABLE warren_inbox (
	id {bytes} PRIMARY KEY, -- a digest of the message's key and its scope
	expires_at bigint NOT NULL -- Unix microseconds
) {clustered}`,
		`CREATE INDEX warren_inbox_expiry ON warren_inbox (expires_at)`,
	}},
}

// Migrate creates the table warren_inbox, or brings it up to date. Every process may call it at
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
