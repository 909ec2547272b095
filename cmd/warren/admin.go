package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology/file"
)

// withAdmin connects, and runs job with a client for the vhost.
func (a *app) withAdmin(ctx context.Context, job func(client *admin.Client, vhost string) error) error {
	conn, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	client, err := admin.New(conn, admin.Config{ManagementURL: a.managementURL()})
	if err == nil {
		err = job(client, conn.Vhost())
	}
	if errors.Is(err, admin.ErrNoManagement) {
		return fmt.Errorf("%w, in WARREN_MANAGEMENT_URL or with --management-url", err)
	}
	return err
}

// withTopology is withAdmin for a job on the vhost's share of a file.
func (a *app) withTopology(ctx context.Context, path string, job func(*admin.Client, *file.File) error) error {
	whole, err := a.loadFile(path)
	if err != nil {
		return err
	}
	return a.withAdmin(ctx, func(client *admin.Client, vhost string) error {
		f, err := a.forVhost(whole, vhost)
		if err != nil {
			return err
		}
		return job(client, f)
	})
}

// printIndented prints the lines of a longer text below what they belong to.
func (a *app) printIndented(text string) {
	for line := range strings.SplitSeq(strings.TrimSpace(safeText(text)), "\n") {
		fmt.Fprintln(a.stdout, strings.TrimRight("    "+line, " "))
	}
}
