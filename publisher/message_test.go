package publisher_test

import (
	"context"
	"encoding/json"
	"net/url"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// roundTrip publishes body, and checks what is on the wire and what a consumer makes of it.
func roundTrip[T any](t *testing.T, r *rig.Rig, codec warren.Codec, body T, wire, contentType string) {
	t.Helper()
	p := publisher.New[T](r.Conn, shop, publisher.Codec(codec))
	r.Must(p.Publish(t.Context(), "order", body))
	raw := takeAll(r, "orders", 1)[0]
	equal(t, "on the wire", []any{string(raw.Body), raw.ContentType, raw.DeliveryMode}, []any{wire, contentType, amqp.Persistent})

	r.Must(p.Publish(t.Context(), "order", body))
	var got T
	r.Must(consumer.Run(t.Context(), r.Conn, orders, func(_ context.Context, m consumer.Message[T]) error {
		got = m.Body
		return nil
	}, consumer.Config{Codec: codec, Limit: 1}))
	equal(t, "decoded", got, body)
}

// binaryCodec has the shape of a protobuf codec: it takes pointers to messages, and nothing else.
type binaryCodec struct{}

func (binaryCodec) ContentType() string              { return "application/x-binary" }
func (binaryCodec) Marshal(body any) ([]byte, error) { return body.(*url.URL).MarshalBinary() }
func (binaryCodec) Unmarshal(data []byte, body any) error {
	return body.(*url.URL).UnmarshalBinary(data)
}

func TestBodiesSurviveEachCodec(t *testing.T) {
	r := setUp(t, orders)
	type order struct{ ID int }
	roundTrip(t, r, nil, order{7}, `{"ID":7}`, "application/json")
	roundTrip(t, r, nil, &order{7}, `{"ID":7}`, "application/json")
	roundTrip(t, r, nil, json.RawMessage(`[1]`), `[1]`, "application/json")
	roundTrip(t, r, nil, "plain \"text\"", `plain "text"`, "text/plain")
	roundTrip(t, r, nil, "", "", "text/plain")
	roundTrip(t, r, nil, []byte{0, 255}, "\x00\xff", "")
	roundTrip(t, r, binaryCodec{}, &url.URL{Path: "/a"}, "/a", "application/x-binary")
}

func TestEveryPropertyArrivesIntact(t *testing.T) {
	r := setUp(t, orders)
	login, err := amqp.ParseURI(r.URL)
	r.Must(err)
	at := time.Unix(1_700_000_000, 0)
	want := warren.Properties{
		ContentType: "text/csv", ContentEncoding: "identity", Transient: true, Priority: 3, CorrelationID: "c", ReplyTo: "r",
		Expiration: time.Hour, MessageID: "m", Timestamp: at, Type: "t", UserID: login.Username, AppID: "a",
		Headers: map[string]any{
			"text": "é", "yes": true, "none": nil, "float": 1.5, "time": at, "bytes": []byte{0},
			"big": 1 << 40, "list": []string{"a"}, "map": map[string]uint{"n": 1},
		},
	}
	p := publisher.New[string](r.Conn, shop, publisher.Properties(want), publisher.IdempotencyKey("k"))
	r.Must(p.Publish(t.Context(), "order", "x"))
	d := takeAll(r, "orders", 1)[0]
	equal(t, "as another client sees it",
		[]any{d.ContentType, d.ContentEncoding, d.DeliveryMode, d.Priority, d.CorrelationId, d.ReplyTo, d.Expiration, d.MessageId, d.Timestamp, d.Type, d.UserId, d.AppId},
		[]any{"text/csv", "identity", amqp.Transient, uint8(3), "c", "r", "3600000", "m", at, "t", login.Username, "a"})

	r.Must(p.Publish(t.Context(), "order", "x"))
	m := await.Receive(t, rig.Listen[string](r, orders, consumer.Config{}))
	want.Headers["big"], want.Headers["list"], want.Headers["map"] = int64(1<<40), []any{"a"}, amqp.Table{"n": int64(1)}
	equal(t, "properties", m.Properties, want)
	equal(t, "route and ids", []string{m.Exchange, m.Key, m.Queue, m.ID, m.IdempotencyKey}, []string{"shop", "order", "orders", "m", "k"})
}

func TestAMessagesOptionsOverrideTheDefaultsAndLeaveThemAlone(t *testing.T) {
	r := setUp(t, orders)
	defaults := warren.Properties{Headers: map[string]any{"a": "default", "b": "default"}, Priority: 1, CorrelationID: "default"}
	p := publisher.New[int](r.Conn, shop, publisher.Properties(defaults))
	r.Must(p.Publish(t.Context(), "order", 0, publisher.Header("a", "own"), publisher.Priority(2), publisher.CorrelationID("own"), nil))
	r.Must(p.Publish(t.Context(), "order", 1))
	got := takeAll(r, "orders", 2)
	equal(t, "first", []any{got[0].Headers["a"], got[0].Headers["b"], got[0].Priority, got[0].CorrelationId}, []any{"own", "default", uint8(2), "own"})
	equal(t, "second", []any{got[1].Headers["a"], got[1].Priority, got[1].CorrelationId}, []any{"default", uint8(1), "default"})
	equal(t, "distinct ids", got[0].MessageId != got[1].MessageId, true)
}

func TestPublishingStraightToAQueueIgnoresTheKeyAndCanBeDelayed(t *testing.T) {
	const wait = 200 * time.Millisecond
	q := topology.Queue("direct").Delayed(delay.Fixed(wait))
	r := setUp(t, q)
	got, p, sent := rig.Listen[int](r, q, consumer.Config{}), publisher.New[int](r.Conn, q), time.Now()
	r.Must(p.Publish(t.Context(), "ignored", 0, publisher.At(sent.Add(-time.Hour))))
	r.Must(p.Publish(t.Context(), "ignored", 1, publisher.After(wait)))
	for i := range 2 {
		m := await.Receive(t, got)
		equal(t, "message", []any{m.Body, m.Exchange, m.Key, m.At.Sub(sent) >= time.Duration(i)*wait}, []any{i, "", "direct", true})
	}
	requireKind(t, publisher.New[int](r.Conn, topology.Queue("absent")).Publish(t.Context(), "", 0), warren.ErrUnroutable, `"absent"`)
}

func TestTheCallerMayReuseItsBuffersAtOnce(t *testing.T) {
	r := setUp(t, orders)
	conn, link := behindProxy(r, warren.Config{})
	link.Cut()
	await.Until(t, "the loss", func() bool { return conn.Health() != nil })
	body, header := []byte("body"), []byte("header")
	c := publisher.New[[]byte](conn, shop).PublishAsync(t.Context(), "order", body, publisher.Header("h", header))
	clear(body)
	clear(header)
	link.Restore()
	r.Must(c.Wait())
	d := takeAll(r, "orders", 1)[0]
	equal(t, "message", []any{d.Body, d.Headers["h"]}, []any{[]byte("body"), []byte("header")})
}
