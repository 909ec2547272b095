package sqlstore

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
	Component: "idempotency",
	Package:   "sqlstore",
	Versions: [][]string{{
		`CREATE TABLE warren_idempotency_keys (
	id {bytes} PRIMARY KEY,
	owner {bytes}, -- NULL once the key is completed
	expires_at bigint NOT NULL -- Unix microseconds
) {clustered}`,
		`CREATE INDEX warren_idempotency_keys_expiry ON warren_idempotency_keys (expires_at)`,
		`CREATE TABLE warren_idempotency_records (
	id {bytes} PRIMARY KEY,
	value {bytes} NOT NULL,
	expires_at bigint NOT NULL -- Unix microseconds
)`,
		`CREATE INDEX warren_idempotency_records_expiry ON warren_idempotency_records (expires_at)`,
	}},
}

// Migrate creates the store's tables, or brings them up to date. Every process may call it
// at its start, all at once. It refuses tables that a newer release of warren has made.
// On PostgreSQL the tables go where the connection's search_path says.
func Migrate(ctx context.Context, db *sql.DB) error {
	return wrap("migrate", schema.Migrate(ctx, db))
}

// Schema returns what [Migrate] does as SQL, for a migration tool of your own. From is the
// version that the database has: 0 at first, and later the one in the table warren_schema.
func Schema(dialect Dialect, from int) (string, error) {
	script, err := schema.SQL(dialect, from)
	return script, wrap("print the schema", err)
}
