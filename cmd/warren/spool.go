package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren/warren"
	"github.com/warren/warren/outbox"
)

// spoolMove is one direction of the spool.
type spoolMove struct {
	verb, past, preposition string
	creates                 bool // the database and its table, if they are missing
	move                    func(*outbox.Outbox, context.Context, *warren.Conn, string, outbox.SpoolOptions) (int, error)
}

func (a *app) spoolCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "spool",
		Short: "Move a queue's backlog into a database, and back",
		Example: `  warren spool save orders --db backlog.db
  warren spool restore orders --db backlog.db --rate 200`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	a.jsonFlag(cmd)
	cmd.AddCommand(
		a.spoolMoveCommand(spoolMove{"save", "saved", "from", true, (*outbox.Outbox).Save}, &cobra.Command{
			Short: "Move a queue's messages into a database, acking each batch after its commit",
			Example: `  warren spool save orders --db backlog.db
  warren spool save orders.dead --db postgres://localhost/ops --limit 10000`,
		}),
		a.spoolMoveCommand(spoolMove{"restore", "restored", "to", false, (*outbox.Outbox).Restore}, &cobra.Command{
			Short: "Feed saved messages back, in order, to the queue that they came from",
			Example: `  warren spool restore orders --db backlog.db --dry-run
  warren spool restore orders --db backlog.db --rate 200`,
		}),
	)
	return cmd
}

func (a *app) spoolMoveCommand(m spoolMove, cmd *cobra.Command) *cobra.Command {
	var where string
	var opts outbox.SpoolOptions
	cmd.Use, cmd.Args = m.verb+" QUEUE --db FILE_OR_URL", takes("QUEUE")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch where = cmp.Or(where, os.Getenv("WARREN_SPOOL_DB")); {
		case where == "":
			return usageError(cmd, errors.New("--db is missing: give an SQLite file's path or a postgres:// URL"))
		case where == ":memory:":
			return errors.New("a database in memory ends with the command, and the messages with it: give --db a file's path")
		case cmd.Flags().Changed("limit") && opts.Limit < 1 || cmd.Flags().Changed("rate") && !(opts.Rate > 0):
			return usageError(cmd, errors.New("--limit and --rate must be above 0: leave them out for no limit"))
		}
		return a.spool(cmd.Context(), m, args[0], where, opts)
	}
	flags := cmd.Flags()
	flags.StringVar(&where, "db", "", "an SQLite file or a postgres:// URL, as `FILE_OR_URL` (default $WARREN_SPOOL_DB)")
	flags.IntVar(&opts.Limit, "limit", 0, "move only the oldest `N` messages")
	flags.Float64Var(&opts.Rate, "rate", 0, "move at most `N` messages a second")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "only count the messages that would be moved")
	return cmd
}

func (a *app) spool(ctx context.Context, m spoolMove, queue, where string, opts outbox.SpoolOptions) error {
	conn, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if m.creates && opts.DryRun {
		where = ":memory:" // only the broker is asked, and nothing may be created
	} else if err := prepareSpoolFile(where, m.creates); err != nil {
		return err
	}
	db, err := a.openDatabase(ctx, where)
	if err != nil {
		return err
	}
	defer db.Close()
	if m.creates {
		if err := outbox.Migrate(ctx, db); err != nil {
			return err
		}
	}
	box, err := outbox.New(ctx, db, outbox.Config{})
	if err != nil {
		return fmt.Errorf("--db must name the database that spool save wrote to: %w", err)
	}

	bar := a.progress(m.verb)
	opts.Progress = bar.update
	moved, err := m.move(box, ctx, conn, queue, opts)
	bar.done()
	if err != nil && moved == 0 {
		return err
	}
	return errors.Join(err, a.printSpooled(m, queue, moved, opts.DryRun))
}

// prepareSpoolFile makes a new file private, since it will hold messages, and takes a missing one for a typo.
func prepareSpoolFile(where string, create bool) error {
	if strings.Contains(where, "://") {
		return nil
	}
	if strings.HasPrefix(where, "file:") || strings.Contains(where, "password=") {
		return errors.New("--db takes a plain path or a postgres:// URL, and no connection string")
	}
	mode := os.O_RDWR
	if create {
		mode |= os.O_CREATE
	}
	f, err := os.OpenFile(where, mode, 0o600)
	if errors.Is(err, fs.ErrNotExist) && !create {
		return fmt.Errorf("there is no file %q: give --db the one that spool save wrote to", where)
	} else if err != nil {
		return err
	}
	return f.Close()
}

func (a *app) printSpooled(m spoolMove, queue string, moved int, dryRun bool) error {
	if a.json {
		return a.printJSON(struct {
			Queue    string `json:"queue"`
			Messages int    `json:"messages"`
			DryRun   bool   `json:"dry_run"`
		}{queue, moved, dryRun})
	}
	did := m.past
	if dryRun {
		did = "would " + m.verb
	}
	_, err := fmt.Fprintln(a.stdout, did, counted(moved, "message"), m.preposition, safe(queue))
	return err
}
