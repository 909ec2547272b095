package main

import (
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/internal/testenv/await"
)

func TestStatusCountsWhatWaits(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.Must(c.Channel().ExchangeDeclare("theirs", "direct", true, false, false, false, nil))
	c.ok("apply", c.write("shop.yaml", `
exchanges:
  - {name: reminders, type: direct, delay: {step: 1h, max: 7d}}
  - {name: theirs, existing: true, delay: [5s]}
  - {name: unbound, type: direct, delay: [5s]}
queues:
  - {name: "orders\e[31m", type: classic, work: true, delay: [1h]}`))
	c.ok("publish", "--exchange", "reminders", "--key", "k", "--after", "7d", "a week after sign-up")
	c.withInput(strings.Repeat(`{"body": "x"}`+"\n", 1000)).ok("publish", "--jsonl", "--exchange", "theirs", "--key", "k", "--after", "5s")
	c.ok("publish", "--exchange", "unbound", "--key", "k", "--after", "5s", "parked")
	ch := c.Channel()
	for _, queue := range []string{"orders\x1b[31m", "orders\x1b[31m.dead", "orders\x1b[31m.dead"} {
		c.Must(ch.Publish("", queue, true, false, amqp.Publishing{}))
	}

	watch := c.start("status", "--watch", "--interval", "500ms")
	await.Until(t, "the counts show", func() bool {
		out := watch.stdout.String()
		return strings.Contains(out, "1 pending, 1000 held, 1 parked, 2 dead") && strings.Contains(out, "classic  1 ")
	})
	watch.signal(os.Interrupt).wait().exits(0).prints(`orders\x1b[31m`).omits("\x1b")

	status := decoded[admin.Status](c.ok("status", "--json"))[0]
	if len(status.Queues) != 1 || status.Queues[0].Dead.N != 2 || status.Pending.N != 1 {
		t.Errorf("status: %+v", status)
	}
	c.withoutManagement().run("status").exits(1).says("WARREN_MANAGEMENT_URL")
}
