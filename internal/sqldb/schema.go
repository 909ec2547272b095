package sqldb

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

const (
	createVersions = `CREATE TABLE IF NOT EXISTS warren_schema (
	component text PRIMARY KEY,
	version integer NOT NULL
)`
	setVersion = `INSERT INTO warren_schema (component, version) VALUES ('%s', %d)
	ON CONFLICT (component) DO UPDATE SET version = excluded.version`
	getVersion = `SELECT version FROM warren_schema WHERE component = $1`

	// One lock serves all components, since they share warren_schema. The number spells "warren".
	lockSchemas = `SELECT pg_advisory_xact_lock(131260431295854)`
)

var findVersions = map[Dialect]string{
	// to_regclass would answer from a cache that waiting for an advisory lock does not refresh.
	Postgres: `SELECT 1 FROM pg_class WHERE relname = 'warren_schema' AND pg_table_is_visible(oid)`,
	SQLite:   `SELECT 1 FROM sqlite_master WHERE name = 'warren_schema'`,
}

// Schema is the tables of one component, with their history.
type Schema struct {
	// Component names the row in the table warren_schema. It is a constant word.
	Component string
	// Package is the public package whose Migrate and Schema functions errors point to.
	Package string
	// Versions holds the statements, as for [Expand], that lead to version 1, 2 and so on.
	// A released version never changes.
	Versions [][]string
}

// Open is [Open] for a database that must have exactly this schema's latest version.
func (s Schema) Open(ctx context.Context, pool *sql.DB) (*DB, error) {
	db, have, err := s.inspect(ctx, pool)
	if err != nil {
		return nil, err
	}
	if have == len(s.Versions) {
		return db, nil
	}
	problem := fmt.Sprintf("the %s tables have version %d and this program needs %d", s.Component, have, len(s.Versions))
	if have == 0 {
		problem = fmt.Sprintf("the database has no %s tables", s.Component)
	}
	return nil, fmt.Errorf("%s: call %s.Migrate, or run the SQL from %[2]s.Schema", problem, s.Package)
}

// Migrate brings the tables to the latest version, in one transaction. Any number of
// processes may call it at once. With nothing to do, it only reads.
func (s Schema) Migrate(ctx context.Context, pool *sql.DB) error {
	db, have, err := s.inspect(ctx, pool)
	if err != nil || have == len(s.Versions) {
		return err
	}
	// Under a stricter isolation, the version read after the lock would be from before it.
	return db.Tx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx *sql.Tx) error {
		if db.Dialect == Postgres {
			if _, err := tx.ExecContext(ctx, lockSchemas); err != nil {
				return fmt.Errorf("wait for other migrations: %w", err)
			}
		}
		have, err := s.version(ctx, db.Dialect, tx)
		if err != nil {
			return err
		}
		for _, statement := range s.statements(db.Dialect, have) {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("migrate the %s tables from version %d: %w", s.Component, have, err)
			}
		}
		return nil
	})
}

// SQL returns the statements that Migrate would run on tables of the version from, which
// is 0 for none. It has no BEGIN or COMMIT, since migration tools add their own.
func (s Schema) SQL(d Dialect, from int) (string, error) {
	if err := d.check(); err != nil {
		return "", err
	}
	if from < 0 || from > len(s.Versions) {
		return "", fmt.Errorf("the %s tables have no version %d: start from 0 (no tables) to %d", s.Component, from, len(s.Versions))
	}
	var script strings.Builder
	fmt.Fprintf(&script, "-- warren's %s tables for %s, from version %d to %d\n", s.Component, d, from, len(s.Versions))
	for _, statement := range s.statements(d, from) {
		fmt.Fprintf(&script, "\n%s;\n", statement)
	}
	return script.String(), nil
}

func (s Schema) statements(d Dialect, from int) []string {
	if from == len(s.Versions) {
		return nil
	}
	all := []string{createVersions}
	for _, version := range s.Versions[from:] {
		for _, statement := range version {
			all = append(all, Expand(d, statement))
		}
	}
	return append(all, fmt.Sprintf(setVersion, s.Component, len(s.Versions)))
}

func (s Schema) inspect(ctx context.Context, pool *sql.DB) (db *DB, version int, err error) {
	if db, err = Open(ctx, pool); err != nil {
		return nil, 0, err
	}
	err = patiently(ctx, func() (err error) {
		version, err = s.version(ctx, db.Dialect, pool)
		return err
	})
	return db, version, err
}

// version returns the version in the database, 0 for none, and refuses one from the future.
func (s Schema) version(ctx context.Context, d Dialect, q querier) (int, error) {
	found, err := collect(ctx, q, Column[int], findVersions[d], nil)
	if len(found) > 0 && err == nil {
		found, err = collect(ctx, q, Column[int], Expand(d, getVersion), []any{s.Component})
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("read the version of the %s tables: %w", s.Component, err)
	case len(found) == 0:
		return 0, nil
	case found[0] < 0:
		return 0, fmt.Errorf("warren_schema gives the %s tables version %d, which never existed: correct that row", s.Component, found[0])
	case found[0] > len(s.Versions):
		return 0, fmt.Errorf("the %s tables have version %d and this program knows only %d: upgrade warren here",
			s.Component, found[0], len(s.Versions))
	}
	return found[0], nil
}
