package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/warren/warren/deadletter"
)

// dead holds the flags of the dead commands.
type dead struct {
	*app
	opts              deadletter.Options
	raw, yes, restore bool
	to, from          string
	bar               progress
}

func (a *app) deadCommand() *cobra.Command {
	d := &dead{app: a}
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "Look at, replay, export and purge dead letters",
		Long: `Look at, replay, export and purge dead letters.

QUEUE is a work queue, its dead queue, or warren.parked. Both orders and orders.dead mean the dead
queue, never the live one. Any other queue needs --raw. A command covers only the messages that are
there when it starts.`,
		Example: `  warren dead list orders
  warren dead replay orders --error timeout --rate 50`,
		Args: takes(),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags := cmd.PersistentFlags()
	flags.StringArrayVar(&d.opts.IDs, "id", nil, "only the message with this `id` or idempotency key; may be repeated")
	flags.StringVar(&d.opts.Error, "error", "", "only messages whose error or reason holds this `text`, in any case")
	flags.StringVar(&d.opts.Key, "key", "", "only messages with this routing `key`")
	durationFlag(flags, &d.opts.OlderThan, "older-than", 0, "only messages that died longer ago than this")
	durationFlag(flags, &d.opts.NewerThan, "newer-than", 0, "only messages that died more recently than this")
	flags.IntVar(&d.opts.Limit, "limit", 0, "at most `N` of the matching messages, from the oldest")
	flags.BoolVar(&d.raw, "raw", false, "take QUEUE as it is named, though it is not warren's dead queue")
	a.jsonFlag(cmd)

	replay := d.command("replay", "Send dead letters back to the queue in which they failed", d.replay,
		`  warren dead replay orders --newer-than 2h --rate 50
  warren dead replay orders --from fixed.jsonl
  warren dead replay warren.parked
  warren dead replay audit.expired --raw --to audit`)
	flags = replay.Flags()
	flags.Float64Var(&d.opts.Rate, "rate", 0, "at most `N` messages a second")
	flags.StringVar(&d.from, "from", "", "send the lines of this edited export `FILE`, or - for standard input, in place of their originals")
	flags.BoolVar(&d.restore, "restore", false, "with --from, also send lines whose originals are gone")
	flags.StringVar(&d.to, "to", "", "with --raw, the `QUEUE` in which the messages failed")
	purge := d.command("purge", "Delete dead letters", d.purge, "  warren dead purge orders --older-than 30d --yes")
	purge.Flags().BoolVar(&d.yes, "yes", false, "do not ask first")
	for _, changing := range []*cobra.Command{replay, purge} {
		changing.Flags().BoolVar(&d.opts.DryRun, "dry-run", false, "count the messages, and change nothing")
	}
	cmd.AddCommand(
		d.command("list", "Count dead letters by their error", d.list, "  warren dead list orders --newer-than 1d"),
		d.command("show", "Print dead letters in full", d.show, "  warren dead show orders --error timeout --limit 3"),
		d.command("export", "Print dead letters as lines of JSON, to keep or to edit", d.export, "  warren dead export orders > dead.jsonl"),
		replay, purge,
	)
	return cmd
}

func (d *dead) command(name, short string, run func(context.Context, *deadletter.Queue) error, example string) *cobra.Command {
	return &cobra.Command{
		Use: name + " QUEUE", Short: short, Example: example, Args: takes("QUEUE"), ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := d.checkFlags(cmd); err != nil {
				return usageError(cmd, err)
			}
			ctx := cmd.Context()
			conn, err := d.dial(ctx)
			if err != nil {
				return err
			}
			defer conn.Close()
			var q *deadletter.Queue
			if d.raw {
				q, err = deadletter.OpenRaw(ctx, conn, args[0], d.to)
			} else if q, err = deadletter.Open(ctx, conn, args[0]); errors.Is(err, deadletter.ErrNoDeadQueue) {
				err = fmt.Errorf("%w: pass --raw to work on its own messages", err)
			}
			if err != nil {
				return err
			}
			d.bar = d.progress(q.Name())
			defer d.bar.done()
			d.opts.Progress = d.bar.update
			return run(ctx, q)
		},
	}
}

