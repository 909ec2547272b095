package stored_test

import (
	"maps"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/deadletter"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
)

const (
	id    = "w1-ABCDEFGHIJKLMNOPQRST-1"
	dueMs = int64(1_700_000_000_000)
)

var due = time.UnixMilli(dueMs)

func read(d amqp.Delivery) wire.Message {
	d.Headers = maps.Clone(d.Headers)
	delete(d.Headers, "BCC") // as the broker does
	return wire.Read(&d)
}

func delivered(f wire.Frame) amqp.Delivery {
	return amqp.Delivery{
		Exchange: f.Exchange, RoutingKey: f.Key, Headers: f.Headers, DeliveryMode: f.DeliveryMode,
		MessageId: f.MessageId, Priority: f.Priority, Expiration: f.Expiration, UserId: f.UserId,
	}
}

func TestMessageHeaders(t *testing.T) {
	t.Parallel()
	shop, work := route.Dest{Name: "shop"}, route.Dest{Queue: true, Name: "work"}
	toShop := &wire.Lane{
		Kind: route.Ladder, Entry: route.Start(""), Max: route.Longest, Step: route.Finest,
		ExitWord: route.ExitWord(route.ToExchange, "shop"), NoKeyWord: route.ExitWord(route.ToExchangeNoKey, "shop"),
	}
	for name, c := range map[string]struct {
		message wire.Message
		lane    *wire.Lane
		broker  wire.Version
		copy    bool
		v1      amqp.Delivery
	}{
		"pending": {
			message: wire.Message{
				Exchange: "shop", Key: "order.paid", ID: id, IdempotencyKey: "17", Due: due, To: shop,
				Properties: wire.Properties{MessageID: id, Priority: 9, Headers: amqp.Table{"tenant": "a"}},
			},
			lane: toShop, broker: 402,
			v1: amqp.Delivery{Exchange: "warren.v1.start", RoutingKey: "order.paid", MessageId: id, Priority: 4, Headers: amqp.Table{
				"tenant": "a", "warren-idempotency-key": "17", "warren-due": dueMs, "warren-to": "exchange:shop", "warren-priority": int64(9),
				"BCC": []any{"~w~start~1m.~w~", "~w~1m~30s.~w~", "~w~10s~end.~w~", "~w~x~8d9001d32c6a703d95921a77.~w~"},
			}},
		},
		"booked, without a key, before RabbitMQ 3.13": {
			message: wire.Message{Exchange: "shop", Due: due, To: shop, Schedule: "timeout/17", Version: 1 << 50},
			lane:    toShop, broker: 310,
			v1: amqp.Delivery{Exchange: "warren.v1.start", Headers: amqp.Table{
				"warren-due": dueMs, "warren-to": "exchange:shop", "warren-schedule": "timeout/17", "warren-version": int64(1 << 50),
				"CC": []any{"~w~start~1m", "~w~1m~30s", "~w~10s~end", "~w~x0~8d9001d32c6a703d95921a77"},
			}},
		},
		"pending in the plugin": {
			message: wire.Message{Key: "work", Due: due, To: work},
			lane:    &wire.Lane{Kind: route.Plugin, Entry: route.PluginFront(work), Max: route.PluginLongest},
			v1: amqp.Delivery{Exchange: "warren.v1.plugin.q.work", RoutingKey: "work", Headers: amqp.Table{
				"warren-due": dueMs, "warren-to": "queue:work", "x-delay": int64(90_000),
			}},
		},
		"retried on a fixed chain": {
			message: wire.Message{
				Exchange: "shop", Key: "order.paid", ID: id, Due: due, To: work, Retries: 2, RetryQueue: "work",
				Properties: wire.Properties{MessageID: "theirs", Expiration: time.Minute, UserID: "billing"},
			},
			lane: &wire.Lane{Kind: route.Fixed, Entry: route.Chain(90*time.Second, work), Max: 90 * time.Second}, copy: true,
			v1: amqp.Delivery{Exchange: "warren.v1.fixed.1m30s.q.work", RoutingKey: "order.paid", MessageId: "theirs", Headers: amqp.Table{
				"warren-id": id, "warren-due": dueMs, "warren-to": "queue:work", "warren-exchange": "shop", "warren-key": "order.paid",
				"warren-retries": int64(2), "warren-retry-queue": "work", "warren-expiration": "60000", "warren-user-id": "billing",
			}},
		},
		"dead": {
			message: wire.Message{Exchange: "shop", Key: "order.paid", Dead: &wire.Death{
				Queue: "work", Reason: wire.ReasonFailed, Error: "no stock", Count: 3, Time: due, Exchange: "shop", Key: "order.paid",
			}},
			copy: true,
			v1: amqp.Delivery{RoutingKey: "work.dead", Headers: amqp.Table{
				"warren-exchange": "shop", "warren-key": "order.paid", "warren-dead-queue": "work", "warren-dead-reason": "failed",
				"warren-dead-error": "no stock", "warren-dead-count": int64(3), "warren-dead-at": dueMs,
			}},
		},
	} {
		c.v1.DeliveryMode = amqp.Persistent
		assert.Equal(t, c.message, read(c.v1), "reading a message that is %s: %s", name, frozen)
		e := wire.Envelope{Message: c.message, Target: wire.Target{Dest: c.message.To}, Copy: c.copy}
		if e.Dead != nil {
			e.Target.Dest = route.Dest{Queue: true, Name: "work" + route.DeadSuffix}
		}
		assert.Equal(t, c.v1, delivered(e.Frame(c.lane, c.broker, due.Add(-90*time.Second))), "writing a message that is %s: %s", name, frozen)
	}
	assert.Equal(t, "undecodable rejected", wire.ReasonUndecodable+" "+wire.ReasonRejected, frozen)
	assert.Regexp(t, `^w1-[A-Z2-7]{20}-[0-9a-z]+$`, wire.NewID(), frozen)
}

