//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

// untilReleased says that it has started, waits for the file "release", and says that it is done.
const untilReleased = `n=$(cat); echo "started:$n"; until [ -e release ]; do sleep 0.1; done; echo "done:$n"`

func (p *process) awaitOutput(stream *transcript, text string, times int) {
	p.t.Helper()
	await.Until(p.t, "the output "+text, func() bool { return strings.Count(stream.String(), text) >= times })
}

func TestFailingCommandIsRetriedAndThenDeadLetteredWithItsError(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.Declare(topology.WorkQueue("jobs").Delayed(rig.SmallLadder))
	const failing = `echo "attempt $WARREN_ATTEMPT"; seq 5000 >&2; echo "disk full" >&2; exit 3`
	for _, policy := range []string{"--attempts 3 --backoff 100ms", "--backoff 50ms,150ms"} {
		c.feed("jobs", 1)
		began := time.Now()
		c.ok(append([]string{"consume", "jobs", "--count", "3", "--exec", failing}, strings.Fields(policy)...)...).
			prints("attempt 1\nattempt 2\nattempt 3\n").says("disk full", "2 retried, 1 dead-lettered")
		if took := time.Since(began); took < 200*time.Millisecond {
			t.Errorf("%s took only %s", policy, took)
		}
		dead := decoded[messageLine](c.ok("consume", "jobs.dead", "--count", "1"))[0].Dead
		if dead.Count != 3 || !strings.HasPrefix(dead.Error, "exit status 3") || !strings.HasSuffix(dead.Error, "5000\ndisk full") {
			t.Errorf("the dead letter says %+v", dead)
		}
	}

	c.feed("jobs", 1)
	c.ok("consume", "jobs", "--count", "1", "--attempts", "1", "--timeout", "100ms", "--exec", "sleep 600 & wait")
	c.ok("consume", "jobs.dead", "--count", "1").prints("killed at its --timeout")
}

func TestMessageReachesTheCommandOnlyAsData(t *testing.T) {
	t.Parallel()
	c := online(t)
	events := topology.Exchange("events", topology.Fanout)
	c.Declare(topology.Queue("q").Classic().Bind(events, ""))
	c.withInput(`{"key":"$(touch a);\u0000","id":"';touch b;'","idempotency_key":"i","headers":{"h":1},"body":"; touch c"}`).
		ok("publish", "--jsonl", "--exchange", "events")
	c.ok("consume", "q", "--count", "1", "--exec",
		`cat; echo "|$WARREN_QUEUE|$WARREN_EXCHANGE|$WARREN_KEY|$WARREN_ID|$WARREN_IDEMPOTENCY_KEY|$WARREN_CONTENT_TYPE|$WARREN_HEADERS"`).
		prints("; touch c|q|events|$(touch a);\ufffd|';touch b;'|i|text/plain|{\"h\":1}\n")
	if made, _ := filepath.Glob(c.dir + "/*"); len(made) > 0 {
		t.Errorf("the message made %q", made)
	}
}

func TestFailingCommandOnAPlainQueueNeitherLosesNorSpins(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.Declare(topology.Queue("q"))
	c.feed("q", 1)
	began := time.Now()
	c.ok("consume", "q", "--count", "4", "--exec", "false")
	if took := time.Since(began); took < 700*time.Millisecond {
		t.Errorf("four attempts took only %s", took)
	}
	c.run("consume", "q", "--exec", "false", "--backoff", "1s").exits(1).says("not a work queue")
	c.ok("consume", "q", "--count", "1").prints(`{"body":0,`)
}

func TestSignalLetsRunningCommandsFinishAndHandsTheRestBack(t *testing.T) {
	t.Parallel()
	for name, send := range map[string]func(pid int) error{
		"SIGTERM":                         func(pid int) error { return syscall.Kill(pid, syscall.SIGTERM) },
		"Ctrl-C, which goes to the group": func(pid int) error { return syscall.Kill(-pid, syscall.SIGINT) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := online(t)
			c.Declare(topology.Queue("q"))
			c.feed("q", 100)
			p := c.prepare("consume", "q", "--concurrency", "10", "--prefetch", "100", "--exec", untilReleased)
			p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			p.start().awaitOutput(&p.stdout, "started:", 10)
			c.AwaitReady("q", 0)

			c.Must(send(p.Process.Pid))
			c.AwaitReady("q", 90)
			c.write("release", "")
			first := p.wait().exits(0).says("acked 10 messages")

			var seen []string
			for line := range strings.Lines(first.stdout) {
				if n, done := strings.CutPrefix(strings.TrimSpace(line), "done:"); done {
					seen = append(seen, n)
				}
			}
			for _, l := range decoded[messageLine](c.ok("consume", "q", "--count", "90")) {
				seen = append(seen, string(l.Body))
			}
			if slices.Sort(seen); len(seen) != 100 || len(slices.Compact(seen)) != 100 || c.Ready("q") != 0 {
				t.Errorf("want each message once, got %q; %s", seen, first)
			}
		})
	}
}

func TestSecondSignalKillsTheCommandAndUsesNoAttempt(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.classicQueue("q")
	c.feed("q", 1)
	p := c.start("consume", "q", "--exec", untilReleased)
	p.awaitOutput(&p.stdout, "started:", 1)
	p.signal(os.Interrupt).awaitOutput(&p.stderr, "a second signal", 1)
	p.signal(os.Interrupt).wait().exits(1).says("killed").omits("done:")
	c.ok("consume", "q", "--count", "1").prints(`"attempt":1,`)
}
