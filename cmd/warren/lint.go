package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func (a *app) lintCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lint FILE",
		Short: "Check a topology file, without a broker",
		Long: `Find dead-letter cycles, dead letters with nowhere to go, bindings to nothing,
arguments that a queue's type ignores or refuses, and paths that would not survive
a restart. Errors exit 1, and warnings alone exit 0.`,
		Example: `  warren lint shop.yaml
  warren lint definitions.json --json`,
		Args:              takes("FILE"),
		ValidArgsFunction: topologyFiles,
		RunE:              func(_ *cobra.Command, args []string) error { return a.lint(args[0]) },
	}
	a.jsonFlag(cmd)
	return cmd
}

func (a *app) lint(path string) error {
	findings := inspect.Findings{}
	f, err := a.loadFile(path)
	if problems, ok := errors.AsType[file.Problems](err); ok {
		for _, p := range problems {
			findings = append(findings, inspect.Finding{Severity: inspect.Error, Rule: "invalid", File: p.File, Line: p.Line, Text: p.Text, Fix: p.Fix})
		}
	} else if err != nil {
		return err
	} else {
		a.noteSkipped(f)
		findings = append(findings, inspect.Lint(f)...)
	}
	if err := a.printFindings(findings); err != nil {
		return err
	}
	a.notef("%s, %s", counted(findings.Errors(), "error"), counted(len(findings)-findings.Errors(), "warning"))
	if findings.Errors() > 0 {
		return exitFailure
	}
	return nil
}

func (a *app) printFindings(findings inspect.Findings) error {
	if a.json {
		return a.printJSON(findings)
	}
	for _, f := range findings {
		where, shade := f.File, yellow
		if f.Line > 0 {
			where = fmt.Sprintf("%s:%d", f.File, f.Line)
		}
		if f.Severity == inspect.Error {
			shade = red
		}
		if _, err := fmt.Fprintf(a.stdout, "%s: %s: %s\n  fix: %s\n", safe(where), a.paint(shade, string(f.Severity)), safe(f.Text), safe(f.Fix)); err != nil {
			return err
		}
	}
	return nil
}
