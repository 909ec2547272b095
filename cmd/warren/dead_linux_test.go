package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
)

func TestDeadTakesLittleMemoryForManyMessages(t *testing.T) {
	t.Parallel()
	n := 2000
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		n = 200_000
	}
	c := online(t)
	c.Declare(topology.WorkQueue("orders").Delayed(delay.Fixed(time.Hour)))
	ch := c.Channel()
	for i := range n {
		confirm, err := ch.PublishWithDeferredConfirm("", "orders.dead", true, false, amqp.Publishing{
			Body: fmt.Appendf(nil, "%1024d", i), Headers: amqp.Table{
				"warren-dead-queue": "orders", "warren-dead-error": fmt.Sprint("no stock for order ", i),
				"warren-exchange": "shop", "warren-key": strconv.Itoa(i % 2),
			},
		})
		if c.Must(err); i%1000 == 999 {
			confirm.Wait()
		}
	}
	c.AwaitReady("orders.dead", n)

	measure := func(out io.Writer, args ...string) result {
		p, began := c.prepare(args...), time.Now()
		if out != nil {
			p.Stdout = out
		}
		peak := peakMiB(p.start().Process.Pid)
		t.Logf("%q: %s, %d MiB", args, time.Since(began).Round(time.Millisecond), peak)
		if peak >= 200 {
			t.Errorf("%q took %d MiB", args, peak)
		}
		return p.wait().exits(0)
	}
	measure(nil, "dead", "list", "orders").prints(fmt.Sprintf("%d of %d", n, n), "(other errors)")
	export, err := os.Create(filepath.Join(c.dir, "odd.jsonl"))
	c.Must(err)
	defer export.Close()
	measure(export, "dead", "export", "orders", "--key", "1", "--limit", strconv.Itoa(n/10))
	measure(nil, "dead", "replay", "orders", "--from", "odd.jsonl").prints(fmt.Sprintf("replayed %d of %d", n/10, n))
	measure(nil, "dead", "replay", "orders").prints(fmt.Sprintf("replayed %d of %[1]d", n-n/10))
	c.AwaitReady("orders", n)
	c.ok("dead", "list", "orders").prints("0 of 0")
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB follows a process to its end. The peak that wait reports would include this test's own.
func peakMiB(pid int) (peak int) {
	for tick := time.Tick(10 * time.Millisecond); ; <-tick {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
		found := highWater.FindSubmatch(status)
		if found == nil {
			return peak >> 10
		}
		peak, _ = strconv.Atoi(string(found[1]))
	}
}
