package consumer_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

var laddered = topology.WorkQueue("work").Delayed(delay.Ladder(delay.Max(900*time.Millisecond), delay.Step(100*time.Millisecond)))

func failing(seen *record[number]) consumer.Handler[int] {
	return func(_ context.Context, m number) error { seen.add(m); return errFailed }
}

func TestAFailureWaitsOnTheBrokerLongerEachTimeWhileOthersFlow(t *testing.T) {
	r := setUp(t, laddered)
	fill(r, laddered, 5)
	var attempts record[time.Time]
	var done record[int]
	c := consumer.New(r.Conn, laddered, func(_ context.Context, m number) error {
		if m.Body == 0 && attempts.add(time.Now()) < 4 {
			return errFailed
		}
		done.add(m.Body)
		return nil
	}, consumer.Config{Prefetch: 1, Retry: retry.Exponential(200*time.Millisecond, time.Second)})
	r.Start(c)

	equal(t, "order", done.await(t, 5), []int{1, 2, 3, 4, 0})
	for i, at := 1, attempts.all(); i < len(at); i++ {
		if gap, least := at[i].Sub(at[i-1]), 160*time.Millisecond<<(i-1); gap < least {
			t.Errorf("attempt %d came after %s, want at least %s", i+1, gap, least)
		}
	}
	equal(t, "retried", c.Stats().Retried, 3)
}

func TestTenFailuresWithOneBackoffMakeOneDeadLetter(t *testing.T) {
	shop := topology.Exchange("shop", topology.Topic)
	q := laddered.Bind(shop, "order.*")
	r := setUp(t, q)
	r.Must(publisher.New[int](r.Conn, shop).Publish(t.Context(), "order.paid", 7, publisher.Header("tenant", "a")))
	var seen record[number]
	stop := r.Start(consumer.New(r.Conn, q, failing(&seen), consumer.Config{Retry: retry.Constant(100 * time.Millisecond)}))

	dead := deadLetter(r, q)
	stop()
	equal(t, "attempts", len(seen.all()), 10)
	for i, m := range seen.all() {
		equal(t, "message", []any{m.Attempt, m.Exchange, m.Key, m.ID, m.Headers, m.Dead == nil},
			[]any{i + 1, "shop", "order.paid", dead.ID, map[string]any{"tenant": "a"}, true})
	}
	equal(t, "death", *dead.Dead, consumer.Death{
		Queue: "work", Reason: "failed", Error: "it failed", Count: 10, Time: dead.Dead.Time, Exchange: "shop", Key: "order.paid",
	})
	equal(t, "left", r.Ready("work")+r.Ready("work.dead"), 0)
}

func TestARetryReachesOnlyTheQueueThatFailed(t *testing.T) {
	news := topology.Exchange("news", topology.Fanout)
	sick, healthy := laddered.Bind(news), classic.Bind(news)
	r := setUp(t, sick, healthy)
	r.Must(publisher.New[int](r.Conn, news).Publish(t.Context(), "", 1))
	r.Must(consumer.Run(bounded(t), r.Conn, sick, func(_ context.Context, m number) error {
		if m.Attempt <= 3 {
			return errFailed
		}
		return nil
	}, consumer.Config{Limit: 4, Retry: retry.Constant(pause)}))
	equal(t, "ready", []int{r.Ready("work"), r.Ready("work.dead"), r.Ready("classic")}, []int{0, 0, 1})
}

func TestAHugeErrorIsCutAndTheConnectionStaysUp(t *testing.T) {
	r := setUp(t, work)
	var losses atomic.Int64
	conn := r.Dial(warren.Config{Logger: slog.New(slog.DiscardHandler), Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.Err != nil {
			losses.Add(1)
		}
	}}})
	fill(r, work, 1)
	r.Must(consumer.Run(bounded(t), conn, work, func(context.Context, number) error {
		return errors.New("x" + strings.Repeat("é", 1<<19))
	}, consumer.Config{Limit: 2}))
	if text := deadLetter(r, work).Dead.Error; len(text) > 2100 || !strings.HasPrefix(text, "xéé") || !strings.HasSuffix(text, "é… (cut)") {
		t.Errorf("the error has %d bytes: %.20q", len(text), text)
	}
	equal(t, "lost connections", losses.Load(), 0)
}

