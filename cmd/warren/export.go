package main

import (
	"github.com/spf13/cobra"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology/file"
)

func (a *app) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Print the vhost as a topology file",
		Long: `Print the vhost's exchanges, queues, bindings and policies as a file that plans to no change.
warren's own pieces appear as delay: and work:. It needs the management API.`,
		Example: `  warren export > shop.yaml
  warren export --json`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withAdmin(cmd.Context(), func(client *admin.Client, _ string) error {
				export, err := client.Export(cmd.Context())
				if err != nil {
					return err
				}
				for _, skipped := range export.Skipped {
					a.notef("skipped: %s", skipped)
				}
				if a.json {
					return file.WriteJSON(safeJSON{a.stdout}, export.Topology, export.Policies...)
				}
				return file.Write(a.stdout, export.Topology, export.Policies...)
			})
		},
	}
	a.jsonFlag(cmd)
	return cmd
}
