package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren/warren/admin"
)

func (a *app) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what would lose or hold up messages, and say how to fix it",
		Long: `Look for policies that break delays, missing pieces, held messages, alarms, queues without
consumers, and use of the delayed-message plugin. It needs the management API, and changes nothing.

It exits 1 if it finds a fault; warnings and advice alone exit 0.`,
		Example: `  warren doctor
  warren doctor --json | jq '.findings[] | select(.severity == "fault")'`,
		Args:              takes(),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withAdmin(cmd.Context(), func(client *admin.Client, _ string) error {
				findings, err := client.Doctor(cmd.Context())
				if err != nil {
					return err
				}
				return a.printDiagnosis(findings)
			})
		},
	}
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) printDiagnosis(findings []admin.Finding) (err error) {
	tally := map[admin.Severity]int{}
	for _, f := range findings {
		tally[f.Severity]++
	}
	if a.json {
		err = a.printJSON(map[string][]admin.Finding{"findings": findings})
	} else {
		colours := map[admin.Severity]colour{admin.Fault: red, admin.Warning: yellow, admin.Advice: bold}
		for _, f := range findings {
			fmt.Fprintf(a.stdout, "%s: %s\n", a.paint(colours[f.Severity], string(f.Severity)), safe(f.Text))
			a.printIndented("fix: " + f.Fix)
			fmt.Fprintln(a.stdout)
		}
		_, err = fmt.Fprintf(a.stdout, "%s, %s\n", counted(tally[admin.Fault], "fault"), counted(tally[admin.Warning], "warning"))
	}
	if err == nil && tally[admin.Fault] > 0 {
		return exitFailure
	}
	return err
}
