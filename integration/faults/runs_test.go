//go:build faults

package faults_test

import (
	"slices"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/rabbit"
)

func TestOneNodeLosesNothingUnderEveryFault(t *testing.T) {
	t.Parallel()
	node := rabbit.NewNode(t, brokerConfig(t))
	r := startRun(t, []*rabbit.Node{node}, plan{clientSpec: clientSpec{Heartbeat: 2 * time.Second}, rate: 400, longest: 5 * time.Second})
	outlastCreation()
	r.suffer(killNode, cutLinks, killClient, freezeNode, loseReplies, memoryAlarm, stallLinks, diskAlarm, blackholeLinks, rollingRestart)
	must(t, r.finish().broken())
}

func TestClusterLosesNothingWhenNodesFail(t *testing.T) {
	t.Parallel()
	faults := []fault{freezeNode, killNode}
	if !testing.Short() {
		faults = append([]fault{freezeNode, killMost}, everyFault...)
	}
	cluster := rabbit.NewCluster(t, brokerConfig(t))
	r := startRun(t, cluster.Nodes, plan{clientSpec: clientSpec{Heartbeat: 3 * time.Second}, rate: 400, longest: 5 * time.Second})
	outlastCreation()
	r.suffer(faults...)
	must(t, r.finish().broken())
}

// The frozen node has both clients and every leader. The report shows how late that makes a message.
func TestClusterGoesOnWithoutANodeThatStaysFrozen(t *testing.T) {
	long(t)
	r := startRun(t, rabbit.NewCluster(t, brokerConfig(t)).Nodes, plan{rate: 400, messages: 10_000, longest: 15 * time.Second})
	outlastCreation()
	r.suffer(freezeForLong)
	must(t, r.finish().broken())
	frozen := r.history.outages[0]
	if !slices.ContainsFunc(r.history.records, func(j record) bool {
		return j.kind == delayed && j.issued > frozen.from && j.runs > 0 && j.handled < frozen.to
	}) && !stock(t) {
		t.Error("no delayed message was published and handled while the node was frozen")
	}
}

// A node that wakes after its peers have given it up, and before its clients have, keeps their channels.
func TestConsumersGoOnWhenTheirNodeWakesInTime(t *testing.T) {
	long(t)
	r := startRun(t, rabbit.NewCluster(t, brokerConfig(t)).Nodes, plan{rate: 5000, messages: 100_000, longest: 5 * time.Second})
	outlastCreation()
	nap := fault{name: "freeze the clients' node", silent: true, inflict: func(r *run) {
		must(t, r.nodes[0].Freeze())
		r.hold(11*time.Second, 14*time.Second)
		must(t, r.nodes[0].Thaw())
	}}
	r.suffer(nap, nap, nap)
	must(t, r.finish().broken())
}

func checkerFindsLoss(t *testing.T, node *rabbit.Node, flawed clientSpec, f fault) {
	flawed.URL = newVhost(t, node)
	r := startRun(t, []*rabbit.Node{node}, plan{clientSpec: flawed, rate: 200, messages: 1000, patience: 3 * time.Second})
	r.suffer(f)
	v := r.finish()
	if v.lost == 0 || v.broken() == nil {
		t.Error("the checker found no loss")
	}
	if v.lost == v.confirmed[immediate] {
		t.Error("the checker found nothing but loss")
	}
}

func checkerCatchesPublisherWithoutConfirms(t *testing.T, node *rabbit.Node) {
	checkerFindsLoss(t, node, clientSpec{NoConfirms: true}, linkFault("stall, then cut", func(r *run) {
		r.links[0].Stall()
		time.Sleep(time.Second)
		r.links[0].Cut()
	}))
}

func checkerCatchesConsumerThatAcksFirst(t *testing.T, node *rabbit.Node) {
	checkerFindsLoss(t, node, clientSpec{AcksFirst: true}, killClient)
}
