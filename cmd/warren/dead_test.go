package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// withDeadLetters has each body fail twice on the queue orders, with the body as its error. The
// consumer goes on running, and passes on the attempts that follow.
func withDeadLetters(t *testing.T, bodies ...string) (*cli, <-chan consumer.Message[string]) {
	t.Parallel()
	c := online(t)
	shop := topology.Exchange("shop", topology.Topic)
	orders := topology.WorkQueue("orders").Delayed(delay.Fixed(10*time.Millisecond)).Bind(shop, "#")
	c.Declare(shop, orders, topology.Queue("audit").Classic().Bind(shop, "#"))
	attempts := make(chan consumer.Message[string], 100)
	c.Start(consumer.New(c.Conn, orders, func(_ context.Context, m consumer.Message[string]) error {
		attempts <- m
		return errors.New(m.Body)
	}, consumer.Config{Retry: retry.Constant(10 * time.Millisecond).Attempts(2)}))
	for i, body := range bodies {
		c.Must(publisher.New[string](c.Conn, shop).Publish(t.Context(), "order.paid", body))
		c.AwaitReady("orders.dead", i+1)
		<-attempts
		<-attempts
	}
	return c, attempts
}

func TestADeadLetterOutlastsManyListingsAndGetsFreshAttempts(t *testing.T) {
	c, attempts := withDeadLetters(t, "no stock")
	for range 25 {
		c.ok("dead", "list", "orders").prints("1 of 1 message in orders.dead", "no stock", "order.paid")
	}
	c.ok("dead", "replay", "orders", "--dry-run").prints("would replay 1 of 1")
	c.ok("dead", "replay", "orders.dead").prints("replayed 1 of 1")
	for want := 1; want <= 2; want++ {
		if m := await.Receive(t, attempts); m.Attempt != want || m.Exchange != "shop" || m.Key != "order.paid" || m.Dead != nil {
			t.Fatalf("want attempt %d, got %+v", want, m)
		}
	}
	c.AwaitReady("orders.dead", 1)
	if n := c.Ready("audit"); n != 1 {
		t.Errorf("another queue has %d copies", n)
	}
}

func TestDeadPrintsErrorsAndBodiesAsText(t *testing.T) {
	c, _ := withDeadLetters(t, "\x1b[2Jwiped\u009b", "plain", "plain")
	for _, args := range [][]string{{"list"}, {"show"}, {"export"}, {"list", "--json"}, {"show", "--json"}} {
		c.ok(slices.Concat([]string{"dead"}, args, []string{"orders"})...).prints("plain").omits("\x1b", "\u009b")
	}
	c.ok("dead", "show", "orders").prints(`\x1b[2Jwiped`)
	type listing struct {
		Groups []struct{ Count int }
		First  []struct{ ID string }
	}
	got := decoded[listing](c.ok("dead", "list", "orders", "--json"))[0]
	if len(got.Groups) != 2 || got.Groups[0].Count != 2 || len(got.First) != 3 {
		t.Fatalf("%+v", got)
	}
	c.ok("dead", "show", "orders", "--id", got.First[1].ID).prints("plain").omits("wiped", got.First[2].ID)
	c.run("dead", "show", "orders", "--id", "none").exits(1).says("no message")
}

func TestDeadReplaysAnEditedExport(t *testing.T) {
	c, attempts := withDeadLetters(t, "broken", "other")
	export := c.ok("dead", "export", "orders", "--error", "broken").stdout
	file := c.write("fixed.jsonl", "\ufeff"+strings.NewReplacer(`"body":"broken"`, `"body":"mended"`, "\n", "\r\n").Replace(export))
	c.ok("dead", "replay", "orders", "--from", file).prints("replayed 1 of 2")
	if m := await.Receive(t, attempts); m.Body != "mended" {
		t.Fatalf("%+v", m)
	}
	c.AwaitReady("orders.dead", 2)
	c.run("dead", "replay", "orders", "--from", file).exits(1).says("--restore")
	c.ok("dead", "list", "orders").prints("other", "mended").omits("broken")
	c.withInput(export).ok("dead", "replay", "orders", "--from", "-", "--restore", "--json").prints(`"restored": 1`)
}

func TestDeadPurgeNeedsConsentAndSparesLiveQueues(t *testing.T) {
	c, _ := withDeadLetters(t, "a", "b")
	c.run("dead", "purge", "orders").exits(1).says("Delete 2 messages", "--yes")
	c.run("dead", "purge", "audit", "--yes").exits(1).says("--raw")
	for _, void := range []string{"--error=", "--key=", "--id=", "--limit=0", "--older-than=5"} {
		c.run("dead", "purge", "orders", "--yes", void).exits(1)
	}
	c.run("dead", "replay", "audit", "--raw").exits(1).says("--to")
	c.run("dead", "lsit", "orders").exits(1)
	c.ok("dead", "purge", "orders", "--dry-run").prints("would purge 2 of 2")
	c.ok("dead", "purge", "orders", "--yes", "--limit", "1").prints("purged 1 of 2")
	c.ok("dead", "list", "audit", "--raw").prints("2 of 2 messages in audit")
	if left := c.Dead("orders"); len(left) != 1 || left[0].Error != "b" || left[0].Attempts != 2 {
		t.Fatalf("%+v", left)
	}
}
