package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// behindProxy opens a connection that the test can cut or freeze.
func behindProxy(r *rig.Rig) (*warren.Conn, *proxy.Proxy) {
	r.T.Helper()
	v := proxy.New(r.T, r.URL)
	conn, err := warren.Dial(r.T.Context(), v.URL, warren.Config{Logger: slog.New(slog.DiscardHandler)})
	r.Must(err)
	r.T.Cleanup(func() { _ = conn.Close() })
	return conn, v
}

func TestShutdownFinishesWhatRunsAndHandsTheRestBack(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 100)
	var seen record[int]
	ctx, terminate := context.WithCancel(t.Context())
	defer terminate()
	release := make(chan struct{})
	c := consumer.New(r.Conn, work, func(ctx context.Context, m number) error {
		seen.add(m.Body)
		wait(t, release)
		return ctx.Err()
	}, consumer.Config{Concurrency: 10, Prefetch: 100})
	done := make(chan error, 1)
	go func() { done <- c.Run(ctx) }()
	seen.await(t, 10)
	r.AwaitReady("work", 0)

	terminate()
	await.Until(t, "the 90 that had not started", func() bool { return r.Ready("work") == 90 })
	close(release)
	r.Must(await.Receive(t, done))
	equal(t, "handled and acked", []int64{c.Stats().Handled, c.Stats().Acked}, []int64{10, 10})

	next := consumer.New(r.Conn, work, noting(&seen), consumer.Config{Limit: 90})
	r.Must(next.Run(bounded(t)))
	equal(t, "the next consumer's stats", next.Stats(), consumer.Stats{Handled: 90, Acked: 90})
	equal(t, "handled", sorted(seen.all()), upTo(100))
	equal(t, "left", r.Ready("work"), 0)
}

func TestAHandlerThatOutlastsTheShutdownIsCancelledAndUsesNoAttempt(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 2)
	var seen record[int]
	stop := r.Start(consumer.New(r.Conn, work, func(ctx context.Context, m number) error {
		seen.add(m.Body)
		<-ctx.Done()
		return []error{nil, ctx.Err()}[m.Body]
	}, consumer.Config{Concurrency: 2, ShutdownTimeout: pause}))
	seen.await(t, 2)
	stop()
	m := takeOnly(r, work)
	equal(t, "body and attempt", []any{string(m.Body), m.Attempt}, []any{"1", 1})
}

func TestAFailureDuringShutdownIsStillRetried(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	ctx, cancel := context.WithCancel(bounded(t))
	defer cancel()
	r.Must(consumer.Run(ctx, r.Conn, work, func(context.Context, number) error { cancel(); return errFailed }, consumer.Config{}))
	equal(t, "attempt", takeOnly(r, work).Attempt, 2)
}

func TestShutdownDoesNotWaitForAFrozenBroker(t *testing.T) {
	r := setUp(t, classic)
	v := proxy.New(t, r.URL)
	conn, err := warren.Dial(t.Context(), v.URL, warren.Config{Heartbeat: time.Hour, Logger: slog.New(slog.DiscardHandler)})
	r.Must(err)
	defer conn.Close()
	fill(r, classic, 1)
	c := consumer.New(conn, classic, succeed, consumer.Config{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- c.Run(ctx) }()
	awaitAcked(t, c, 1)
	v.Stall()
	cancel()
	r.Must(await.Receive(t, done))
	v.Cut()
}

func TestALostConnectionCancelsTheHandlerAndItsSuccessStillCounts(t *testing.T) {
	r := setUp(t, work)
	conn, v := behindProxy(r)
	fill(r, work, 2)
	var seen record[number]
	c := consumer.New(conn, work, func(ctx context.Context, m number) error {
		if seen.add(m); m.Redelivered {
			return nil
		}
		<-ctx.Done()
		return []error{nil, ctx.Err()}[m.Body]
	}, consumer.Config{Concurrency: 2})
	r.Start(c)
	seen.await(t, 2)
	v.Cut()
	v.Restore()
	awaitStats(t, c, "both outcomes", func(s consumer.Stats) bool { return s.Acked == 2 && s.Duplicates == 1 })
	again := seen.all()[2:]
	equal(t, "runs, body and attempt", []int{len(again), again[0].Body, again[0].Attempt}, []int{1, 1, 1})
}

func TestRunFailsAtTheStartIfItsPathIsMissing(t *testing.T) {
	r := setUp(t, classic, topology.Queue("undelayed").Classic(), topology.Queue("undelayed.dead").Classic())
	for want, q := range map[string]topology.QueueSpec{
		`"absent": it does not exist`:   topology.Queue("absent"),
		`"absent" does not exist`:       topology.WorkQueue("absent"),
		`"classic.dead" does not exist`: topology.WorkQueue("classic"),
		"it cannot retry":               topology.WorkQueue("undelayed"),
	} {
		mentions(t, consumer.Run(bounded(t), r.Conn, q, succeed, consumer.Config{}), want)
		_, err := consumer.Get(bounded(t), r.Conn, q, succeed, consumer.Config{})
		mentions(t, err, want)
	}
	r.Must(r.Conn.Health())
}

func TestRunRefusesABadConfig(t *testing.T) {
	r := setUp(t)
	for want, cfg := range map[string]consumer.Config{
		"Concurrency is -1":    {Concurrency: -1},
		"Prefetch is 65536":    {Prefetch: 1 << 16},
		"Timeout is 30ns":      {Timeout: 30},
		"Lease is -1s":         {Lease: -time.Second},
		"Limit is -1":          {Limit: -1},
		"Rate is NaN":          {Rate: math.NaN()},
		"SingleActiveConsumer": {Exclusive: true},
		"topology.WorkQueue":   {Retry: retry.Constant(time.Second)},
		"nowhere to put":       {Retry: retry.Policy{}.Attempts(3)},
		"the queue has none":   {GiveUp: consumer.ToDeadLetterExchange},
	} {
		mentions(t, consumer.Run(bounded(t), r.Conn, quorum, succeed, cfg), want)
	}
	mentions(t, consumer.Run(bounded(t), r.Conn, topology.QueueSpec{}, succeed, consumer.Config{}), "no name")
	mentions(t, consumer.Run[int](bounded(t), r.Conn, quorum, nil, consumer.Config{}), "handler is nil")
	mentions(t, consumer.RunBatch[int](bounded(t), r.Conn, quorum, consumer.Batch{}, nil, consumer.Config{}), "handler is nil")
	mentions(t, consumer.NewBatch(r.Conn, quorum, consumer.Batch{Size: 10}, func(context.Context, []number) error { return nil },
		consumer.Config{Prefetch: 5}).Run(bounded(t)), "no batch of 10 can fill")
}

func TestAQueueDeletedUnderItsConsumerIsDeclaredAgain(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		got := rig.Listen[int](r, q, consumer.Config{})
		send(r, q, 1)
		await.Receive(t, got)
		_, err := r.Channel().QueueDelete(q.Name(), false, false, false)
		r.Must(err)
		await.Until(t, "the queue's return", func() bool { return publisher.New[int](r.Conn, q).Publish(t.Context(), "", 2) == nil })
		equal(t, "body", await.Receive(t, got).Body, 2)
	}, classic, quorum)
}

