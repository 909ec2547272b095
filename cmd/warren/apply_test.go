package main

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/internal/testenv/await"
)

func (c *cli) withoutManagement() *cli { return c.withEnv("WARREN_MANAGEMENT_URL=") }

// ordersFile has one exchange, and one queue with the given settings.
func (c *cli) ordersFile(settings string) string {
	return c.write("orders.yaml", `
exchanges: [{name: shop, type: topic}]
queues: [{name: orders, bindings: [{exchange: shop, key: "#"}], `+settings+`}]`)
}

// publishNumbers sends the numbers from up to to, and reports whether all were confirmed.
func publishNumbers(ch *amqp.Channel, from, to int) bool {
	var confirms []*amqp.DeferredConfirmation
	for n := from; n < to; n++ {
		confirm, err := ch.PublishWithDeferredConfirm("shop", "order.new", true, false,
			amqp.Publishing{Body: []byte(strconv.Itoa(n)), DeliveryMode: amqp.Persistent})
		if err != nil {
			return false
		}
		confirms = append(confirms, confirm)
	}
	ok := true
	for _, confirm := range confirms {
		ok = confirm.Wait() && ok
	}
	return ok
}

func TestAChangedArgumentIsNamedAndNothingIsDeleted(t *testing.T) {
	t.Parallel()
	c := online(t)
	file := c.ordersFile("type: classic, ttl: 1h")
	c.run("plan", file).exits(2).prints("create    queue     orders (classic)", "3 changes to make")
	c.ok("apply", "--dry-run", file).prints("dry run")
	c.withoutManagement().ok("apply", "--dry-run", file).prints("2 changes")
	c.withoutManagement().ok("apply", file).says("policies were not checked")
	c.withoutManagement().ok("apply", "--migrate", file).prints("No changes")
	c.withoutManagement().run("plan", file).exits(1).says("apply --dry-run", "WARREN_MANAGEMENT_URL")
	c.ok("plan", file).prints("No changes")
	if !publishNumbers(c.Channel(), 0, 10_000) {
		t.Fatal("a publish failed")
	}

	c.ordersFile("type: classic, ttl: 2h")
	c.run("plan", file).exits(2).prints("x-message-ttl: 3600000 -> 7200000", "messages at stake: 10000", "--migrate")
	plan := decoded[admin.Plan](c.run("plan", "--json", file).exits(2))[0]
	if len(plan.Changes) != 1 || plan.Changes[0].Action != admin.Replace || plan.Changes[0].Messages.N != 10_000 {
		t.Errorf("changes: %+v", plan.Changes)
	}
	for _, c := range []*cli{c, c.withoutManagement()} {
		c.run("apply", file).exits(1).says("x-message-ttl is 3600000 on the broker but 7200000 here", "--migrate")
	}
	c.withoutManagement().run("apply", "--migrate", file).exits(1).says("x-message-ttl", "needs the management API", "WARREN_MANAGEMENT_URL")
	c.ok("apply", "--migrate", "--dry-run", file).prints("replace")
	c.run("plan", file).exits(2)
	c.AwaitReady("orders", 10_000)
}

