//go:build faults

package rabbit

import (
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestNodeKeepsItsDataThroughEveryFault(t *testing.T) {
	n := NewNode(t, Config{})
	withChannel(t, n, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare("kept", true, false, false, false, nil)
		return err
	})

	must(t, n.Freeze())
	if err := greet(n.Addr); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("greeting a frozen node gave %v, want silence", err)
	}
	must(t, n.Thaw())
	wantQueue(t, n, "kept")

	for _, end := range []func() error{func() error { return n.Stop(t.Context()) }, n.Kill} {
		must(t, end())
		if err := greet(n.Addr); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("greeting a node that is down gave %v, want a refusal", err)
		}
		must(t, n.Start(t.Context()))
		wantQueue(t, n, "kept")
	}
}

func TestShippedSettingsTakeEffect(t *testing.T) {
	advanced, err := os.ReadFile("../../../deploy/advanced.config")
	must(t, err)
	out, err := NewNode(t, Config{Advanced: string(advanced)}).Ctl(t.Context(), "eval", `{
		application:get_env(rabbit, dead_letter_worker_publisher_confirm_timeout, none),
		application:get_env(rabbit, dead_letter_worker_consumer_prefetch, none),
		net_kernel:get_net_ticktime()}.`)
	must(t, err)
	if !strings.Contains(out, "{5000,1024,10}") {
		t.Fatalf("the node runs with %s", out)
	}
}

func TestClusterSurvivesOneNodeAndComesBackFromNone(t *testing.T) {
	c := NewCluster(t, Config{})
	withChannel(t, c.Nodes[0], func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare("kept", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
		return err
	})
	members, err := c.Nodes[0].Tool(t.Context(), "rabbitmq-queues", "quorum_status", "kept")
	must(t, err)
	for _, n := range c.Nodes {
		if !strings.Contains(members, n.Name) {
			t.Fatalf("%s is no member of the queue:\n%s", n.Name, members)
		}
	}

	must(t, c.Nodes[2].Kill())
	wantQueue(t, c.Nodes[0], "kept")
	must(t, c.Nodes[2].Start(t.Context()))

	for _, n := range c.Nodes {
		must(t, n.Kill())
	}
	must(t, c.Start(t.Context()))
	for _, n := range c.Nodes {
		wantQueue(t, n, "kept")
	}
}

// greet sends the AMQP header and waits a second for an answer.
func greet(addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = io.WriteString(conn, "AMQP\x00\x00\x09\x01")
	if err = errors.Join(err, conn.SetDeadline(time.Now().Add(time.Second))); err == nil {
		_, err = conn.Read(make([]byte, 1))
	}
	return err
}

func wantQueue(t *testing.T, n *Node, name string) {
	t.Helper()
	withChannel(t, n, func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
}

func withChannel(t *testing.T, n *Node, use func(*amqp.Channel) error) {
	t.Helper()
	conn, err := amqp.Dial(n.URL)
	must(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	must(t, err)
	must(t, use(ch))
}
