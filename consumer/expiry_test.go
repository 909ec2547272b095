package consumer_test

import (
	"context"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestAMessageExpiresAtTheShorterOfTwoTTLs(t *testing.T) {
	const short = 200 * time.Millisecond
	r := setUp(t, classic)
	dead := rig.Listen[string](r, classic, consumer.Config{})
	for name, c := range map[string]struct{ queue, message time.Duration }{
		"queue": {short, 0}, "message": {0, short}, "queue-first": {short, time.Hour}, "message-first": {time.Hour, short},
	} {
		q := topology.Queue(name).DeadLetterQueue(classic)
		if c.queue > 0 {
			q = q.TTL(c.queue)
		}
		r.Declare(q)
		sent := time.Now()
		send(r, q, name, publisher.Expiration(c.message))
		m := await.Receive(t, dead)
		equal(t, "death", []string{m.Body, m.Dead.Queue, m.Dead.Reason}, []string{name, name, "expired"})
		if lived := m.At.Sub(sent); lived < short-5*time.Millisecond {
			t.Errorf("%s: expired after %s", name, lived)
		}
	}
}

func TestDeadLettersTellTheirReasonOriginAndCount(t *testing.T) {
	in, dlx := topology.Exchange("in", topology.Direct), topology.Exchange("dlx", topology.Topic)
	morgue := topology.Queue("morgue").Classic().Bind(dlx, "#")
	r := setUp(t, in, morgue)
	dead := rig.Listen[int](r, morgue, consumer.Config{})
	for _, reason := range []string{"expired", "rejected", "maxlen"} {
		for _, deadKey := range []string{"", "renamed"} {
			name := reason + deadKey
			q, key := topology.Queue(name).Bind(in, name).DeadLetter(dlx), name
			if deadKey != "" {
				q, key = q.DeadLetterKey(deadKey), deadKey
			}
			switch reason {
			case "expired":
				q = q.TTL(10 * time.Millisecond)
			case "maxlen":
				q = q.MaxLength(1)
			}
			r.Declare(q)
			p := publisher.New[int](r.Conn, in)
			r.Must(p.Publish(t.Context(), name, 1))
			switch reason {
			case "maxlen":
				r.Must(p.Publish(t.Context(), name, 2))
			case "rejected":
				r.Must(consumer.Run(bounded(t), r.Conn, q, func(_ context.Context, m number) error { return m.Reject() }, consumer.Config{Limit: 1}))
			}
			m := await.Receive(t, dead)
			equal(t, name, []any{m.Body, m.Exchange, m.Key, m.Dead.Time.IsZero()}, []any{1, "dlx", key, false})
			equal(t, name, *m.Dead, consumer.Death{Queue: name, Reason: reason, Count: 1, Time: m.Dead.Time, Exchange: "in", Key: name})
		}
	}
}

func TestATransientFanoutFeedsAnExpiringQueueThatIsPulledFrom(t *testing.T) {
	in := topology.Exchange("in", topology.Fanout).Transient().AutoDelete()
	out := topology.Exchange("out", topology.Direct)
	waiting := topology.Queue("waiting").Classic().Bind(in).TTL(100 * time.Millisecond).DeadLetter(out).DeadLetterKey("due")
	due := topology.Queue("due").Classic().Bind(out, "due")
	r := setUp(t, waiting, due)

	r.Must(r.Channel().ExchangeDeclare("in", "fanout", false, true, false, false, nil))
	r.Must(publisher.New[string](r.Conn, in).Publish(t.Context(), "", "hello"))
	m := takeOnly(r, due)
	equal(t, "message", []string{string(m.Body), m.Dead.Queue, m.Dead.Reason}, []string{"hello", "waiting", "expired"})
}

func TestAQueueOnABuiltInExchangeDeadLettersWithItsKey(t *testing.T) {
	direct, dlx := topology.Exchange("amq.direct", topology.Direct), topology.Exchange("dlx", topology.Direct)
	waiting := topology.Queue("waiting").Bind(direct, "invoice").TTL(100 * time.Millisecond).DeadLetter(dlx)
	due := topology.Queue("due").Classic().Bind(dlx, "invoice")
	r := setUp(t, waiting, due)
	r.Must(publisher.New[string](r.Conn, direct).Publish(t.Context(), "invoice", "hello"))
	m := takeOnly(r, due)
	equal(t, "route", []string{m.Key, m.Dead.Exchange, m.Dead.Key}, []string{"invoice", "amq.direct", "invoice"})
}