func TestAPolicyThatBreaksOwnQueuesIsNamedAndOverridden(t *testing.T) {
	t.Parallel()
	c := online(t)
	const topology = "queues: [{name: orders, work: true, delay: {step: 1h, max: 1h}}]\n"
	file := c.write("orders.yaml", topology)
	c.ok("apply", file)
	c.ok("doctor").prints("dead_letter_worker_publisher_confirm_timeout", "dead_letter_worker_consumer_prefetch", "net_ticktime", "0 faults")

	var refusal result
	all := []string{"warren.v1.wait.1h", "orders.dead", "warren.parked"}
	for _, harm := range []struct {
		key    string
		value  any
		broken []string
	}{{"overflow", "drop-head", all[:1]}, {"delivery-limit", 5, all}, {"expires", 3_600_000, all}, {"message-ttl", 60_000, all}} {
		reply, err := c.Management().PutPolicy(c.Vhost, "wide", rabbithole.Policy{
			Pattern: ".*", ApplyTo: "queues", Priority: 3, Definition: map[string]any{harm.key: harm.value},
		})
		c.Must(err)
		c.Must(reply.Body.Close())
		c.run("doctor").exits(1).prints(harm.broken...).prints(harm.key, "set_policy")
		c.run("plan", file).exits(1).says(harm.broken...)
		refusal = c.run("apply", file).exits(1).says(harm.broken...).says("nothing was changed", "set_policy")
	}
	c.withoutManagement().ok("apply", file).says("policies were not checked")

	_, override, _ := strings.Cut(refusal.stderr, "Add this to the file:")
	override, _, _ = strings.Cut(override, "or run:")
	c.write(file, topology+override)
	c.withoutManagement().run("apply", file).exits(1).says(`AMQP cannot set policies ("warren")`)
	c.ok("apply", file).prints("create    policy    warren")
	c.ok("plan", file)
	c.ok("doctor")
	await.Until(t, "the broker uses the override", func() bool {
		q, err := c.Management().GetQueue(c.Vhost, all[0])
		return err == nil && q.Policy == "warren"
	})
}

func TestADefinitionsFileAndItsExportPlanToNoChange(t *testing.T) {
	t.Parallel()
	c := online(t)
	file, err := filepath.Abs("testdata/switchboard.json")
	c.Must(err)
	c.ok("apply", file).says("skipped: users", "skipped: permissions").omits("bm90LWEtaGFzaA").prints("7 changes made")
	c.ok("apply", "--json", file).prints(`"changes": []`, `"skipped"`)
	c.ok("plan", file).omits("unlisted")
	for _, export := range []result{c.ok("export"), c.ok("export", "--json")} {
		c.withInput(export.stdout).ok("plan", "-").omits("unlisted")
	}
}

func TestAMigrationKilledHalfwayUnderALivePublisherLosesNothing(t *testing.T) {
	t.Parallel()
	backlog := 4000
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		backlog = 100_000
	}
	c := online(t)
	c.ok("apply", c.ordersFile("type: quorum"))
	ch, sent := c.Channel(), backlog
	if !publishNumbers(ch, 0, backlog) {
		t.Fatal("a publish failed")
	}
	ctx, stop := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for pace := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-pace {
			if sent += 5; !publishNumbers(ch, sent-5, sent) {
				t.Error("the live publisher was refused")
			}
		}
	})
	defer publishing.Wait()
	defer stop()

	file, start := c.ordersFile("type: quorum, max_length: 1000000"), time.Now()
	waiting := func() int {
		ch := c.Channel()
		defer ch.Close()
		q, _ := ch.QueueDeclarePassive("warren.v1.migrate.backlog.orders", false, false, false, false, nil) // it may not exist yet
		return q.Messages
	}
	first := c.start("apply", "--migrate", file)
	await.Within(t, 5*time.Minute, "half of the messages have moved out", func() bool { return waiting() >= backlog/2 })
	first.signal(os.Kill).wait()
	c.run("plan", file).exits(2).prints("its migration is unfinished")
	c.ok("apply", "--migrate", file)
	took := time.Since(start)
	stop()
	publishing.Wait()
	c.ok("plan", file).omits("unlisted")

	total, seen := c.Ready("orders"), map[string]bool{}
	deliveries, err := ch.Consume("orders", "", true, false, false, false, nil)
	c.Must(err)
	for len(seen) < sent {
		d := await.Receive(t, deliveries)
		if seen[string(d.Body)] = true; d.RoutingKey != "order.new" {
			t.Fatalf("message %s has the key %q", d.Body, d.RoutingKey)
		}
	}
	t.Logf("%d messages and %d live ones in %s, with %d doubled", backlog, sent-backlog, took, total-sent)
}
