package outbox_test

import (
	"context"
	"errors"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/deadletter"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func (f *fixture) backlog(n int) {
	f.T.Helper()
	batch := make([]publisher.Message[int], n)
	for i := range batch {
		batch[i] = publisher.Message[int]{Key: "order.created", Body: i}
	}
	f.Must(publisher.New[int](f.Conn, shop).PublishBatch(f.T.Context(), batch))
}

func (f *fixture) save(queue string, want int) {
	f.T.Helper()
	f.AwaitReady(queue, want)
	if n, err := f.box.Save(f.T.Context(), f.Conn, queue, outbox.SpoolOptions{}); n != want || err != nil {
		f.T.Fatalf("Save = %d, %v, want %d", n, err, want)
	}
}

func (f *fixture) restore(queue string, opts outbox.SpoolOptions, want int) {
	f.T.Helper()
	if n, err := f.box.Restore(f.T.Context(), f.Conn, queue, opts); n != want || err != nil {
		f.T.Fatalf("Restore = %d, %v, want %d", n, err, want)
	}
}

func TestBacklogGoesIntoTheDatabaseAndComesBackSlowlyToItsQueueAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		const n = 1100
		audit := topology.Queue("audit").Classic().Bind(shop, "#")
		f.open(outbox.Config{}, shop, orders, audit).backlog(n)
		f.relay(f.Conn)
		f.save("orders", n)
		f.add(audit, "", 1)
		f.awaitCounts(outbox.Counts{Spooled: n, Sent: 1})
		f.AwaitReady("orders", 0)
		f.restore("audit", outbox.SpoolOptions{}, 0)

		began := time.Now()
		f.restore("orders", outbox.SpoolOptions{Limit: 50, Rate: 100}, 50)
		if took := time.Since(began); took < 400*time.Millisecond {
			t.Errorf("50 messages at 100 a second took only %v", took)
		}
		var progress [2]int
		f.restore("orders", outbox.SpoolOptions{Progress: func(moved, total int) { progress = [2]int{moved, total} }}, n-50)
		if progress != [2]int{n - 50, n - 50} {
			t.Errorf("the last progress was %v", progress)
		}
		f.awaitCounts(outbox.Counts{Sent: 1})
		f.AwaitReady("audit", n+1)
		inOrder(t, rig.Listen[int](f.Rig, orders, consumer.Config{}), n)
	})
}

func TestDeadLettersAreStoredInADatabaseWithTheirHistory(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		work := topology.WorkQueue("work").Delayed(delay.Fixed(time.Second)).Bind(shop, "job")
		f.open(outbox.Config{}, shop, work)
		headers := amqp.Table{"n": int16(7), "odd\xff": "a\x00b", "price": amqp.Decimal{Value: 1999, Scale: 2}}
		f.Must(f.Channel().Publish("shop", "job", true, false, amqp.Publishing{Headers: headers, MessageId: "theirs"}))
		f.Must(consumer.Run(ctx, f.Conn, work, func(context.Context, consumer.Message[[]byte]) error {
			return retry.Permanent(errors.New("out of stock"))
		}, consumer.Config{Limit: 1}))

		f.save("work.dead", 1)
		if row := f.list(outbox.Spooled)[0]; row.Queue != "work.dead" || row.MessageID != "theirs" {
			t.Errorf("the row is %+v", row)
		}
		f.restore("work.dead", outbox.SpoolOptions{}, 1)
		got := await.Receive(t, rig.Listen[[]byte](f.Rig, work.DeadLetters(), consumer.Config{}))
		if got.Dead == nil || got.Dead.Error != "out of stock" || got.Dead.Queue != "work" || got.Exchange != "shop" ||
			got.Key != "job" || !reflect.DeepEqual(got.Headers, map[string]any(headers)) {
			t.Errorf("got %+v, which died of %+v", got.Message, got.Dead)
		}
	})
}

