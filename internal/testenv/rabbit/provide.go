package rabbit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/warren/warren/internal/testenv/container"
	"github.com/warren/warren/internal/testenv/proc"
)

// DefaultImage is the container image used when none is named.
const DefaultImage = "rabbitmq:4.2.5-management"

// Endpoint says how to reach a broker.
type Endpoint struct {
	// URL is the AMQP URL, with credentials.
	URL string
	// ManagementURL is the root of the management API, with credentials.
	ManagementURL string
}

func guestEndpoint(amqpAddr, managementAddr string) Endpoint {
	return Endpoint{URL: "amqp://guest:guest@" + amqpAddr + "/", ManagementURL: "http://guest:guest@" + managementAddr}
}

// Provide returns the broker named by WARREN_TEST_URL and WARREN_TEST_MANAGEMENT_URL, else starts
// a container, else a local node. A broker that it started runs until stop is called or this process
// ends. When there is no way to get one, the error wraps proc.ErrNotInstalled.
func Provide(ctx context.Context, cfg Config) (_ Endpoint, stop func() error, _ error) {
	given := Endpoint{URL: os.Getenv("WARREN_TEST_URL"), ManagementURL: os.Getenv("WARREN_TEST_MANAGEMENT_URL")}
	if given.URL != "" {
		if given.ManagementURL == "" {
			return Endpoint{}, nil, errors.New("WARREN_TEST_URL is set without WARREN_TEST_MANAGEMENT_URL, " +
				"which is needed to create vhosts: set it too, such as http://guest:guest@localhost:15672")
		}
		return given, func() error { return nil }, nil
	}

	c, noContainer := startContainer(ctx, cfg)
	if noContainer == nil {
		return guestEndpoint(c.Addrs[0], c.Addrs[1]), c.Close, nil
	}
	if !errors.Is(noContainer, container.ErrNoEngine) {
		return Endpoint{}, nil, noContainer
	}

	cluster, err := StartCluster(ctx, 1, cfg)
	if errors.Is(err, proc.ErrNotInstalled) {
		err = fmt.Errorf("%w and %w: start Docker, or install RabbitMQ (the package rabbitmq-server of Debian "+
			"or conda-forge), or set WARREN_TEST_URL and WARREN_TEST_MANAGEMENT_URL to a running broker", noContainer, err)
	}
	if err != nil {
		return Endpoint{}, nil, err
	}
	return cluster.Nodes[0].Endpoint, cluster.Close, nil
}

// startContainer runs the official image, or one built on it. Plugins are enabled after the boot,
// which keeps those that the image enables by itself.
func startContainer(ctx context.Context, cfg Config) (*container.Container, error) {
	plugins, err := cfg.plugins()
	if err != nil {
		return nil, err
	}
	spec := container.Spec{
		Image: cmp.Or(cfg.Image, os.Getenv("WARREN_TEST_IMAGE"), DefaultImage),
		Ports: []string{"5672/tcp", "15672/tcp"},
		Files: map[string]string{"/etc/rabbitmq/conf.d/90-warren-test.conf": cfg.conf(
			"loopback_users.guest = false",
			"management_agent.disable_metrics_collector = false",
		)},
		Copy:       map[string]string{},
		ReadyLog:   readyLog,
		ReadyCount: 1,
		Setup:      plugins.enableCommand(),
	}
	if cfg.Advanced != "" {
		spec.Files["/etc/rabbitmq/advanced.config"] = cfg.Advanced
	}
	for _, name := range plugins.entries {
		spec.Copy[imagePlugins+name] = filepath.Join(plugins.dir, name)
	}
	return container.Start(ctx, spec)
}
