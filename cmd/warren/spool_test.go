package main

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func spoolBacklog(c *cli, n int) topology.QueueSpec {
	q := topology.Queue("orders")
	c.Declare(q)
	batch := make([]publisher.Message[int], n)
	for i := range batch {
		batch[i].Body = i
	}
	c.Must(publisher.New[int](c.Conn, q).PublishBatch(c.t.Context(), batch))
	c.AwaitReady("orders", n)
	return q
}

func TestSpoolMovesABacklogOutAndBack(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{
		"sqlite": func(testing.TB) string { return "back log?#%.db" }, "postgres": testenv.Postgres,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, db := online(t), database(t)
			q := spoolBacklog(c, 50)
			c.ok("spool", "save", "orders", "--db", db, "--limit", "20").prints("saved 20 messages from orders")
			c.AwaitReady("orders", 30)
			c.withEnv("WARREN_SPOOL_DB="+db).ok("spool", "save", "orders", "--json").prints(`"messages": 30`)
			c.ok("spool", "restore", "orders", "--db", db, "--dry-run").prints("would restore 50 messages to orders")
			c.AwaitReady("orders", 0)
			c.ok("spool", "restore", "orders", "--db", db, "--limit", "1").prints("restored 1 message to orders")
			c.ok("spool", "restore", "orders", "--db", db, "--rate", "500").prints("restored 49 messages")
			c.ok("spool", "restore", "orders", "--db", db).prints("restored 0 messages")
			arrivals := rig.Listen[int](c.Rig, q, consumer.Config{})
			for want := range 50 {
				if got := await.Receive(t, arrivals).Body; got != want {
					t.Fatalf("got message %d in place of %d", got, want)
				}
			}
			if file, err := os.Stat(filepath.Join(c.dir, db)); name == "sqlite" && runtime.GOOS != "windows" &&
				(err != nil || file.Mode().Perm() != 0o600 || file.Size() == 0) {
				t.Errorf("want a private file under the given name, got %v, %v", file, err)
			}
		})
	}
}

func TestSpoolChangesNothingOnADryRunOrBadInput(t *testing.T) {
	t.Parallel()
	c := online(t)
	spoolBacklog(c, 3)
	c.ok("spool", "save", "orders", "--db", "new.db", "--dry-run").prints("would save 3 messages from orders")
	c.run("spool", "restore", "orders", "--db", "new.db").exits(1).says(`no file "new.db"`)
	c.run("spool", "save", "orders").exits(1).says("--db is missing")
	c.run("spool", "save", "orders", "--db", ":memory:").exits(1).says("in memory")
	c.run("spool", "save", "orders", "--db", "new.db", "--limit", "0").exits(1).says("above 0")
	c.run("spool", "save", "orders", "--db", "host=db password=hunter2").exits(1).says("postgres://").omits("hunter2")
	c.run("spool", "save", "missing", "--db", "new.db", "--dry-run").exits(1).says("does not exist")
	if left, err := os.ReadDir(c.dir); err != nil || len(left) > 0 {
		t.Errorf("the folder holds %v, %v", left, err)
	}
	c.run("spool", "save", "orders", "--db", c.write("notes.txt", "These are notes, and no database.")).exits(1).says("not a database")
	c.AwaitReady("orders", 3)
}
