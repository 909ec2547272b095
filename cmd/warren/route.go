package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func (a *app) routeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "route FILE",
		Short: "Show where a message would go, without a broker",
		Long: `Show which queues of a topology file a message would reach, and where it goes
from each when it fails, expires or is pushed out.`,
		Example: `  warren route shop.yaml --exchange shop --key order.timeout
  warren route shop.yaml --exchange reports --header format=pdf --header pages:=3 --json
  warren route shop.yaml --queue audit`,
	}
	m := inspect.Message{Headers: map[string]any{}}
	flags := cmd.Flags()
	flags.StringVar(&m.Exchange, "exchange", "", "the `name` of the exchange that the message is published to")
	flags.StringVar(&m.Key, "key", "", "the routing key")
	flags.StringVar(&m.Key, "queue", "", "the `name` of the queue that it is published straight to")
	headerFlag(flags, m.Headers)
	a.jsonFlag(cmd)
	return a.inspecting(cmd, func(f *file.File) error {
		if flags.Changed("queue") == flags.Changed("exchange") || flags.Changed("queue") && flags.Changed("key") {
			return usageError(cmd, errors.New("give either --exchange and --key, or --queue"))
		}
		routing, err := inspect.Route(f, m)
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(routing)
		}
		var text strings.Builder
		if a.describeArrivals(&text, routing.Queues, ""); len(routing.Queues) == 0 {
			text.WriteString("no queue: the broker returns the message as unroutable\n")
		}
		_, err = io.WriteString(a.stdout, text.String())
		for _, note := range routing.Notes {
			a.notef("note: %s", note)
		}
		return err
	})
}

func (a *app) describeArrivals(text *strings.Builder, arrivals []inspect.Arrival, indent string) {
	for _, arrival := range arrivals {
		text.WriteString(indent)
		for _, step := range arrival.Path {
			switch {
			case step.Alternate:
				fmt.Fprintf(text, "%s (no match, alternate) -> ", safe(step.Exchange))
			case step.Exchange == "":
			case step.Key == "":
				fmt.Fprintf(text, "%s -> ", safe(step.Exchange))
			default:
				fmt.Fprintf(text, "%s [%s] -> ", safe(step.Exchange), safe(step.Key))
			}
		}
		fmt.Fprintf(text, "queue %s\n", a.paint(bold, arrival.Queue))
		for _, fate := range arrival.Then {
			fmt.Fprintf(text, "%s  if it %s: %s\n", indent, fate.When, safe(fate.Text))
			a.describeArrivals(text, fate.Queues, indent+"    ")
		}
	}
}
