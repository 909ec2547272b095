package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren/warren/admin"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Count ready, pending, held, parked and dead messages",
		Long: `Show each queue's depth and consumers, and what waits in delays. It needs the management API,
whose counts are a few seconds old; one that the broker has not reported shows as ? (null in JSON).`,
		Example: `  warren status
  warren status --watch
  warren status --json | jq .pending`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if interval <= 0 {
				return usageError(cmd, errors.New("--interval must be above 0s"))
			}
			return a.withAdmin(cmd.Context(), func(client *admin.Client, _ string) error {
				status, err := client.Status(cmd.Context())
				switch {
				case err != nil:
					return err
				case watch:
					return a.watchStatus(cmd.Context(), client, status, interval)
				case a.json:
					return a.printJSON(status)
				}
				return a.printStatus(status)
			})
		},
	}
	cmd.Flags().BoolVar(&watch, "watch", false, "show it again and again, until interrupted; with --json, one line each time")
	durationFlag(cmd.Flags(), &interval, "interval", 5*time.Second, "the time between two looks of --watch")
	a.jsonFlag(cmd)
	return cmd
}

// watchStatus outlasts a broker that is away for a while.
func (a *app) watchStatus(ctx context.Context, client *admin.Client, status *admin.Status, interval time.Duration) (err error) {
	for {
		switch {
		case status == nil:
		case a.json:
			err = a.printJSONLine(status)
		default:
			if isTerminal(a.stdout) {
				fmt.Fprint(a.stdout, "\x1b[H\x1b[2J")
			}
			fmt.Fprintln(a.stdout, time.Now().Format(time.RFC3339))
			err = a.printStatus(status)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		var away error
		if status, away = client.Status(ctx); away != nil && ctx.Err() == nil {
			a.report(away)
		}
	}
}

func (a *app) printStatus(s *admin.Status) error {
	var queues, delays [][]string
	for _, q := range s.Queues {
		dead := "-"
		if q.Dead != nil {
			dead = q.Dead.String()
		}
		queues = append(queues, []string{q.Name, q.Type, q.Ready.String(), q.Unacked.String(), q.Consumers.String(), q.Held.String(), dead})
	}
	for _, d := range s.Delays {
		if d.Kind != "exit" || d.Held.N > 0 { // each destination has one or two, nearly always empty
			delays = append(delays, []string{d.Name, d.Kind, d.Pending.String(), d.Held.String()})
		}
	}
	for _, table := range []struct {
		header []string
		rows   [][]string
	}{
		{[]string{"QUEUE", "TYPE", "READY", "UNACKED", "CONSUMERS", "HELD", "DEAD"}, queues},
		{[]string{"DELAY", "KIND", "PENDING", "HELD"}, delays},
	} {
		if len(table.rows) > 0 {
			if err := a.printTable(table.header, table.rows); err != nil {
				return err
			}
			fmt.Fprintln(a.stdout)
		}
	}
	_, err := fmt.Fprintf(a.stdout, "%s pending, %s held, %s parked, %s dead\n", s.Pending, s.Held, s.Parked, s.Dead)
	return err
}
