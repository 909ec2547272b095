package consumer_test

import (
	"context"
	"errors"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/deadletter"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func dueAt(due time.Time) amqp.Publishing {
	return amqp.Publishing{Body: []byte("1"), Headers: amqp.Table{"warren-due": due.UnixMilli(), "mine": "kept"}}
}

func TestAnEarlyArrivalIsSentBackToWait(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		due := time.UnixMilli(time.Now().Add(1500 * time.Millisecond).UnixMilli())
		got := rig.Listen[int](r, q, consumer.Config{})
		sendPlain(r, "", q.Name(), dueAt(due))
		if m := await.Receive(t, got); m.At.Before(due) || m.Attempt != 1 || !m.Due.Equal(due) {
			t.Errorf("attempt %d came at %s, due at %s; want the first, from %s", m.Attempt, m.At, m.Due, due)
		}
	}, laddered, classic)
}

func TestTheRetryOfADeadLetterIsNotEarly(t *testing.T) {
	expiring := topology.Queue("expiring").TTL(time.Millisecond).DeadLetterQueue(work)
	r := setUp(t, work, expiring)
	const wait = 10 * pause // more than the chain holds at once
	var attempts record[time.Time]
	r.Start(consumer.New(r.Conn, work, func(_ context.Context, m number) error {
		if attempts.add(time.Now()) == 1 && m.Dead != nil {
			return retry.After(wait, errFailed)
		}
		return nil
	}, consumer.Config{}))
	send(r, expiring, 1)
	if at := attempts.await(t, 2); at[1].Sub(at[0]) < wait {
		t.Errorf("the retry came after %s, and was to wait for %s", at[1].Sub(at[0]), wait)
	}
}

func TestAMessageThatIsYearsEarlyIsSetAsideRatherThanCircling(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		r.Declare(work)
		due := time.Now().AddDate(9, 0, 0).Truncate(time.Second)
		c := consumer.New(r.Conn, q, succeed, consumer.Config{})
		r.Start(c)
		sendPlain(r, "", q.Name(), dueAt(due))
		awaitStats(t, c, "its end", func(s consumer.Stats) bool { return s.DeadLettered == 1 })
		equal(t, "handled or postponed", c.Stats().Handled+c.Stats().Postponed, 0)

		if q.Name() == work.Name() {
			mentions(t, errors.New(deadLetter(r, q).Dead.Error), "not due until "+due.UTC().Format(time.RFC3339))
			return
		}
		r.AwaitReady(deadletter.Parked, 1)
		letter := r.Dead(deadletter.Parked)[0]
		equal(t, "meant for", letter.Queue, q.Name())
		equal(t, "still due", letter.Time.Equal(due), true)
		equal(t, "headers", letter.Headers, map[string]any{"mine": "kept"})

		parked, err := deadletter.Open(t.Context(), r.Conn, deadletter.Parked)
		r.Must(err)
		_, err = parked.Replay(t.Context(), deadletter.Options{})
		mentions(t, err, "replay it then")
	}, work, classic)
}

func TestARetryOfHoursWaitsInPassesOverAShortChain(t *testing.T) {
	r := setUp(t, work)
	c := consumer.New(r.Conn, work, func(context.Context, number) error { return errFailed }, consumer.Config{Retry: retry.Constant(2 * time.Hour)})
	r.Start(c)
	send(r, work, 1)
	awaitStats(t, c, "a few passes", func(s consumer.Stats) bool { return s.Postponed >= 3 })
	equal(t, "attempts", c.Stats().Handled, 1)
	equal(t, "given up", c.Stats().DeadLettered, 0)
}

func TestAFarDueTimeIsIgnoredWhereNothingDelays(t *testing.T) {
	r := setUp(t, quorum)
	got := rig.Listen[int](r, quorum, consumer.Config{})
	sendPlain(r, "", quorum.Name(), dueAt(time.Now().AddDate(9, 0, 0)))
	m := await.Receive(t, got)
	equal(t, "attempt", m.Attempt, 1)
	equal(t, "due", m.Due, time.Time{})
}
