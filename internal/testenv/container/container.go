// Package container runs a server for tests in a container, through testcontainers-go.
//
// The container belongs to a second copy of the running program, the keeper, which removes it as
// soon as its parent goes away. So the test process holds none of the goroutines of the Docker
// client, and nothing is left behind even where testcontainers' own reaper is switched off.
package container

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/warren/warren/internal/testenv/proc"
)

// ErrNoEngine means that no Docker engine answers, or that WARREN_TEST_SOURCE rules it out.
var ErrNoEngine = errors.New("no Docker engine")

// Spec describes a container.
type Spec struct {
	Image string
	Cmd   []string // empty for the image's own
	Env   map[string]string
	Ports []string          // such as "5672/tcp"
	Files map[string]string // path in the container: content
	Copy  map[string]string // path in the container: file or folder on this machine
	// The server is up once it has logged ReadyLog, ReadyCount times.
	ReadyLog   string
	ReadyCount int
	Setup      []string // a command to run inside, once the server is up
}

// Container is a running container.
type Container struct {
	// Addrs holds the host:port that reaches each of Spec.Ports.
	Addrs []string
	// Close removes the container. Without it, that happens when this process ends.
	Close func() error
}

// report is the keeper's answer to a Spec.
type report struct {
	Addrs    []string
	Error    string
	NoEngine bool
}

// running keeps each keeper's pipe reachable: collecting it would remove the container.
var running sync.Map

// Start runs a container and waits until it is ready. WARREN_TEST_SOURCE=local makes it return
// ErrNoEngine without looking for one; with WARREN_TEST_SOURCE=container it never returns ErrNoEngine,
// so that callers do not go on to a local server.
func Start(ctx context.Context, spec Spec) (*Container, error) {
	source := os.Getenv("WARREN_TEST_SOURCE")
	switch source {
	case "local":
		return nil, fmt.Errorf("%w is used with WARREN_TEST_SOURCE=local", ErrNoEngine)
	case "", "container":
	default:
		return nil, fmt.Errorf("WARREN_TEST_SOURCE is %q: set it to container or local, or unset it", source)
	}

	rep, stop, err := startKeeper(ctx, spec)
	switch {
	case err != nil:
		return nil, fmt.Errorf("run %s: %w", spec.Image, err)
	case rep.NoEngine && source == "":
		return nil, errors.Join(fmt.Errorf("%w answers", ErrNoEngine), stop())
	case rep.Error != "":
		return nil, errors.Join(fmt.Errorf("run %s: %s", spec.Image, rep.Error), stop())
	}
	return &Container{Addrs: rep.Addrs, Close: stop}, nil
}

func startKeeper(ctx context.Context, spec Spec) (rep report, stop func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return rep, nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), keeperEnv+"=1")
	proc.Detach(cmd)
	in, err := cmd.StdinPipe()
	if err != nil {
		return rep, nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return rep, nil, err
	}
	if err := cmd.Start(); err != nil {
		return rep, nil, err
	}
	running.Store(in, nil)
	stop = sync.OnceValue(func() error {
		running.Delete(in)
		_ = in.Close() // the keeper's signal; already closed if ctx ended
		return cmd.Wait()
	})
	defer context.AfterFunc(ctx, func() { _ = in.Close() })()

	if err = json.NewEncoder(in).Encode(spec); err == nil {
		err = readReport(out, &rep)
	}
	if err != nil {
		return rep, nil, errors.Join(err, stop())
	}
	return rep, stop, nil
}

// readReport skips whatever other packages printed while the keeper was initialised.
func readReport(out io.Reader, rep *report) error {
	r := bufio.NewReader(out)
	if _, err := r.ReadString(reportMark); err != nil {
		return fmt.Errorf("the container's keeper process ended early: %w", err)
	}
	return json.NewDecoder(r).Decode(rep)
}
