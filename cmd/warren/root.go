package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "warren",
		Short: "Declare, publish, consume and operate on RabbitMQ",
		Example: `  export WARREN_URL=amqp://localhost:5672/
  warren apply shop.yaml
  warren publish --exchange shop --key order.timeout --after 30m '{"id": 7}'
  warren consume orders.timeout --exec ./cancel-order`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		a.publishCommand(),
		a.consumeCommand(),
		a.lintCommand(),
		a.graphCommand(),
		a.routeCommand(),
		a.planCommand(),
		a.applyCommand(),
		a.exportCommand(),
		a.statusCommand(),
		a.doctorCommand(),
		a.deadCommand(),
		a.spoolCommand(),
		a.versionCommand(),
	)

	// The variables are not the flags' defaults, which help would print with their passwords.
	flags := root.PersistentFlags()
	flags.StringVar(&a.url, "url", "", "the broker's AMQP `URL`, or several with commas between (default $WARREN_URL)")
	flags.StringVar(&a.management, "management-url", "", "the management API's `URL` (default $WARREN_MANAGEMENT_URL)")
	durationFlag(flags, &a.connectTimeout, "connect-timeout", 5*time.Second, "how long to wait for the broker at the start; 0s for no limit")
	root.SetFlagErrorFunc(usageError)
	return root
}

// usageError adds where to find help.
func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w\nSee '%s --help'", err, cmd.CommandPath())
}

// takes checks for exactly the named arguments, as in takes("QUEUE").
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return usageError(cmd, fmt.Errorf("%s is missing", names[len(args)]))
		case len(args) > len(names):
			return usageError(cmd, fmt.Errorf("unexpected argument %q", args[len(names)]))
		}
		return nil
	}
}
