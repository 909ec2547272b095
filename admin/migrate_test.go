package admin_test

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"sync"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

var (
	migrate = admin.Options{Migrate: true}
	orders  = topology.Queue("orders").Bind(shop, "order.*")
)

func TestMigrationFinishesAfterStoppingAtAnyStep(t *testing.T) {
	t.Parallel()
	for _, done := range []int{1, 2, 3, 4, 6, 7, 8, 9, 10} { // the fifth does nothing to a classic queue
		t.Run(strconv.Itoa(done), func(t *testing.T) {
			s := newSite(t)
			s.apply(orders.Classic().Bind(shop, "unlisted"), admin.Options{})
			s.send("shop", "order.new", numbered(0, 50)...)

			steps, err := admin.MigrationSteps(t.Context(), s.Client, orders)
			s.Must(err)
			for _, step := range steps[:done] {
				s.Must(step(t.Context()))
			}
			s.send("shop", "unlisted", numbered(50, 60)...)

			blind, err := admin.New(s.Conn, admin.Config{})
			s.Must(err)
			for _, client := range []*admin.Client{s.Client, blind} {
				if _, err := client.Apply(t.Context(), orders, admin.Options{}); err == nil {
					t.Error("a plain apply passed over an unfinished migration")
				}
			}
			s.apply(orders, migrate)
			s.send("shop", "unlisted", numbered(60, 70)...)
			s.takeInOrder("orders", 70)
			s.unchanged(orders, admin.Options{})
			s.tidy()
		})
	}
}

func TestMigratedMessagesReadTheSame(t *testing.T) {
	s := newSite(t)
	tagged := topology.Exchange("tagged", topology.Headers)
	twin := topology.Queue("twin").Classic().Bind(shop, "order.*")
	feeder := topology.Queue("feeder").Classic().TTL(0).Bind(shop, "first").DeadLetter(shop).DeadLetterKey("order.late")
	s.apply(topology.Group(orders.Classic(), twin, feeder, tagged), admin.Options{})
	s.Must(s.Channel().QueueBind("orders", "", "tagged", false, amqp.Table{"x-match": "all", "size": int32(7)}))

	s.Must(publisher.New[string](s.Conn, shop).Publish(t.Context(), "order.paid", "own", publisher.IdempotencyKey("k")))
	s.send("shop", "order.new", amqp.Publishing{
		MessageId: "theirs", Expiration: "3600000", UserId: s.Management().Username, Priority: 3, DeliveryMode: amqp.Persistent,
		Headers: amqp.Table{"nested": amqp.Table{"a": int16(1)}, "CC": []any{"nowhere"}},
	})
	s.send("shop", "first", amqp.Publishing{MessageId: "expired", DeliveryMode: amqp.Persistent})
	s.AwaitReady("orders", 3)

	s.apply(orders, migrate)
	before := s.take("twin", 3)
	for i, moved := range s.take("orders", 3) {
		if was := before[i]; moved.RoutingKey != was.RoutingKey || moved.Expiration != was.Expiration ||
			!reflect.DeepEqual(moved.Headers["x-death"], was.Headers["x-death"]) {
			t.Errorf("another client sees %+v, and saw %+v", moved, was)
		}
		got, want := wire.Read(&moved), wire.Read(&before[i])
		if want.ID == "" {
			got.ID = "" // a copy gets warren's id
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("moved:\n%+v\nbefore:\n%+v", got, want)
		}
	}
	s.send("tagged", "", amqp.Publishing{Headers: amqp.Table{"size": int32(7)}})
	s.AwaitReady("orders", 1)
}

func TestMigrationKeepsPendingRetries(t *testing.T) {
	s := newSite(t)
	work := topology.WorkQueue("orders").Delayed(tiny).Bind(shop, "order.*")
	s.apply(work, admin.Options{})
	const n = 6
	sent := publisher.New[int](s.Conn, shop)
	for i := range n {
		s.Must(sent.Publish(t.Context(), "order.new", i))
	}
	seen := make(chan consumer.Message[int], 100)
	handle := func(err error) *consumer.Consumer {
		return consumer.New(s.Conn, work, func(_ context.Context, m consumer.Message[int]) error { seen <- m; return err }, consumer.Config{})
	}
	stop := s.Start(handle(errors.New("not yet")))
	for range n {
		await.Receive(t, seen)
	}
	stop()
	attempts := map[int]int{}
	for len(seen) > 0 {
		attempts[(<-seen).Body]++
	}

	s.apply(work.MaxLength(100), migrate)
	s.AwaitReady("orders", n)
	s.Start(handle(nil))
	for range n {
		if m := await.Receive(t, seen); m.Attempt != attempts[m.Body]+2 || m.Exchange != "shop" || m.Key != "order.new" {
			t.Errorf("got attempt %d from %q with key %q", m.Attempt, m.Exchange, m.Key)
		}
	}
	s.unchanged(work.MaxLength(100), admin.Options{Prune: true})
}

