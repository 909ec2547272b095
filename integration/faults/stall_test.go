//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
)

const (
	stalledMessages = 2000
	stalledSpread   = 19 * time.Second
)

// remedies are what a client might do about a stall. Each is tried in a vhost of its own, over the same fault.
var remedies = map[string]func(*rig.Rig){
	"nothing":       func(*rig.Rig) {},
	"declare again": func(r *rig.Rig) { r.Declare(work) },
	"more traffic": func(r *rig.Rig) {
		for wait := time.Second; wait <= stalledSpread; wait += time.Second {
			_ = publisher.New[int](r.Conn, jobs).Publish(r.T.Context(), "job", -1, publisher.After(wait)) // may meet a queue without a leader
		}
	},
	"change a policy": func(r *rig.Rig) {
		r.Answered(r.Management().PutPolicy(r.Vhost, "nudge", rabbithole.Policy{
			Pattern: `warren\.v1\.`, ApplyTo: "queues", Priority: -1000,
			Definition: rabbithole.PolicyDefinition{"dead-letter-strategy": "at-least-once"},
		}))
		r.Answered(r.Management().DeletePolicy(r.Vhost, "nudge"))
	},
}

// TestStallsOnStockBrokersEndByThemselves lets delays fall due during a fault, with no traffic after
// it. It logs how long each remedy leaves the last message waiting.
func TestStallsOnStockBrokersEndByThemselves(t *testing.T) {
	long(t)
	t.Run("restart the only node", func(t *testing.T) {
		stall(t, []*rabbit.Node{rabbit.NewNode(t, rabbit.Config{})}, 2, rollingRestart)
	})
	t.Run("kill every node", func(t *testing.T) { stall(t, rabbit.NewCluster(t, rabbit.Config{}).Nodes, 4, killAll) })
	t.Run("freeze the leaders' node", func(t *testing.T) { stall(t, rabbit.NewCluster(t, rabbit.Config{}).Nodes, 1, freezeForLong) })
}

type trial struct {
	*rig.Rig
	mu      sync.Mutex
	sent    int
	arrived map[int]bool
	last    time.Time
}

func (tr *trial) publish() error {
	batch := make([]publisher.Message[int], stalledMessages)
	for i := range batch {
		wait := stalledSpread * time.Duration(i+1) / stalledMessages
		batch[i] = publisher.Message[int]{Key: "job", Body: tr.sent + i, Options: []publisher.Option{publisher.After(wait)}}
	}
	tr.sent += len(batch)
	return publisher.New[int](tr.Conn, jobs).PublishBatch(tr.T.Context(), batch)
}

func (tr *trial) handle(_ context.Context, m consumer.Message[int]) error {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if m.Body >= 0 && !tr.arrived[m.Body] {
		tr.arrived[m.Body], tr.last = true, time.Now()
	}
	return nil
}

func (tr *trial) missing() int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.sent - len(tr.arrived)
}

func stall(t *testing.T, nodes []*rabbit.Node, rounds int, f fault) {
	trials := map[string]*trial{}
	for name := range remedies {
		tr := &trial{Rig: newRig(t, nodes[0]), arrived: map[int]bool{}}
		tr.Declare(work)
		tr.Start(consumer.New(tr.Conn, work, tr.handle, consumer.Config{}))
		trials[name] = tr
	}
	outlastCreation()

	// Whether a fault leaves a stall is chance, so it is repeated until one does.
	var mended time.Time
	for round, held := 0, 0; round < rounds && held == 0; round++ {
		var publishing errgroup.Group
		for _, tr := range trials {
			publishing.Go(tr.publish)
		}
		must(t, publishing.Wait())
		f.inflict(&run{t: t, nodes: nodes})
		mended = time.Now()
		time.Sleep(stalledSpread + 10*time.Second) // by when all would have come without a stall
		for _, tr := range trials {
			held += tr.missing()
		}
		t.Logf("fault %d left %d messages held", round+1, held)
	}
	for name, tr := range trials {
		t.Logf("%s: %d held %.0fs after the fault", name, tr.missing(), time.Since(mended).Seconds())
		if n := tr.Ready("warren.parked"); n > 0 {
			t.Fatalf("the fault parked %d messages that have a route", n)
		}
		remedies[name](tr.Rig)
	}
	for name, tr := range trials {
		await.Within(t, 8*time.Minute, fmt.Sprintf("the stall to end (%s)", name), func() bool { return tr.missing() == 0 })
		t.Logf("%s: the last came %.0fs after the fault", name, tr.last.Sub(mended).Seconds())
	}
}
