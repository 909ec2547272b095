// Package testenv gives tests a real PostgreSQL and a real Redis. Brokers are in the subpackage
// rabbit, which links no database driver.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/container"
	"github.com/warren/warren/internal/testenv/proc"
)

// Database is a kind of server that tests can ask for.
type Database struct {
	// Variable names the environment variable that holds the URL of a running server.
	Variable string

	urlFormat    string // takes host:port
	unprivileged bool
	spec         func(onDisk bool) container.Spec
	startLocal   func(ctx context.Context, box *proc.Sandbox, port int, onDisk bool) error

	once      sync.Once
	sharedURL string
	sharedErr error
}

// Provide returns the URL in d.Variable, else starts a container, else a local server. A server
// that it started runs until stop is called or this process ends. With onDisk, PostgreSQL syncs to a real
// disk; otherwise it trades durability for speed. When there is no way to get a server, the
// error wraps proc.ErrNotInstalled.
func (d *Database) Provide(ctx context.Context, onDisk bool) (url string, stop func() error, err error) {
	if url := os.Getenv(d.Variable); url != "" {
		return url, func() error { return nil }, nil
	}

	c, noContainer := container.Start(ctx, d.spec(onDisk))
	if noContainer == nil {
		return fmt.Sprintf(d.urlFormat, c.Addrs[0]), c.Close, nil
	}
	if !errors.Is(noContainer, container.ErrNoEngine) {
		return "", nil, noContainer
	}

	port, err := proc.FreePort()
	if err != nil {
		return "", nil, err
	}
	box, err := proc.NewSandbox(proc.Options{OnDisk: onDisk, Unprivileged: d.unprivileged})
	if err != nil {
		return "", nil, err
	}
	err = d.startLocal(ctx, box, port, onDisk)
	if errors.Is(err, proc.ErrNotInstalled) {
		err = fmt.Errorf("%w and %w: run `make test`, which installs it, or start Docker, or set %s", noContainer, err, d.Variable)
	}
	if err != nil {
		return "", nil, errors.Join(err, box.Close())
	}
	return fmt.Sprintf(d.urlFormat, proc.Addr(port)), box.Close, nil
}

// shared returns the one server of this test process.
func (d *Database) shared(t testing.TB) string {
	t.Helper()
	d.once.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		defer cancel()
		d.sharedURL, _, d.sharedErr = d.Provide(ctx, false)
	})
	if d.sharedErr != nil {
		t.Fatal(d.sharedErr)
	}
	return d.sharedURL
}