func TestHandlersThatEndBadlyAreRetriedAndTheConsumerGoesOn(t *testing.T) {
	r := setUp(t, work)
	for want, handle := range map[string]consumer.Handler[int]{
		"panic: boom":               func(context.Context, number) error { panic("boom") },
		"nil pointer":               func(context.Context, number) error { return (*os.PathError)(nil) },
		"runtime.Goexit":            func(context.Context, number) error { runtime.Goexit(); return nil },
		"context deadline exceeded": func(ctx context.Context, _ number) error { <-ctx.Done(); return ctx.Err() },
	} {
		fill(r, work, 1)
		r.Must(consumer.Run(bounded(t), r.Dial(warren.Config{Logger: slog.New(slog.DiscardHandler)}), work, handle, consumer.Config{Limit: 2, Timeout: pause}))
		if death := deadLetter(r, work).Dead; death.Count != 2 || !strings.Contains(death.Error, want) {
			t.Errorf("got %+v, want 2 attempts and %q", death, want)
		}
	}
}

func TestTheErrorChoosesWhatFollows(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	results := []error{retry.Postpone(pause, nil), retry.After(4*pause, errFailed), retry.Permanent(errFailed)}
	var attempts record[int]
	var times record[time.Time]
	c := consumer.New(r.Conn, work, func(_ context.Context, m number) error {
		times.add(time.Now())
		return results[attempts.add(m.Attempt)-1]
	}, consumer.Config{Limit: 3, Retry: retry.Constant(0)})
	r.Must(c.Run(bounded(t)))
	equal(t, "attempts", attempts.all(), []int{1, 1, 2})
	if gap := times.all()[2].Sub(times.all()[1]); gap < 4*pause {
		t.Errorf("a wait longer than the chain's ended after %s", gap)
	}
	equal(t, "count", deadLetter(r, work).Dead.Count, 2)
}

func TestAnUndecodableBodyIsDeadLetteredAtOnceAndIntact(t *testing.T) {
	r := setUp(t, work)
	body := []byte("{\"broken\xff\x00")
	send(r, work, body)
	var seen record[int]
	r.Must(consumer.Run(bounded(t), r.Conn, work, noting(&seen), consumer.Config{Limit: 1}))
	dead := deadLetter(r, work)
	equal(t, "dead letter", []any{dead.Body, dead.Dead.Reason, dead.Dead.Count, len(seen.all())}, []any{body, "undecodable", 1, 0})
}

func TestWhatAHandlerChangesDoesNotReachTheRetry(t *testing.T) {
	r := setUp(t, work)
	headers := map[string]any{"flat": "a", "nested": amqp.Table{"list": []any{"b"}}, "bytes": []byte("c")}
	send(r, work, []byte("body"), publisher.Properties(warren.Properties{Headers: headers}))
	r.Must(consumer.Run(bounded(t), r.Conn, work, func(_ context.Context, m consumer.Message[[]byte]) error {
		clear(m.Body)
		clear(m.Headers["bytes"].([]byte))
		m.Headers["nested"].(amqp.Table)["list"].([]any)[0] = make(chan int)
		m.Headers["flat"] = struct{}{}
		return errFailed
	}, consumer.Config{Limit: 1}))
	m := takeOnly(r, work)
	equal(t, "the retry", []any{string(m.Body), m.Headers}, []any{"body", headers})
}

func TestDeadLettersCanBeDropped(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	c := consumer.New(r.Conn, work, failing(&record[number]{}), consumer.Config{GiveUp: consumer.Drop, Limit: 2})
	r.Must(c.Run(bounded(t)))
	equal(t, "stats", c.Stats(), consumer.Stats{Handled: 2, Retried: 1, DeadLettered: 1})
	equal(t, "left", r.Ready("work")+r.Ready("work.dead"), 0)
}

func TestDeadLettersCanBeListenedTo(t *testing.T) {
	r := setUp(t, work)
	dead := rig.Listen[int](r, work.DeadLetters(), consumer.Config{})
	r.Start(consumer.New(r.Conn, work, failing(&record[number]{}), consumer.Config{}))
	for range 2 { // the second death under one key is news too
		send(r, work, 7, publisher.IdempotencyKey("order-7"))
		m := await.Receive(t, dead)
		equal(t, "dead letter", []any{m.Body, m.Attempt, m.Dead.Queue, m.Dead.Error}, []any{7, 1, "work", "it failed"})
	}
}

