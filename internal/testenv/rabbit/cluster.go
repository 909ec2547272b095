package rabbit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/proc"
)

// Cluster is one or more local nodes that share a temporary folder and a private epmd.
// Everything listens on loopback only.
type Cluster struct {
	// Nodes are the members, in the order in which they joined.
	Nodes []*Node

	box     *proc.Sandbox
	install installation
	env     []string
}

// NewNode starts a broker of one node for t alone, and removes it when t ends.
func NewNode(t testing.TB, cfg Config) *Node {
	t.Helper()
	return newCluster(t, 1, cfg).Nodes[0]
}

// NewCluster starts a cluster of three nodes for t alone, and removes it when t ends.
func NewCluster(t testing.TB, cfg Config) *Cluster {
	t.Helper()
	return newCluster(t, 3, cfg)
}

func newCluster(t testing.TB, size int, cfg Config) *Cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Duration(size)*3*time.Minute)
	defer cancel()
	c, err := StartCluster(ctx, size, cfg)
	if err != nil {
		t.Fatalf("start RabbitMQ: %v", err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Errorf("remove RabbitMQ: %v", err)
		}
	})
	return c
}

// StartCluster starts size nodes and returns once all accept connections; ctx bounds only that.
// They run until Close, or until this process ends in any way.
func StartCluster(ctx context.Context, size int, cfg Config) (*Cluster, error) {
	install, err := findInstallation(cfg.Home)
	if err != nil {
		return nil, err
	}
	box, err := proc.NewSandbox(proc.Options{OnDisk: cfg.OnDisk})
	if err != nil {
		return nil, err
	}
	c := &Cluster{box: box, install: install}
	if err := c.form(ctx, size, cfg); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *Cluster) form(ctx context.Context, size int, cfg Config) error {
	if err := c.startEPMD(ctx); err != nil {
		return err
	}
	// One at a time: nodes that boot together for the first time can each found a cluster.
	for i := range size {
		n, err := c.addNode(fmt.Sprintf("rabbit%d", i+1), cfg)
		if err != nil {
			return err
		}
		if err := n.Start(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startEPMD(ctx context.Context) error {
	port, err := proc.FreePort()
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.box.Path(".erlang.cookie"), []byte(rand.Text()), 0o400); err != nil {
		return err
	}
	c.env = []string{
		"PATH=" + c.install.erlang + string(os.PathListSeparator) + os.Getenv("PATH"),
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + strconv.Itoa(port),
		"ERL_CRASH_DUMP_SECONDS=0",
		// These reach every Erlang VM, the short-lived ones too: no stray epmd, no outside
		// listener, no spinning on idle cores, and SIGINT ends it.
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none +Bd",
		"RABBITMQ_CONF_ENV_FILE=" + c.box.Path("rabbitmq-env.conf"), // absent, in place of the machine's own
	}
	epmd, err := c.box.Start(c.env, filepath.Join(c.install.erlang, "epmd"))
	if err != nil {
		return err
	}
	return epmd.Await(ctx, proc.Listening(port))
}

// Start starts every node that is down, all at once, and waits for them. Use it when most of
// the cluster is down, since a node that is started alone then waits for its peers.
func (c *Cluster) Start(ctx context.Context) error {
	for _, n := range c.Nodes {
		if err := n.launch(); err != nil {
			return err
		}
	}
	for _, n := range c.Nodes {
		if err := n.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

// URLs returns the AMQP URL of each node.
func (c *Cluster) URLs() []string {
	urls := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		urls[i] = n.URL
	}
	return urls
}

// Close ends all nodes, frozen ones too, and deletes their data.
func (c *Cluster) Close() error { return c.box.Close() }
