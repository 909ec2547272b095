package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func (a *app) graphCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "graph FILE",
		Short: "Draw a topology file as a Mermaid flowchart",
		Long: `Draw a topology file, without a broker. Bindings are solid arrows, delays and
retries thick ones, and dead letters and alternate exchanges dotted ones.`,
		Example: `  warren graph shop.yaml > shop.mmd
  warren graph definitions.json --vhost billing`,
	}
	return a.inspecting(cmd, func(f *file.File) error {
		graph, err := inspect.Graph(f)
		if err == nil {
			_, err = io.WriteString(a.stdout, graph)
		}
		return err
	})
}

// inspecting makes cmd one that looks at one vhost of a FILE, without a broker.
func (a *app) inspecting(cmd *cobra.Command, look func(*file.File) error) *cobra.Command {
	vhost := cmd.Flags().String("vhost", "", "which vhost of a definitions file, if it has several")
	cmd.Args, cmd.ValidArgsFunction = takes("FILE"), topologyFiles
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		f, err := a.loadFile(args[0])
		switch {
		case err != nil:
		case *vhost != "":
			f, err = a.forVhost(f, *vhost)
		case len(f.Vhosts) > 1:
			err = fmt.Errorf("%s has the vhosts %q: pick one with --vhost", f.Name, f.Vhosts)
		default:
			a.noteSkipped(f)
		}
		if err != nil {
			return err
		}
		return look(f)
	}
	return cmd
}
