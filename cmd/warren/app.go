package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology/file"
)

// app is what all commands share. Data goes to stdout, and everything else to stderr.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	url, management string
	connectTimeout  time.Duration
	json            bool // see jsonFlag
}

func newApp() *app { return &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr} }

// brokerURL returns the AMQP URL or URLs, or "". They may hold passwords.
func (a *app) brokerURL() string { return cmp.Or(a.url, os.Getenv("WARREN_URL")) }

// managementURL returns the management API's URL, or "". It may hold a password.
func (a *app) managementURL() string {
	return cmp.Or(a.management, os.Getenv("WARREN_MANAGEMENT_URL"))
}

// dial connects to the broker. The caller closes the connection.
func (a *app) dial(ctx context.Context) (*warren.Conn, error) {
	if a.brokerURL() == "" {
		return nil, errors.New("no broker is named: set WARREN_URL or pass --url, as in amqp://user:password@localhost:5672/vhost")
	}
	ctx, cancel := a.connecting(ctx)
	defer cancel()
	log := slog.New(slog.NewTextHandler(a.stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	return warren.Dial(ctx, a.brokerURL(), warren.Config{Name: "warren", Logger: log})
}

// connecting bounds a first contact by --connect-timeout.
func (a *app) connecting(ctx context.Context) (context.Context, context.CancelFunc) {
	if a.connectTimeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, a.connectTimeout,
		fmt.Errorf("gave up after %s (--connect-timeout)", delay.FormatDuration(a.connectTimeout)))
}

// loadFile reads a topology file, or standard input for "-".
func (a *app) loadFile(path string) (*file.File, error) {
	if path == "-" {
		return file.Read("standard input", a.stdin)
	}
	return file.Load(path)
}

// forVhost picks a vhost's share of f, and tells the user what that leaves out.
func (a *app) forVhost(f *file.File, vhost string) (*file.File, error) {
	f, err := f.ForVhost(vhost)
	if err != nil {
		return nil, err
	}
	a.noteSkipped(f)
	return f, nil
}

func (a *app) noteSkipped(f *file.File) {
	for _, skipped := range f.Skipped {
		a.notef("skipped: %s", skipped)
	}
}