func TestParkedMessageCanStillBeReplayedAfterTheSpool(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		later := topology.Exchange("later", topology.Direct).Delayed(delay.Fixed(50 * time.Millisecond))
		f.open(outbox.Config{}, later)
		f.Must(publisher.New[int](f.Conn, later).Publish(t.Context(), "k", 7, publisher.After(50*time.Millisecond)))
		f.save(deadletter.Parked, 1)
		found := topology.Queue("found").Classic().Bind(later, "k")
		f.Declare(found)
		f.restore(deadletter.Parked, outbox.SpoolOptions{}, 1)
		f.AwaitReady(deadletter.Parked, 1)

		parked, err := deadletter.Open(t.Context(), f.Conn, deadletter.Parked)
		f.Must(err)
		_, err = parked.Replay(t.Context(), deadletter.Options{})
		f.Must(err)
		if got := await.Receive(t, rig.Listen[int](f.Rig, found, consumer.Config{})); got.Body != 7 || got.Exchange != "later" || got.Key != "k" {
			t.Errorf("got %+v", got.Message)
		}
	})
}

func TestSaveAcksNothingThatIsNotCommitted(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.open(outbox.Config{}, shop, orders).backlog(40)
		f.exec("CREATE UNIQUE INDEX only_one ON warren_outbox (spool)")
		n, err := f.box.Save(t.Context(), f.Conn, "orders", outbox.SpoolOptions{})
		if err == nil || n != f.counts().Spooled {
			t.Fatalf("Save = %d, %v, with %+v", n, err, f.counts())
		}
		f.AwaitReady("orders", 40-n)
	})
}

func TestRestoreStopsAtAFullQueueAndLosesNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		small := orders.MaxLength(10).Overflow(topology.RejectPublish)
		f.open(outbox.Config{}, shop, small).backlog(10)
		f.save("orders", 10)
		f.backlog(4)
		if n, err := f.box.Restore(t.Context(), f.Conn, "orders", outbox.SpoolOptions{}); n != 6 || !errors.Is(err, warren.ErrRefused) {
			t.Fatalf("Restore = %d, %v", n, err)
		}
		arrivals := rig.Listen[int](f.Rig, small, consumer.Config{})
		inOrder(t, arrivals, 4)
		f.restore("orders", outbox.SpoolOptions{}, 4)
		inOrder(t, arrivals, 10)
	})
}

func TestRestoreWaitsForTheRowsOfOneThatDied(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.open(outbox.Config{}, shop, orders).backlog(10)
		f.save("orders", 10)
		until := strconv.FormatInt(time.Now().Add(500*time.Millisecond).UnixMicro(), 10)
		f.exec("UPDATE warren_outbox SET owner = 1, leased_until = " + until + " WHERE id <= 3")
		f.restore("orders", outbox.SpoolOptions{}, 10)
		inOrder(t, rig.Listen[int](f.Rig, orders, consumer.Config{}), 10)
	})
}

func TestInterruptedRestoreSaysHowFarItGot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sqlite", sqliteFile(t)).open(outbox.Config{}, shop, orders)
	f.backlog(5)
	f.save("orders", 5)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	n, err := f.box.Restore(ctx, f.Conn, "orders", outbox.SpoolOptions{Rate: 0.001, Progress: func(int, int) { cancel() }})
	if n != 1 || !errors.Is(err, context.Canceled) {
		t.Fatalf("Restore = %d, %v", n, err)
	}
	f.restore("orders", outbox.SpoolOptions{}, 4)
	f.AwaitReady("orders", 5)
}

func TestSpoolRefusesWhatItCannotMove(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sqlite", ":memory:").open(outbox.Config{})
	for queue, want := range map[string]string{"": "name the queue", "warren.v1.delay.1s": "part of a delay", "missing": `"missing"`} {
		_, saveErr := f.box.Save(t.Context(), f.Conn, queue, outbox.SpoolOptions{})
		_, restoreErr := f.box.Restore(t.Context(), f.Conn, queue, outbox.SpoolOptions{})
		for _, err := range []error{saveErr, restoreErr} {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want an error with %s", queue, err, want)
			}
		}
	}
}
