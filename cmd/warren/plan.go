package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology/file"
)

func (a *app) planCommand() *cobra.Command {
	var opts admin.Options
	cmd := &cobra.Command{
		Use:   "plan FILE",
		Short: "Show what apply would change",
		Long: `Compare a topology file with the broker, over the management API, and change nothing.

It exits 0 for no change, 2 for changes, and 1 for an error or a file that cannot be applied.`,
		Example: `  warren plan shop.yaml
  warren plan --prune --json definitions.json`,
		Args:              takes("FILE"),
		ValidArgsFunction: topologyFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withTopology(cmd.Context(), args[0], func(client *admin.Client, f *file.File) error {
				plan, err := client.Plan(cmd.Context(), f, opts)
				if errors.Is(err, admin.ErrNoManagement) {
					return fmt.Errorf("`warren apply --dry-run` finds conflicts and missing pieces over AMQP alone; for a full plan, %w", err)
				} else if err != nil {
					return err
				}
				if err := a.printPlan(plan, f, "to make", true); err != nil {
					return err
				}
				if err := plan.Err(); err != nil || len(plan.Changes) == 0 {
					return err
				}
				return exitChanges
			})
		},
	}
	cmd.Flags().BoolVar(&opts.Prune, "prune", false, "count the bindings that apply --prune would remove as changes")
	a.jsonFlag(cmd)
	return cmd
}

var actionColours = map[admin.Action]colour{
	admin.Create: green, admin.Update: yellow, admin.Replace: yellow, admin.Resume: yellow, admin.Remove: red, admin.Conflict: red,
}

// printPlan prints the changes and a summary. In full, it adds the fixes and what is not in the file.
func (a *app) printPlan(plan *admin.Plan, f *file.File, state string, full bool) error {
	for _, note := range plan.Notes {
		a.notef("note: %s", note)
	}
	if a.json {
		return a.printJSON(struct {
			*admin.Plan
			Skipped []file.Skipped `json:"skipped,omitempty"`
		}{plan, f.Skipped})
	}
	for _, change := range plan.Changes {
		a.printItem(actionColours[change.Action], string(change.Action), change.Item)
		for _, field := range change.Fields {
			a.printIndented(safe(fmt.Sprintf("%s: %s -> %s", field.Name, field.Old, field.New)))
		}
		if change.Action == admin.Replace {
			a.printIndented("messages at stake: " + change.Messages.String())
		}
		if full && change.Fix != "" {
			a.printIndented(change.Fix)
		}
	}
	if full {
		for _, item := range plan.Unlisted {
			a.printItem(bold, "unlisted", item)
		}
	}
	summary := "No changes."
	if n := len(plan.Changes); n > 0 {
		summary = fmt.Sprintf("%s %s.", counted(n, "change"), state)
	}
	if plan.QueueLimit.Known {
		summary += fmt.Sprintf(" Queues in the vhost: %s, of at most %s.", plan.Queues, plan.QueueLimit)
	} else if plan.Queues.Known {
		summary += fmt.Sprintf(" Queues in the vhost: %s, with no limit.", plan.Queues)
	}
	_, err := fmt.Fprintln(a.stdout, summary)
	return err
}

func (a *app) printItem(c colour, verb string, item admin.Item) {
	text := fmt.Sprintf("%-8s  %s", item.Kind, item.Name)
	if item.Detail != "" {
		text += " (" + item.Detail + ")"
	}
	fmt.Fprintf(a.stdout, "%s  %s\n", a.paint(c, fmt.Sprintf("%-8s", verb)), safe(text))
}
