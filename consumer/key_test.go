package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// drain runs a consumer until it has settled n deliveries, and returns the bodies that it handled.
func drain(r *rig.Rig, q topology.QueueSpec, n int, cfg consumer.Config) []int {
	r.T.Helper()
	var seen record[int]
	c := consumer.New(r.Conn, q, noting(&seen), cfg)
	defer r.Start(c)()
	awaitStats(r.T, c, "every delivery", func(s consumer.Stats) bool { return s.Acked+s.Duplicates == int64(n) })
	return seen.all()
}

func TestAKeyIsScopedByRouteTypeAndQueue(t *testing.T) {
	shop := topology.Exchange("shop", topology.Topic)
	r := setUp(t, classic.Bind(shop, "#"), quorum.Bind(shop, "#"))
	p := publisher.New[int](r.Conn, shop, publisher.IdempotencyKey("order-1"))
	r.Must(p.PublishBatch(t.Context(), []publisher.Message[int]{
		{Key: "order.created", Body: 0}, {Key: "order.paid", Body: 1}, {Key: "order.paid", Body: -1},
		{Key: "order.paid", Body: 2, Options: []publisher.Option{publisher.Properties(warren.Properties{Type: "refund"})}},
	}))
	shared := consumer.Config{Store: idempotency.NewMemory(0)}
	equal(t, "handled", drain(r, classic, 4, shared), upTo(3))
	equal(t, "handled by the other queue", drain(r, quorum, 4, shared), upTo(3))
}

func TestAnotherClientsMessageIDCountsOnlyOnRequest(t *testing.T) {
	r := setUp(t, classic)
	for want, key := range map[int]consumer.KeySource{2: {}, 1: consumer.ByMessageID()} {
		for range 2 {
			sendPlain(r, "", "classic", amqp.Publishing{MessageId: "reused", Body: []byte("0")})
		}
		equal(t, "handled", len(drain(r, classic, 2, consumer.Config{Key: key})), want)
	}
}

func TestKeyFuncTakesTheKeyFromTheMessage(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 9)
	key := consumer.KeyFunc(func(m number) string { return []string{"", "one", "two"}[m.Body%3] })
	equal(t, "handled", drain(r, classic, 9, consumer.Config{Key: key}), []int{0, 1, 2, 3, 6})
}

func TestAKeyFuncThatFailsFailsItsMessageAlone(t *testing.T) {
	t.Parallel()
	for want, key := range map[string]func(number) string{
		"divide by zero": func(m number) string { return strconv.Itoa(1 / m.Body) },
		"Goexit": func(m number) string {
			if m.Body == 0 {
				runtime.Goexit()
			}
			return ""
		},
	} {
		t.Run(want, func(t *testing.T) {
			r := setUp(t, work)
			fill(r, work, 2)
			var seen record[int]
			conn := r.Dial(warren.Config{Logger: slog.New(slog.DiscardHandler)})
			r.Must(consumer.Run(bounded(t), conn, work, noting(&seen), consumer.Config{Key: consumer.KeyFunc(key), Limit: 3}))
			equal(t, "handled", seen.all(), []int{1})
			mentions(t, errors.New(deadLetter(r, work).Dead.Error), want)
		})
	}
}

func TestAMessageThatItsKeyFuncCannotDecodeIsNotRunUnchecked(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	var seen record[int]
	key := consumer.KeyFunc(func(m consumer.Message[struct{ ID string }]) string { return m.Body.ID })
	r.Must(consumer.Run(bounded(t), r.Conn, work, noting(&seen), consumer.Config{Key: key, Limit: 1}))
	equal(t, "handled", len(seen.all()), 0)
	mentions(t, errors.New(deadLetter(r, work).Dead.Error), "key function")
}

func TestAllowDuplicatesHandlesEveryCopy(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 3, publisher.IdempotencyKey("same"))
	equal(t, "handled", drain(r, classic, 3, consumer.Config{AllowDuplicates: true}), upTo(3))
}

func TestAKeyIsForgottenAfterItsTime(t *testing.T) {
	r := setUp(t, classic)
	for range 2 {
		fill(r, classic, 1, publisher.IdempotencyKey("same"))
		equal(t, "handled", drain(r, classic, 1, consumer.Config{Remember: time.Millisecond}), []int{0})
		time.Sleep(2 * time.Millisecond)
	}
}

func TestAHandlerCannotRepublishItsOwnKey(t *testing.T) {
	r := setUp(t, classic, quorum)
	key := publisher.IdempotencyKey("reminder")
	var errs record[error]
	republish := func(ctx context.Context) error {
		errs.add(publisher.New[int](r.Conn, classic).Publish(ctx, "", 1, key))
		errs.add(publisher.New[int](r.Conn, quorum).Publish(ctx, "", 1, key))
		return nil
	}
	cfg := consumer.Config{Limit: 1, Store: idempotency.NewMemory(0)}
	fill(r, classic, 1, key)
	r.Must(consumer.Run(bounded(t), r.Conn, classic, func(ctx context.Context, _ number) error { return republish(ctx) }, cfg))
	cfg.Store = idempotency.NewMemory(0)
	fill(r, classic, 1, key)
	r.Must(consumer.RunBatch(bounded(t), r.Conn, classic, consumer.Batch{}, func(ctx context.Context, _ []number) error { return republish(ctx) }, cfg))
	for pair := range slices.Chunk(errs.await(t, 4), 2) {
		mentions(t, pair[0], "dropped as its duplicate")
		r.Must(pair[1])
	}
}