func TestMigrationIsRefusedWhereItCouldLoseMessages(t *testing.T) {
	t.Parallel()
	old := orders.Classic()
	for name, c := range map[string]struct {
		prepare func(site)
		next    topology.QueueSpec
		text    string
	}{
		"too short":   {next: old.MaxLength(5), text: "x-max-length is 5"},
		"too small":   {next: old.MaxBytes(5).Overflow(topology.DropHead), text: "x-max-length-bytes is 5"},
		"short TTL":   {next: old.TTL(time.Second), text: "would delete its 10 messages"},
		"bad setting": {next: orders.Arg("x-queue-leader-locator", "nowhere"), text: "the broker refuses the new settings"},
		"policy": {next: orders, text: "would not be safe in the temporary queues", prepare: func(s site) {
			s.setPolicy(rabbithole.Policy{Name: "ttl", Pattern: ".*", ApplyTo: "queues", Definition: map[string]any{"message-ttl": 3600000}})
		}},
		"feeder": {next: orders, text: `queue "feeder" dead-letters straight to it`, prepare: func(s site) {
			s.apply(topology.Queue("feeder").Classic().DeadLetterQueue(old), admin.Options{})
			s.send("", "feeder", numbered(0, 1)...)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.apply(old, admin.Options{})
			s.send("shop", "order.new", numbered(0, 10)...)
			if c.prepare != nil {
				c.prepare(s)
			}
			_ = s.refused(c.next, migrate, c.text)
			s.unchanged(old, admin.Options{})
			s.takeInOrder("orders", 10)
		})
	}
}

func TestMigrationIsRefusedWhileTheQueueHasConsumers(t *testing.T) {
	s := newSite(t)
	s.apply(orders, admin.Options{})
	_, err := s.Channel().Consume("orders", "", false, false, false, false, nil)
	s.Must(err)
	_ = s.refused(orders.Classic(), migrate, "nothing was changed", "1 consumer")
}

func TestMigrationBacksOutFromUnderADirectPublisher(t *testing.T) {
	s := newSite(t)
	s.apply(orders, admin.Options{})
	ch, sent := s.Channel(), 0
	ctx, stop := context.WithCancel(t.Context())
	var publishing sync.WaitGroup
	publishing.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-pace {
			if confirm, err := ch.PublishWithDeferredConfirm("", "orders", true, false, amqp.Publishing{}); err == nil && confirm.Wait() {
				sent++
			}
		}
	})
	defer publishing.Wait()
	defer stop()
	_ = s.refused(orders.Classic(), migrate, "was not replaced", "default exchange")
	stop()
	publishing.Wait()
	s.unchanged(orders, admin.Options{})
	s.AwaitReady("orders", sent)
}

func TestMigrationBacksOutWhileAClientHoldsAFetchedMessage(t *testing.T) {
	s := newSite(t)
	s.apply(orders.Classic(), admin.Options{})
	s.send("shop", "order.new", numbered(0, 1)...)
	ch := s.Channel()
	_, _, err := ch.Get("orders", false)
	s.Must(err)
	s.awaitStatus("the fetch shows", func(st *admin.Status) bool { return st.Queues[0].Unacked == exactly(1) })
	admin.Impatient(s.Client)
	_ = s.refused(orders, migrate, "was not replaced", "unacknowledged: 1")
	s.Must(ch.Close())
	s.takeInOrder("orders", 1)
}

func TestMigrationIntoAFullQueueGoesOnOnceThereIsRoom(t *testing.T) {
	s := newSite(t)
	s.apply(orders.Classic(), admin.Options{})
	s.send("shop", "order.new", numbered(0, 10)...)
	next := orders.Classic().MaxLength(10)
	steps, err := admin.MigrationSteps(t.Context(), s.Client, next)
	s.Must(err)
	for _, step := range steps[:3] {
		s.Must(step(t.Context()))
	}
	s.send("shop", "order.new", numbered(0, 5)...)
	if _, err := s.Apply(t.Context(), next, migrate); err == nil {
		t.Fatal("15 messages went into a queue for 10")
	}
	s.takeInOrder("orders", 10)
	s.apply(next, migrate)
	s.takeInOrder("orders", 5)
	s.tidy()
}
