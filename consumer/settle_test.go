package consumer_test

import (
	"context"
	"errors"
	"testing"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestPrefetchHoldsMessagesBackUntilTheyAreAcked(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		fill(r, q, 10)
		got := rig.Listen[int](r, q, consumer.Config{Prefetch: 2, Ack: consumer.Manual})
		first, second := await.Receive(t, got), await.Receive(t, got)
		r.AwaitReady(q.Name(), 8)
		equal(t, "further deliveries", len(got), 0)

		r.Must(first.Ack())
		third := await.Receive(t, got)
		r.AwaitReady(q.Name(), 7)
		equal(t, "further deliveries", len(got), 0)

		r.Must(third.AckThrough())
		equal(t, "the next two", []int{await.Receive(t, got).Body, await.Receive(t, got).Body}, []int{3, 4})
		r.AwaitReady(q.Name(), 5)
		equal(t, "acking again", second.Ack(), consumer.ErrSettled)
	}, classic, quorum)
}

func TestCumulativeAckNeedsAConcurrencyOfOne(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 1)
	m := await.Receive(t, rig.Listen[int](r, classic, consumer.Config{Concurrency: 2, Ack: consumer.Manual}))
	mentions(t, m.AckThrough(), "Concurrency of 1")
	r.Must(m.Ack())
}

func TestRequeueBringsAMessageBackAndRejectGivesItUp(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	got := rig.Listen[int](r, work, consumer.Config{Ack: consumer.Manual})
	r.Must(await.Receive(t, got).Requeue())
	again := await.Receive(t, got)
	equal(t, "redelivered, attempt", []any{again.Redelivered, again.Attempt}, []any{true, 1})
	r.Must(again.Reject())
	equal(t, "reason", deadLetter(r, work).Dead.Reason, "rejected")
}

func TestUnsettledMessagesGoBackAtShutdownWithTheirKeysFree(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 3)
	var held record[number]
	stop := r.Start(consumer.New(r.Conn, classic, func(_ context.Context, m number) error {
		held.add(m)
		return nil
	}, consumer.Config{Ack: consumer.Manual}))
	r.Must(held.await(t, 3)[1].Ack())
	stop()
	equal(t, "a late ack", held.all()[0].Ack(), consumer.ErrSettled)

	var seen record[int]
	next := consumer.New(r.Conn, classic, noting(&seen), consumer.Config{Limit: 2})
	r.Must(next.Run(bounded(t)))
	equal(t, "bodies", seen.all(), []int{0, 2})
	equal(t, "postponed", next.Stats().Postponed, 0)
}

func TestAutoAckDoesNotRetry(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 3)
	c := consumer.New(r.Conn, work, func(context.Context, number) error { return errFailed }, consumer.Config{Ack: consumer.AutoAck, Limit: 3})
	r.Must(c.Run(bounded(t)))
	equal(t, "stats", c.Stats(), consumer.Stats{Handled: 3, Acked: 3})
	equal(t, "left", r.Ready("work")+r.Ready("work.dead"), 0)
}

func TestASlowMessageDoesNotHoldUpTheAcksBehindIt(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 200)
	release := make(chan struct{})
	c := consumer.New(r.Conn, classic, func(_ context.Context, m number) error {
		if m.Body == 0 {
			wait(t, release)
		}
		return nil
	}, consumer.Config{Concurrency: 2, Prefetch: 40})
	stop := r.Start(c)
	awaitAcked(t, c, 199)
	close(release)
	stop()
	equal(t, "left", r.Ready("classic"), 0)
}

func TestGetTakesOneMessageWithoutSubscribing(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		fill(r, q, 2, publisher.IdempotencyKey("twice"))
		send(r, q, 7)
		var seen record[int]
		for _, want := range []bool{true, true, false} {
			found, err := consumer.Get(bounded(t), r.Conn, q, func(_ context.Context, m number) error {
				ch := r.Channel()
				defer ch.Close()
				if state, err := ch.QueueDeclarePassive(q.Name(), false, false, false, false, nil); err != nil || state.Consumers > 0 && q.Name() == "classic" { // a quorum queue counts a get
					t.Errorf("%d consumers, error %v", state.Consumers, err)
				}
				seen.add(m.Body)
				return nil
			}, consumer.Config{})
			r.Must(err)
			equal(t, "found", found, want)
		}
		equal(t, "bodies", seen.all(), []int{0, 7})
	}, classic, quorum)
}

func TestGetRetriesAFailure(t *testing.T) {
	r := setUp(t, work)
	fill(r, work, 1)
	found, err := consumer.Get(bounded(t), r.Conn, work, func(context.Context, number) error { return errFailed }, consumer.Config{})
	r.Must(err)
	equal(t, "found", found, true)
	equal(t, "attempt", takeOnly(r, work).Attempt, 2)
}

func TestMiddlewareRunsFirstOutermost(t *testing.T) {
	var calls []string
	named := func(name string) consumer.Middleware[int] {
		return func(next consumer.Handler[int]) consumer.Handler[int] {
			return func(ctx context.Context, m number) error {
				calls = append(calls, name)
				defer func() { calls = append(calls, "/"+name) }()
				return next(ctx, m)
			}
		}
	}
	h := consumer.Chain(func(_ context.Context, m number) error { return errors.Join(m.AckThrough(), m.Reject()) }, named("a"), named("b"))
	equal(t, "settling a literal", h(t.Context(), number{}), nil)
	equal(t, "calls", calls, []string{"a", "b", "/b", "/a"})
}