func (d *dead) checkFlags(cmd *cobra.Command) error {
	// An unset variable in a script must not turn into "every message".
	for name, void := range map[string]bool{
		"error": d.opts.Error == "", "key": d.opts.Key == "", "from": d.from == "",
		"limit": d.opts.Limit <= 0, "rate": !(d.opts.Rate > 0), "newer-than": d.opts.NewerThan <= 0,
	} {
		if f := cmd.Flag(name); f != nil && f.Changed && void {
			return fmt.Errorf("--%s cannot be %q: give it a value that narrows something, or leave it out", name, f.Value)
		}
	}
	switch {
	case d.to != "" && !d.raw:
		return errors.New("--to needs --raw: a work queue's dead letters go back to that queue alone")
	case d.raw && d.to == "" && cmd.Name() == "replay":
		return errors.New("--raw needs --to, the queue in which the messages failed: `dead list` shows it")
	case d.restore && d.from == "":
		return errors.New("--restore needs --from")
	}
	return nil
}

func (d *dead) export(ctx context.Context, q *deadletter.Queue) error {
	d.hideBarAmongOutput()
	result, err := q.Export(ctx, safeJSON{d.stdout}, d.opts)
	d.bar.done()
	if err == nil {
		d.notef("%d of %s in %s", result.Matched, counted(result.Total, "message"), safe(q.Name()))
	}
	return err
}

func (d *dead) hideBarAmongOutput() {
	if isTerminal(d.stdout) {
		d.opts.Progress = nil
	}
}

func (d *dead) replay(ctx context.Context, q *deadletter.Queue) error {
	if d.from == "" {
		result, err := q.Replay(ctx, d.opts)
		return d.conclude(q, "replay", "replayed", result, err)
	}
	var export io.Reader
	if d.from == "-" {
		export = interruptible(ctx, d.stdin)
	} else {
		file, err := os.Open(d.from)
		if err != nil {
			return err
		}
		defer file.Close()
		export = file
	}
	replay := q.ReplayExport
	if d.restore {
		replay = q.Restore
	}
	result, err := replay(ctx, export, d.opts)
	if errors.Is(err, deadletter.ErrMissing) {
		err = fmt.Errorf("%w; pass --restore to send them all the same", err)
	}
	return d.conclude(q, "replay", "replayed", result, err)
}

func (d *dead) purge(ctx context.Context, q *deadletter.Queue) error {
	if !d.yes && !d.opts.DryRun {
		count := d.opts
		count.DryRun = true
		result, err := q.Purge(ctx, count)
		if err != nil || result.Matched == 0 {
			return d.conclude(q, "purge", "purged", result, err)
		}
		d.bar.done()
		if err := d.confirm(ctx, fmt.Sprintf("Delete %s from %s for good?", counted(result.Matched, "message"), q.Name())); err != nil {
			return err
		}
		d.opts.Limit = result.Matched // and none that died while the question stood
	}
	result, err := q.Purge(ctx, d.opts)
	return d.conclude(q, "purge", "purged", result, err)
}

// conclude prints what was done, also where an error ended it early.
func (d *dead) conclude(q *deadletter.Queue, verb, past string, r deadletter.Result, err error) error {
	d.bar.done()
	if err != nil && r == (deadletter.Result{}) {
		return err
	}
	if d.json {
		return errors.Join(err, d.printJSON(struct {
			Queue  string `json:"queue"`
			DryRun bool   `json:"dry_run"`
			deadletter.Result
		}{q.Name(), d.opts.DryRun, r}))
	}
	n, restored := r.Removed, r.Restored
	if d.opts.DryRun {
		past, n, restored = "would "+verb, max(r.Matched-r.Failed, 0), r.Missing
	}
	line := fmt.Sprintf("%s %d of %s in %s", past, n, counted(r.Total, "message"), safe(q.Name()))
	if d.restore {
		line += fmt.Sprintf(", and %d from the export alone", restored)
	}
	_, printing := fmt.Fprintln(d.stdout, line)
	return errors.Join(err, printing)
}
