package main

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

// feed publishes n messages whose bodies count from 0.
func (c *cli) feed(queue string, n int) {
	c.t.Helper()
	c.withInput(numbered(n)).ok("publish", "--jsonl", "--queue", queue)
}

func TestCountTakesOnlyThatManyInOrder(t *testing.T) {
	t.Parallel()
	n := 3 * linesAhead / 2
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		n = 200_000
	}
	c := online(t)
	c.classicQueue("q")
	c.feed("q", n+3)
	lines := decoded[messageLine](c.ok("consume", "q", "--count", strconv.Itoa(n)))
	for i, l := range lines {
		if string(l.Body) != strconv.Itoa(i) || l.Key != "q" || l.Attempt != 1 || l.ID == "" || l.Headers == nil || l.Exchange == nil {
			t.Fatalf("line %d is %+v", i, l)
		}
	}
	if len(lines) != n {
		t.Errorf("got %d lines, want %d", len(lines), n)
	}
	c.AwaitReady("q", 3)
	c.ok("consume", "q", "--count", "1").omits("redelivered")
	c.run("consume", "absent").exits(1).says(`queue "absent" does not exist`)
}

func TestConsumedLinesPublishAsTheSameMessages(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.classicQueue("from")
	c.classicQueue("to")
	messages := []amqp.Publishing{
		{Body: []byte("text \x1b[2J"), ContentType: "text/plain", CorrelationId: "c", Headers: amqp.Table{"n": int64(math.MaxInt64), "odd": 0.5}},
		{Body: []byte(`{"id": 12345678901234567890}`)},
		{Body: []byte("{\n}\n"), ContentType: jsonType},
		{Body: []byte{0xff, 0}, Type: "t"},
		{},
	}
	ch := c.Channel()
	for _, m := range messages {
		c.Must(ch.Publish("", "from", true, false, m))
	}
	r := c.ok("consume", "from", "--count", strconv.Itoa(len(messages))).
		prints(`{"body":"text \u001b[2J",`, `{"body":{"id": 12345678901234567890},`, `{"body":"{\n}\n",`, `{"body_base64":"/wA=",`, `{"body":"",`, `"odd":0.5`)
	c.withInput(r.stdout).ok("publish", "--jsonl", "--queue", "to")
	for _, want := range messages {
		got, _, err := ch.Get("to", true)
		c.Must(err)
		if string(got.Body) != string(want.Body) || got.ContentType != want.ContentType || got.Type != want.Type ||
			got.CorrelationId != want.CorrelationId || got.Headers["n"] != want.Headers["n"] {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestClosedOutputLosesNothingAndUsesNoAttempt(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.Declare(topology.WorkQueue("jobs").Delayed(rig.SmallLadder))
	c.feed("jobs", 5)
	for _, extra := range [][]string{nil, {"--exec", "echo done"}} {
		r, w, err := os.Pipe()
		c.Must(err)
		c.Must(r.Close())
		p := c.prepare(append([]string{"consume", "jobs", "--attempts", "1"}, extra...)...)
		p.Stdout = w
		p.start().wait().exits(1).says("cannot write to standard output")
		c.Must(w.Close())
		c.AwaitReady("jobs", 5)
	}
	if r := c.ok("consume", "jobs", "--count", "5"); strings.Count(r.stdout, `"attempt":1,`) != 5 {
		t.Errorf("want five first attempts; %s", r)
	}
}

func TestStoreDropsADuplicateInALaterRun(t *testing.T) {
	t.Parallel()
	c := online(t)
	for i, store := range []string{"seen ?#%.db", testenv.Postgres(t), testenv.Redis(t)} {
		queue := fmt.Sprint("q", i)
		c.classicQueue(queue)
		c.withInput(`{"idempotency_key":"a","body":"first"}
			{"idempotency_key":"a","body":"again"}
			{"idempotency_key":"b","body":"other"}`).ok("publish", "--jsonl", "--queue", queue)
		c.ok("consume", queue, "--count", "1", "--store", store).prints("first")
		c.withEnv("WARREN_STORE="+store).ok("consume", queue, "--count", "1").prints("other").says("1 dropped as duplicate")
	}
	_, err := os.Stat(c.dir + "/seen ?#%.db")
	c.Must(err)
	c.run("consume", "q0", "--store", "no/such/folder.db").exits(1).says("--store", "no/such/folder.db")
}

func TestPrintingNeedsNoKnowledgeOfAFixedChain(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.ok("apply", c.write("q.yaml", "queues: [{name: q, work: true, delay: [20ms, 50ms]}]"))
	c.feed("q", 1)
	c.run("consume", "q", "--exec", "exit 1").exits(1).says("--backoff")
	c.ok("consume", "q", "--exec", "exit 1", "--backoff", "20ms,50ms", "--count", "1").says("1 retried")
	c.ok("consume", "q", "--count", "1").prints(`"attempt":2`)
}
