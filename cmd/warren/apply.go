package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology/file"
)

func (a *app) applyCommand() *cobra.Command {
	var opts admin.Options
	cmd := &cobra.Command{
		Use:   "apply FILE",
		Short: "Declare a topology file",
		Long: `Declare what is missing of a topology file. It is safe to repeat, finds conflicts before it
changes anything, and never deletes a message.

It needs only AMQP. With the management API it also checks and sets policies, and can prune and migrate.`,
		Example: `  warren apply shop.yaml
  warren apply --dry-run --prune definitions.json
  warren apply --migrate shop.yaml`,
		Args:              takes("FILE"),
		ValidArgsFunction: topologyFiles,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withTopology(cmd.Context(), args[0], func(client *admin.Client, f *file.File) error {
				bar := a.progress("migrating")
				opts.Progress = func(_ string, moved, total int) { bar.update(moved, total) }
				plan, err := client.Apply(cmd.Context(), f, opts)
				bar.done()
				if plan == nil || err != nil && !a.json {
					return err
				}
				state := "made"
				if opts.DryRun {
					state = "to make (dry run)"
				}
				return errors.Join(err, a.printPlan(plan, f, state, false))
			})
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&opts.Migrate, "migrate", false, "replace queues whose type or arguments changed, keeping their messages and bindings")
	flags.BoolVar(&opts.Prune, "prune", false, "remove the bindings of the file's queues that it does not list")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "check everything, and change nothing")
	a.jsonFlag(cmd)
	return cmd
}