// onWrite is a log's destination that calls itself for each line.
type onWrite func()

func (f onWrite) Write(line []byte) (int, error) { f(); return len(line), nil }

func TestAQueueThatSomeoneReplacesAtOnceGetsItsBindingsBack(t *testing.T) {
	r := setUp(t)
	in, ch := topology.Exchange("in", topology.Fanout), r.Channel()
	// The consumer warns of the cancel before it subscribes again, so it never finds the queue missing.
	replace := sync.OnceFunc(func() {
		if _, err := ch.QueueDeclare("classic", true, false, false, false, amqp.Table{"x-queue-type": "classic"}); err != nil {
			t.Error(err)
		}
	})
	r.Conn = r.Dial(warren.Config{Logger: slog.New(slog.NewTextHandler(onWrite(replace), nil))})
	r.Declare(classic.Bind(in))
	got := rig.Listen[int](r, classic, consumer.Config{Prefetch: 10}) // so that it stays subscribed until the deletion
	send(r, classic, 1)
	await.Receive(t, got)
	_, err := r.Channel().QueueDelete("classic", false, false, false)
	r.Must(err)
	await.Until(t, "the binding", func() bool { return publisher.New[int](r.Conn, in).Publish(t.Context(), "", 2) == nil })
	equal(t, "body", await.Receive(t, got).Body, 2)
}

func TestAServerNamedQueueThatHasGoneIsDeclaredAgain(t *testing.T) {
	q := topology.ServerNamedQueue().AutoDelete()
	r := setUp(t, q)
	for range 2 {
		send(r, q, 1)
		r.Must(consumer.Run(bounded(t), r.Conn, q, succeed, consumer.Config{Limit: 1}))
		await.Until(t, "the queue to go", func() bool { return topology.Verify(t.Context(), r.Conn, q) != nil })
		r.Declare(q)
	}
}

func TestHealthNamesAQueueThatIsGoneUntilItsOwnerBringsItBack(t *testing.T) {
	r := setUp(t, classic)
	conn := r.Dial(warren.Config{})
	c := consumer.New(conn, classic.Existing(), succeed, consumer.Config{})
	r.Start(c)
	awaitStats(t, c, "the subscription", func(s consumer.Stats) bool { return s.Prefetch > 0 })
	_, err := r.Channel().QueueDelete("classic", false, false, false)
	r.Must(err)
	await.Until(t, "bad health", func() bool { return strings.Contains(fmt.Sprint(conn.Health()), "no queue 'classic'") })
	r.Declare(classic)
	fill(r, classic, 1)
	awaitAcked(t, c, 1)
	await.Until(t, "good health", func() bool { return conn.Health() == nil })
}

func TestClosingTheConnectionEndsRun(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 1)
	conn := r.Dial(warren.Config{})
	c := consumer.New(conn, classic, func(ctx context.Context, _ number) error {
		_ = conn.Close()
		<-ctx.Done()
		return ctx.Err()
	}, consumer.Config{})
	if err := c.Run(bounded(t)); !errors.Is(err, warren.ErrClosed) {
		t.Fatalf("got %v, want ErrClosed", err)
	}
	r.AwaitReady("classic", 1)
	mentions(t, c.Run(t.Context()), "already run")
	mentions(t, consumer.Run(bounded(t), conn, work, succeed, consumer.Config{}), warren.ErrClosed.Error())
}