func TestMovedMessageHeaders(t *testing.T) {
	t.Parallel()
	move := func(d amqp.Delivery, role string, last bool) amqp.Delivery {
		return delivered(wire.Move(d, route.Migration(role, "work"), last).Frame(nil, 402, due))
	}
	first := amqp.Delivery{Exchange: "shop", RoutingKey: "order.paid", DeliveryMode: amqp.Persistent, Expiration: "60000", UserId: "billing"}
	v1 := amqp.Delivery{Exchange: "warren.v1.migrate.backlog.work", RoutingKey: "order.paid", DeliveryMode: amqp.Persistent, Headers: amqp.Table{
		"warren-moved-from": "shop", "warren-moved-expiration": "60000", "warren-user-id": "billing",
	}}
	assert.Equal(t, v1, move(first, "backlog", false), frozen)
	assert.Equal(t, read(first), read(move(v1, "back", true)), frozen)
}

func put(r *rig.Rig, exchange, key string, p amqp.Publishing) {
	confirm, err := r.Channel().PublishWithDeferredConfirm(exchange, key, true, false, p)
	r.Must(err)
	require.True(r.T, confirm.Wait())
}

// The sample's "original" is a digest of the rest of its line, and ties it to the message in the queue.
func TestDeadLetterExport(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Declare(topology.WorkQueue("work").Delayed(delay.Fixed(time.Hour)))
	put(r, "", "work.dead", amqp.Publishing{
		Body: []byte("a,b"), ContentType: "text/csv", ContentEncoding: "identity", DeliveryMode: amqp.Persistent, Priority: 3,
		CorrelationId: "c", ReplyTo: "r", MessageId: "theirs", Timestamp: due, Type: "t", AppId: "app", Headers: amqp.Table{
			"numbers":   []any{int16(1), int32(2), uint8(3), true},
			"warren-id": id, "warren-idempotency-key": "17", "warren-exchange": "shop", "warren-key": "order.paid", "warren-user-id": "billing",
			"warren-retries": int64(2), "warren-retry-queue": "work", "warren-schedule": "timeout/17", "warren-version": int64(7),
			"warren-dead-queue": "work", "warren-dead-reason": "failed", "warren-dead-error": "no stock", "warren-dead-count": int64(3),
			"warren-dead-at": dueMs,
		},
	})
	dead, err := deadletter.Open(t.Context(), r.Conn, "work")
	r.Must(err)
	var today strings.Builder
	_, err = dead.Export(t.Context(), &today, deadletter.Options{})
	r.Must(err)
	v1 := sample(t, "export.jsonl")
	assert.Equal(t, v1, today.String(), frozen)

	_, err = dead.ReplayExport(t.Context(), strings.NewReader(v1), deadletter.Options{})
	require.NoError(t, err, frozen)
	r.AwaitReady("work", 1)
}

func TestIdempotencyKeyOfAMessage(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	shop := topology.Exchange("shop", topology.Direct)
	q := topology.Queue("work.dead").Classic().Bind(shop, "order.paid")
	r.Declare(q)
	for _, c := range []struct {
		source    consumer.KeySource
		messageID string
		headers   amqp.Table
		kind, key string
	}{
		{messageID: id, kind: "id", key: id},
		{messageID: id, headers: amqp.Table{"warren-idempotency-key": "17"}, kind: "key", key: "17"},
		{source: consumer.ByMessageID(), messageID: "theirs", kind: "key", key: "theirs"},
		{source: consumer.KeyFunc(func(m consumer.Message[string]) string { return m.Body }), messageID: id, kind: "key", key: "body"},
		{messageID: id, headers: amqp.Table{"warren-dead-queue": "work", "warren-dead-at": dueMs}, kind: "id died 1700000000000", key: id},
	} {
		put(r, "shop", "order.paid", amqp.Publishing{Type: "refund", MessageId: c.messageID, Headers: c.headers, Body: []byte("body")})
		m := await.Receive(t, rig.Listen[string](r, q, consumer.Config{Key: c.source, Limit: 1}))
		today, _ := m.Fingerprint()
		v1 := []string{r.Conn.Vhost(), "work.dead", "shop", "order.paid", "refund", c.kind, c.key}
		assert.True(t, today == idempotency.KeyOf(v1...), "the key is no longer the digest of %q: %s", v1, frozen)
	}
}
