package sqldb_test

import (
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/sqldb"
)

// notes returns the first versions of a schema. The second shows how often it ran; the third fails halfway.
func notes(versions int) sqldb.Schema {
	return sqldb.Schema{Component: "notes", Package: "notebook", Versions: [][]string{
		{"CREATE TABLE notes (id {serial key})"},
		{"ALTER TABLE notes ADD COLUMN body text", "INSERT INTO notes (body) VALUES ('once')"},
		{"DELETE FROM notes", "nonsense"},
	}[:versions]}
}

func expectSecondVersion(t *testing.T, d database) {
	t.Helper()
	db, err := notes(2).Open(t.Context(), d.pool(t))
	must(t, err)
	if got := query[string](t, db, "SELECT body FROM notes"); !slices.Equal(got, []string{"once"}) {
		t.Errorf("notes = %q", got)
	}
}

func TestManyProcessesMigrateAtOnce(t *testing.T) {
	onAll(t, func(t *testing.T, d database) {
		other := sqldb.Schema{Component: "other", Versions: [][]string{{"CREATE TABLE other (n integer)"}}}
		var processes errgroup.Group
		for range 5 {
			pool := d.pool(t)
			processes.Go(func() error { return notes(2).Migrate(t.Context(), pool) })
			processes.Go(func() error { return other.Migrate(t.Context(), pool) })
		}
		must(t, processes.Wait())
		expectSecondVersion(t, d)
	})
}

func TestOnlyTheProgramsVersionIsUsed(t *testing.T) {
	onAll(t, func(t *testing.T, d database) {
		ctx, pool := t.Context(), d.pool(t)
		_, err := notes(1).Open(ctx, pool)
		refused(t, err, "no notes tables: call notebook.Migrate, or run the SQL from notebook.Schema")

		must(t, notes(1).Migrate(ctx, pool))
		_, err = notes(2).Open(ctx, pool)
		refused(t, err, "version 1 and this program needs 2: call notebook.Migrate")

		must(t, notes(2).Migrate(ctx, pool))
		_, err = notes(1).Open(ctx, pool)
		refused(t, err, "version 2 and this program knows only 1: upgrade")
		refused(t, notes(1).Migrate(ctx, pool), "upgrade")

		refused(t, notes(3).Migrate(ctx, pool), "from version 2")
		expectSecondVersion(t, d)
	})
}

func TestPrintedSQLMigratesStepByStep(t *testing.T) {
	onAll(t, func(t *testing.T, d database) {
		pool := d.pool(t)
		for from := range 2 {
			script, err := notes(from+1).SQL(d.dialect, from)
			must(t, err)
			_, err = pool.ExecContext(t.Context(), script)
			must(t, err)
		}
		must(t, notes(2).Migrate(t.Context(), pool))
		expectSecondVersion(t, d)
	})
}

func TestSQLRefusesBadInput(t *testing.T) {
	t.Parallel()
	_, err := notes(1).SQL("mysql", 0)
	refused(t, err, `use "postgres" or "sqlite"`)
	for _, from := range []int{-1, 2} {
		_, err = notes(1).SQL(sqldb.SQLite, from)
		refused(t, err, "start from 0")
	}
}
