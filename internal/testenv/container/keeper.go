package container

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	docker "github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/network"
	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"
	"github.com/testcontainers/testcontainers-go/wait"
)

const (
	keeperEnv  = "WARREN_TEST_CONTAINER_KEEPER"
	reportMark = '\x1e'
)

// The keeper takes over before main, because a test binary's main is not ours to change.
func init() {
	if os.Getenv(keeperEnv) == "" {
		return
	}
	if keep() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// keep reads a Spec, answers with a report, and holds the container until its input ends.
func keep() error {
	signal.Ignore(os.Interrupt, syscall.SIGPIPE)
	var spec Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return err
	}
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()

	var rep report
	var c *testcontainers.DockerContainer
	host, err := engineHost(ctx)
	if rep.NoEngine = err != nil; !rep.NoEngine {
		if c, err = testcontainers.Run(ctx, spec.Image, spec.options(host)...); err == nil {
			rep.Addrs, err = spec.prepare(ctx, c)
		}
	}
	if err != nil {
		rep.Error = err.Error()
	}
	fmt.Printf("%c", reportMark)
	if json.NewEncoder(os.Stdout).Encode(rep) == nil {
		<-ctx.Done()
	}
	return testcontainers.TerminateContainer(c, testcontainers.StopTimeout(0))
}

// engineHost returns the host on which a healthy engine publishes ports.
func engineHost(ctx context.Context) (host string, err error) {
	defer func() {
		if r := recover(); r != nil { // testcontainers panics when it finds no socket
			err = fmt.Errorf("%v", r)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return "", err
	}
	if err := provider.Health(ctx); err != nil {
		return "", err
	}
	return provider.DaemonHost(ctx)
}

func (s Spec) options(host string) []testcontainers.ContainerCustomizer {
	var files []testcontainers.ContainerFile
	for path, content := range s.Files {
		files = append(files, testcontainers.ContainerFile{ContainerFilePath: path, Reader: strings.NewReader(content), FileMode: 0o644})
	}
	for path, from := range s.Copy {
		files = append(files, testcontainers.ContainerFile{ContainerFilePath: path, HostFilePath: from, FileMode: 0o755})
	}
	const patience = 3 * time.Minute
	return []testcontainers.ContainerCustomizer{
		testcontainers.WithCmd(s.Cmd...),
		testcontainers.WithEnv(s.Env),
		testcontainers.WithFiles(files...),
		testcontainers.WithExposedPorts(s.Ports...),
		testcontainers.WithWaitStrategyAndDeadline(patience,
			wait.ForLog(s.ReadyLog).WithOccurrence(s.ReadyCount).WithStartupTimeout(patience)),
		testcontainers.WithHostConfigModifier(func(hc *docker.HostConfig) {
			if host != "localhost" && host != "127.0.0.1" {
				return // a remote engine's loopback is out of reach
			}
			hc.PortBindings = network.PortMap{}
			for _, port := range s.Ports {
				hc.PortBindings[network.MustParsePort(port)] = []network.PortBinding{{HostIP: netip.MustParseAddr("127.0.0.1")}}
			}
		}),
	}
}

// prepare runs the set-up command and returns the published addresses.
func (s Spec) prepare(ctx context.Context, c *testcontainers.DockerContainer) ([]string, error) {
	if len(s.Setup) > 0 {
		status, output, err := c.Exec(ctx, s.Setup, tcexec.Multiplexed())
		if err != nil {
			return nil, err
		}
		if status != 0 {
			text, _ := io.ReadAll(output)
			return nil, fmt.Errorf("%s: exit status %d: %s", strings.Join(s.Setup, " "), status, text)
		}
	}
	addrs := make([]string, len(s.Ports))
	for i, port := range s.Ports {
		var err error
		if addrs[i], err = c.PortEndpoint(ctx, port, ""); err != nil {
			return nil, err
		}
	}
	return addrs, nil
}
