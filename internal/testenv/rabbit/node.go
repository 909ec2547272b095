package rabbit

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/warren/warren/internal/testenv/proc"
)

// Node is one local RabbitMQ server. Its addresses and data stay the same across restarts.
// It is safe for concurrent use.
type Node struct {
	Endpoint
	// Name is the Erlang node name, such as rabbit1@localhost.
	Name string
	// Addr is the host:port of the AMQP listener.
	Addr string

	cluster *Cluster
	env     []string
	ports   []int // AMQP and management

	mu      sync.Mutex
	process *proc.Process
}

func (c *Cluster) addNode(name string, cfg Config) (*Node, error) {
	plugins, err := cfg.plugins()
	if err != nil {
		return nil, err
	}
	pluginPath, enable := plugins.local(filepath.Join(c.install.sbin, "..", "plugins"))
	var amqp, management, distribution int
	for _, port := range []*int{&amqp, &management, &distribution} {
		if *port, err = proc.FreePort(); err != nil {
			return nil, err
		}
	}
	n := &Node{
		Endpoint: guestEndpoint(proc.Addr(amqp), proc.Addr(management)),
		Name:     name + "@localhost",
		Addr:     proc.Addr(amqp),
		cluster:  c,
		ports:    []int{amqp, management},
	}
	conf := []string{
		"listeners.tcp.default = " + n.Addr,
		"management.tcp.ip = 127.0.0.1",
		"management.tcp.port = " + strconv.Itoa(management),
	}
	if len(c.Nodes) > 0 {
		conf = append(conf,
			"cluster_formation.peer_discovery_backend = classic_config",
			"cluster_formation.classic_config.nodes.1 = "+c.Nodes[0].Name,
			"cluster_formation.classic_config.nodes.2 = "+n.Name)
	}
	n.env = slices.Concat(c.env, []string{
		"RABBITMQ_NODENAME=" + n.Name,
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(distribution),
		"RABBITMQ_MNESIA_BASE=" + c.box.Path(name, "data"),
		"RABBITMQ_LOG_BASE=" + c.box.Path(name),
		"RABBITMQ_LOGS=-",
		"RABBITMQ_PLUGINS_DIR=" + pluginPath,
		"RABBITMQ_SCHEDULER_BIND_TYPE=u", // several brokers share the cores
		"RUNNING_UNDER_SYSTEMD=true",     // makes the start script exec the VM, so that its exit is ours to see
	})
	if err := os.Mkdir(c.box.Path(name), 0o700); err != nil {
		return nil, err
	}
	for _, file := range []struct{ variable, name, content string }{
		{"RABBITMQ_CONFIG_FILE", "rabbitmq.conf", cfg.conf(conf...)},
		{"RABBITMQ_CONFIG_FILES", "none.conf", ""}, // in place of the machine's conf.d
		{"RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config", cmp.Or(cfg.Advanced, "[].\n")},
		{"RABBITMQ_ENABLED_PLUGINS_FILE", "enabled_plugins", "[" + strings.Join(enable, ",") + "].\n"},
	} {
		path := c.box.Path(name, file.name)
		if err := os.WriteFile(path, []byte(file.content), 0o600); err != nil {
			return nil, err
		}
		n.env = append(n.env, file.variable+"="+path)
	}
	c.Nodes = append(c.Nodes, n)
	return n, nil
}

// Start starts the node unless it is running, and waits until it accepts connections.
func (n *Node) Start(ctx context.Context) error {
	if err := n.launch(); err != nil {
		return err
	}
	return n.await(ctx)
}

func (n *Node) launch() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil && !n.process.Exited() {
		return nil
	}
	p, err := n.cluster.box.Start(n.env, filepath.Join(n.cluster.install.sbin, "rabbitmq-server"))
	if err == nil {
		n.process = p
	}
	return err
}

// readyLog ends a node's boot. Open ports are not enough: until then the management API may answer 500.
const readyLog = "Server startup complete"

func (n *Node) await(ctx context.Context) error {
	return n.current().Await(ctx, func(ctx context.Context) error {
		if !strings.Contains(n.Log(), readyLog) {
			return errors.New("still booting")
		}
		return proc.Listening(n.ports...)(ctx)
	})
}

func (n *Node) current() *proc.Process {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process
}

// Stop shuts the node down cleanly and waits until it has exited.
func (n *Node) Stop(ctx context.Context) error { return n.current().Stop(ctx) }

// Kill ends the node with SIGKILL and waits until it is gone.
func (n *Node) Kill() error { return n.current().Kill() }

// Freeze suspends the node: its connections stay open, and nothing answers on them.
func (n *Node) Freeze() error { return n.current().Freeze() }

// Thaw lets a frozen node go on.
func (n *Node) Thaw() error { return n.current().Thaw() }

// Log returns what the node has logged since it was last started.
func (n *Node) Log() string { return n.current().Output() }

// Ctl runs rabbitmqctl against the node and returns its output.
func (n *Node) Ctl(ctx context.Context, args ...string) (string, error) {
	return n.Tool(ctx, "rabbitmqctl", args...)
}

// Tool is Ctl for the broker's other commands, such as rabbitmq-queues and rabbitmq-plugins.
func (n *Node) Tool(ctx context.Context, tool string, args ...string) (string, error) {
	return n.cluster.box.Run(ctx, n.env, filepath.Join(n.cluster.install.sbin, tool), args...)
}
