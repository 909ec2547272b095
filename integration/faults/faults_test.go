//go:build faults

package faults_test

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rabbit"
)

// fault breaks something, and returns once it is mended.
type fault struct {
	name string
	// total means that no broker takes messages meanwhile, as does hitsNode where there is only one.
	total, hitsNode bool
	silent          bool // nothing tells a client of it but its heartbeat
	inflict         func(*run)
}

var (
	killNode = fault{name: "kill a node", hitsNode: true, inflict: func(r *run) { r.crash(r.anyNode()) }}
	killMost = fault{name: "kill a majority", total: true, inflict: func(r *run) {
		spared := r.anyNode()
		r.crash(slices.DeleteFunc(slices.Clone(r.nodes), func(n *rabbit.Node) bool { return n == spared })...)
	}}
	killAll        = fault{name: "kill every node", total: true, inflict: func(r *run) { r.crash(r.nodes...) }}
	freezeNode     = freezeFault(func(r *run) { r.hold(r.heartbeat()/2, 2*r.heartbeat()) })
	rollingRestart = fault{name: "restart the nodes in turn", hitsNode: true, inflict: func(r *run) {
		for _, n := range r.nodes {
			restart(r.t, n)
		}
	}}
	cutLinks = linkFault("cut the links", func(r *run) {
		r.eachLink((*proxy.Proxy).Cut)
		r.hold(time.Second/2, 3*time.Second)
	})
	stallLinks = linkFault("stall the links", func(r *run) {
		r.eachLink((*proxy.Proxy).Stall)
		r.hold(time.Second, 3*time.Second)
	})
	loseReplies = linkFault("hold replies, then cut", func(r *run) {
		r.eachLink((*proxy.Proxy).StallReplies)
		r.hold(time.Second/2, time.Second)
		r.eachLink((*proxy.Proxy).Cut)
	})
	blackholeLinks = linkFault("blackhole the links", func(r *run) {
		r.eachLink((*proxy.Proxy).Blackhole)
		time.Sleep(2 * r.heartbeat())
	})
	memoryAlarm = alarmFault("memory alarm", "set_vm_memory_high_watermark", "0.0001", "0.6")
	diskAlarm   = alarmFault("disk alarm", "set_disk_free_limit", "1000000GB", "50MB")
	killClient  = fault{name: "kill a client", inflict: func(r *run) {
		r.victim.kill()
		r.victim = r.spawn(false)
	}}

	// freezeForLong lasts until even a stock node counts its peer as down.
	freezeForLong = freezeFault(func(*run) { time.Sleep(75 * time.Second) })

	everyFault = []fault{
		killNode, cutLinks, killClient, freezeNode, loseReplies, memoryAlarm, killAll, stallLinks, diskAlarm, blackholeLinks,
		rollingRestart, killMost,
	}
)

func freezeFault(wait func(*run)) fault {
	return fault{name: "freeze a node", hitsNode: true, silent: true, inflict: func(r *run) {
		n := r.anyNode()
		must(r.t, n.Freeze())
		wait(r)
		must(r.t, n.Thaw())
	}}
}

func linkFault(name string, damage func(*run)) fault {
	return fault{name: name, total: true, inflict: func(r *run) {
		damage(r)
		r.eachLink((*proxy.Proxy).Restore)
	}}
}

func alarmFault(name, command, raise, lower string) fault {
	return fault{name: name, total: true, inflict: func(r *run) {
		n := r.anyNode()
		ctl(r.t, n, command, raise)
		r.hold(time.Second, 2*time.Second)
		ctl(r.t, n, command, lower)
	}}
}

// anyNode begins with the first, which has the clients and every leader until a fault moves them.
func (r *run) anyNode() *rabbit.Node {
	if len(r.history.outages) == 0 {
		return r.nodes[0]
	}
	return r.nodes[r.random.IntN(len(r.nodes))]
}

func (r *run) heartbeat() time.Duration { return cmp.Or(r.Heartbeat, 10*time.Second) }

func (r *run) crash(nodes ...*rabbit.Node) {
	for _, n := range nodes {
		must(r.t, n.Kill())
	}
	start(r.t, nodes...)
}

func (r *run) hold(least, most time.Duration) {
	time.Sleep(least + time.Duration(r.random.Int64N(int64(most-least))))
}

func (r *run) eachLink(change func(*proxy.Proxy)) {
	for _, link := range r.links {
		change(link)
	}
}

// start starts the nodes together, since one that is alone may wait for its peers.
func start(t testing.TB, nodes ...*rabbit.Node) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	var all errgroup.Group
	for _, n := range nodes {
		all.Go(func() error { return boot(ctx, t, n) })
	}
	must(t, all.Wait())
}

// boot starts a node again, as a service manager would, if it trips over its own write-ahead log.
// After kill -9, RabbitMQ 4.2.5 replays that log while it also flushes it, and now and then the two collide.
func boot(ctx context.Context, t testing.TB, n *rabbit.Node) error {
	for again := 3; ; again-- {
		err := n.Start(ctx)
		if err == nil || again == 0 || !strings.Contains(n.Log(), "failed_to_start_child,ra_log_wal,") {
			return err
		}
		t.Logf("%s failed to replay its log, and boots again", n.Name)
	}
}

func restart(t testing.TB, n *rabbit.Node) {
	t.Helper()
	must(t, n.Stop(t.Context()))
	start(t, n)
}

func ctl(t testing.TB, n *rabbit.Node, args ...string) string {
	t.Helper()
	out, err := n.Ctl(t.Context(), args...)
	must(t, err)
	return out
}
