//go:build faults

package faults_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rabbit"
)

const (
	mostUnanswered = 2048
	// mostBacklog slows the clients down to what the machine can handle, so that lateness shows faults and not load.
	mostBacklog = 3000
	feedEvery   = 20 * time.Millisecond
)

// plan describes a run.
type plan struct {
	clientSpec
	// rate is the most jobs a second, and messages the least that are to be confirmed.
	rate, messages int
	// longest bounds the delays; without it, every job is immediate.
	longest time.Duration
	// patience is how long the end of the run waits with nothing arriving. The default outlasts the broker's retries.
	patience time.Duration
}

// run is two client processes at work on some nodes, each behind a proxy.
type run struct {
	plan
	t       *testing.T
	nodes   []*rabbit.Node
	links   []*proxy.Proxy
	seed    uint64
	random  *rand.Rand // of the faults
	history history

	steady, victim *client
	spawned        uint64
}

// startRun returns once jobs are flowing.
func startRun(t *testing.T, nodes []*rabbit.Node, p plan) *run {
	r := &run{plan: p, t: t, nodes: nodes, seed: seed(t)}
	t.Logf("WARREN_FAULTS_SEED=%d", r.seed)
	r.random = rand.New(rand.NewPCG(r.seed, 0))
	var urls []string
	for _, n := range nodes {
		r.links = append(r.links, proxy.New(t, n.URL+r.URL))
		urls = append(urls, r.links[len(r.links)-1].URL)
	}
	r.URL = strings.Join(urls, ",")
	r.steady = r.spawn(true)
	r.victim = r.spawn(false)
	t.Cleanup(r.explainFailure)
	r.awaitFlow()
	return r
}

// awaitFlow waits until the steady client has both published and consumed again.
func (r *run) awaitFlow() {
	now := time.Now().UnixNano()
	await.Within(r.t, r.longestStall(), "publishing and consuming", func() bool {
		p := r.history.progress()
		return p.lastConfirm > now && p.lastHandling > now
	})
}

func (r *run) longestStall() time.Duration {
	if stock(r.t) {
		return 8 * time.Minute // a refused hop waits out the broker's 180 s timer twice
	}
	return 2 * time.Minute
}

// suffer spreads the faults evenly over the messages, one at a time.
func (r *run) suffer(faults ...fault) {
	for i, f := range faults {
		r.awaitConfirmed(r.messages * (i + 1) / (len(faults) + 1))
		from := time.Now()
		r.t.Logf("%s %s (%d confirmed)", clock(from.UnixNano()), f.name, r.history.progress().confirmed)
		f.inflict(r)
		o := outage{name: f.name, from: from.UnixNano(), to: time.Now().UnixNano(), total: f.total || f.hitsNode && len(r.nodes) == 1}
		if f.silent {
			o.unnoticed = r.heartbeat() * 3 / 2
		}
		r.history.outages = append(r.history.outages, o)
		r.awaitFlow()
		time.Sleep(time.Second) // of ordinary work, so that the next fault finds messages at every stage
	}
	r.awaitConfirmed(r.messages)
}

func (r *run) awaitConfirmed(n int) {
	for have := r.history.progress().confirmed; have < n; have = r.history.progress().confirmed {
		await.Within(r.t, r.longestStall(), "more confirms", func() bool { return r.history.progress().confirmed > have })
	}
}

// finish stops publishing, waits for what is owed, and checks the history.
func (r *run) finish() verdict {
	for _, c := range []*client{r.steady, r.victim} {
		c.stopFeeding()
		await.Within(r.t, r.longestStall(), "an outcome for every publish", func() bool { return c.unanswered.Load() == 0 })
	}
	if r.patience == 0 {
		r.patience = r.longestStall()
	}
	stopped := time.Now()
	await.Within(r.t, time.Hour, "the last arrival", func() bool {
		p := r.history.progress()
		return p.owed == 0 || min(time.Since(stopped), time.Since(p.lastArrival)) > r.patience
	})
	r.awaitQuiet()
	r.steady.kill()
	r.victim.kill()
	v := check(&r.history)
	r.t.Log("\n" + report(&r.history, v))
	return v
}

// awaitQuiet lets stray copies arrive, and handlers commit what they have reported.
func (r *run) awaitQuiet() {
	last, since := -1, time.Now()
	await.Until(r.t, "the clients to fall quiet", func() bool {
		if n := r.history.progress().events; n != last {
			last, since = n, time.Now()
		}
		return time.Since(since) > 2*retryWait
	})
}

// client is a running process.
type client struct {
	unanswered        atomic.Int64
	stopFeeding, kill func()
}

func (r *run) spawn(steady bool) *client {
	spec, err := json.Marshal(r.clientSpec)
	must(r.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), clientVariable+"="+string(spec)), r.t.Output()
	input, err := cmd.StdinPipe()
	must(r.t, err)
	output, err := cmd.StdoutPipe()
	must(r.t, err)
	must(r.t, cmd.Start())

	c, ready := &client{}, make(chan struct{})
	var killed atomic.Bool
	var reader, feeder sync.WaitGroup
	ctx, cancel := context.WithCancel(context.Background())
	c.stopFeeding = func() { cancel(); feeder.Wait() }
	c.kill = sync.OnceFunc(func() {
		killed.Store(true)
		_ = cmd.Process.Kill() // fails only if it has died by itself, which the reader reports
		c.stopFeeding()
		reader.Wait()
		_ = cmd.Wait()
	})
	r.t.Cleanup(c.kill)
	reader.Go(func() {
		var e event
		for journal := bufio.NewReader(output); binary.Read(journal, binary.LittleEndian, &e) == nil; {
			if r.history.add(e, steady); e.Kind == started {
				close(ready)
			} else if e.Kind <= unknown {
				c.unanswered.Add(-1)
			}
		}
		if !killed.Load() {
			r.t.Error("a client has ended by itself")
		}
	})
	await.Receive(r.t, ready)

	r.spawned++
	random := rand.New(rand.NewPCG(r.seed, r.spawned))
	feeder.Go(func() {
		for tick := time.Tick(feedEvery); ctx.Err() == nil; <-tick {
			batch := make([]job, r.share(c))
			for i := range batch {
				batch[i] = r.history.issue(r.draw(random))
			}
			c.unanswered.Add(int64(len(batch)))
			_ = binary.Write(input, binary.LittleEndian, batch) // fails once the client is dead
		}
	})
	return c
}

// share returns how many jobs c is to get in this turn.
func (r *run) share(c *client) int {
	n := r.rate / 2 / int(time.Second/feedEvery)
	if r.history.progress().backlog > mostBacklog {
		n = 0
	}
	return min(max(n, 1), mostUnanswered-int(c.unanswered.Load()))
}

func (r *run) draw(random *rand.Rand) (jobKind, time.Duration) {
	switch n := random.IntN(1000); {
	case r.longest == 0 || n < 849:
		return immediate, 0
	case n < 949:
		steps := []time.Duration{time.Second, time.Second, 100 * time.Millisecond, time.Nanosecond} // for routes of few hops and of many
		return delayed, time.Duration(random.Int64N(int64(r.longest))).Truncate(steps[random.IntN(len(steps))])
	case n < 999:
		return retried, 0
	}
	return doomed, 0
}