func TestGivingUpCanUseTheQueuesOwnDeadLetterExchange(t *testing.T) {
	q := work.DeadLetterQueue(classic)
	r := setUp(t, q)
	fill(r, q, 1)
	r.Must(consumer.Run(bounded(t), r.Conn, q, failing(&record[number]{}), consumer.Config{GiveUp: consumer.ToDeadLetterExchange, Limit: 2}))
	equal(t, "reason", takeOnly(r, classic).Dead.Reason, "rejected")
	equal(t, "in the dead queue", r.Ready("work.dead"), 0)
}

func TestAFailureOnAPlainQueueIsNeitherLostNorSpinning(t *testing.T) {
	r := setUp(t)
	_, err := r.Channel().QueueDeclare("foreign", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-delivery-limit": 20})
	r.Must(err)
	conn := r.Dial(warren.Config{Logger: slog.New(slog.DiscardHandler)})
	r.Declare(classic, quorum)
	const failures, shortestPause = 25, 100 * time.Millisecond
	var all sync.WaitGroup
	for _, q := range []topology.QueueSpec{classic, quorum, topology.Queue("foreign").Existing()} {
		fill(r, q, 1)
		all.Go(func() {
			began := time.Now()
			c := consumer.New(conn, q, func(_ context.Context, m number) error {
				switch {
				case m.Attempt == 1:
					return errFailed
				case m.Attempt == 2:
					return retry.Permanent(errFailed)
				case m.Attempt > failures:
					return nil
				case os.Getenv("WARREN_TEST_FULL") == "":
					return retry.After(0, errFailed)
				}
				return errFailed
			}, consumer.Config{Limit: failures + 1})
			if err := c.Run(bounded(t)); err != nil || c.Stats().Acked != 1 || time.Since(began) < failures*shortestPause {
				t.Errorf("%s: error %v and %+v after %s", q.Name(), err, c.Stats(), time.Since(began))
			}
		})
	}
	all.Wait()
}

func TestOtherClientsMessagesAreRetriedAndDeadLetteredOnce(t *testing.T) {
	in := topology.Exchange("in", topology.Direct)
	q := work.Bind(in, "work")
	r := setUp(t, q, classic.Bind(in, "copy"))
	login, err := amqp.ParseURI(r.URL)
	r.Must(err)
	other := r.Account(rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"})
	conn, err := warren.Dial(t.Context(), other.String(), warren.Config{Logger: slog.New(slog.DiscardHandler)})
	r.Must(err)
	t.Cleanup(func() { _ = conn.Close() })

	nested := amqp.Table{"a": amqp.Table{"b": []any{int32(1), "two", amqp.Table{"c": nil}}}}
	messages := []amqp.Publishing{
		{}, {Headers: nested}, {UserId: login.Username}, {Headers: amqp.Table{"CC": []any{"copy"}}}, {Expiration: "30000"},
		{MessageId: "reused"}, {MessageId: "reused"},
		{Headers: amqp.Table{"warren-retries": "many", "warren-due": "soon", "x-death": "none"}},
	}
	for i, m := range messages {
		m.Body = []byte(strconv.Itoa(i))
		sendPlain(r, "in", "work", m)
	}
	var seen record[number]
	r.Must(consumer.Run(bounded(t), conn, q, func(_ context.Context, m number) error {
		if seen.add(m); time.Now().Before(m.Due) {
			t.Errorf("message %d came early", m.Body)
		}
		return errFailed
	}, consumer.Config{Limit: 2 * len(messages)}))

	for _, m := range seen.all() {
		equal(t, "origin and user", []string{m.Exchange, m.Key, m.UserID}, []string{"in", "work", messages[m.Body].UserId})
		if m.Body == 1 {
			equal(t, "headers", m.Headers, map[string]any(nested))
		}
	}
	r.AwaitReady("work.dead", len(messages))
	equal(t, "ready", []int{r.Ready("work"), r.Ready("classic")}, []int{0, 1})
	var bodies []int
	for ch := r.Channel(); len(bodies) < len(messages); {
		d, _, err := ch.Get("work.dead", true)
		r.Must(err)
		equal(t, "expiration and delivery mode", []any{d.Expiration, d.DeliveryMode}, []any{"", amqp.Persistent})
		n, err := strconv.Atoi(string(d.Body))
		r.Must(err)
		bodies = append(bodies, n)
	}
	equal(t, "dead letters", sorted(bodies), upTo(len(messages)))
}
