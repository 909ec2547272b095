package schedule_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

const soon, later = 50 * time.Millisecond, 300 * time.Millisecond

// desk has no consumer until a test starts one, so until then every change is in time.
type desk struct {
	*rig.Rig
	*schedule.Scheduler[string]
	queue topology.QueueSpec
	store *idempotency.Memory
}

func newDesk(t *testing.T) desk {
	t.Parallel()
	d := desk{Rig: rig.New(t), store: idempotency.NewMemory(0)}
	d.queue = topology.WorkQueue("jobs").Delayed(delay.Fixed(soon, later))
	d.Declare(d.queue)
	d.Scheduler = schedule.New[string](d.Conn, d.queue, d.store, publisher.After(soon))
	return d
}

func (d desk) consume(cfg consumer.Config, handle func(body string) error) *consumer.Consumer {
	cfg.Store = d.store
	c := consumer.New(d.Conn, d.queue, func(_ context.Context, m consumer.Message[string]) error { return handle(m.Body) }, cfg)
	d.Start(c)
	return c
}

// runs consumes until the given number of messages is settled, and returns those that were handled.
func (d desk) runs(messages int64) string {
	ran := make(chan string, messages)
	c := d.consume(consumer.Config{}, func(body string) error { ran <- body; return nil })
	await.Until(d.T, "every message to be settled", func() bool { s := c.Stats(); return s.Acked+s.Cancelled+s.Duplicates == messages })
	var bodies []string
	for len(ran) > 0 {
		bodies = append(bodies, <-ran)
	}
	return strings.Join(bodies, " ")
}

func (d desk) wantCancel(name string, want bool) {
	d.T.Helper()
	if got, err := d.Cancel(d.T.Context(), name); got != want || err != nil {
		d.T.Fatalf("Cancel(%q) = %v, %v; want %v", name, got, err, want)
	}
}

func TestOnlyTheLatestBookingOfANameRuns(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	once := publisher.IdempotencyKey("the same effect")
	d.Must(d.Book(ctx, "a", "", "cancelled", once))
	d.wantCancel("a", true)
	d.wantCancel("a", true)
	d.Must(d.Book(ctx, "a", "", "replaced", once))
	d.Must(d.Book(ctx, "a", "", "moved away", once, publisher.After(later)))
	d.Must(d.Move(ctx, "a", "", "moved here", once))
	d.Must(d.Book(ctx, "b", "", "cancelled from elsewhere"))
	if inTime, err := schedule.Cancel(ctx, d.Dial(warren.Config{}), d.store, "b"); !inTime || err != nil {
		t.Fatalf("Cancel = %v, %v", inTime, err)
	}
	d.AwaitReady("jobs", 5)
	if got := d.runs(5); got != "moved here" {
		t.Errorf("ran %q", got)
	}
}

func TestChangesAreTooLateOnceTheHandlerHasBegun(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	began, finish := make(chan struct{}), make(chan struct{})
	c := d.consume(consumer.Config{}, func(string) error { close(began); <-finish; return nil })
	d.Must(d.Book(ctx, "begun", "", "x"))
	await.Receive(t, began)
	tooLate := func(name string) {
		d.wantCancel(name, false)
		if err := d.Move(ctx, name, "", "y"); !errors.Is(err, schedule.ErrTooLate) || !strings.Contains(err.Error(), name) {
			t.Errorf("Move(%q) = %v", name, err)
		}
	}
	tooLate("begun")
	close(finish)
	await.Until(t, "the ack", func() bool { return c.Stats().Acked == 1 })
	tooLate("begun")
	tooLate("never booked")
}

func TestABookingThatWaitsForARetryCanBeCancelled(t *testing.T) {
	d := newDesk(t)
	self := make(chan *consumer.Consumer, 1)
	c := d.consume(consumer.Config{Retry: retry.Constant(soon)}, func(string) error { (<-self).Pause(); return errors.New("not now") })
	self <- c
	d.Must(d.Book(t.Context(), "a", "", "x"))
	await.Until(t, "the retry", func() bool { return c.Stats().Retried == 1 })
	d.wantCancel("a", true)
	c.Resume()
	await.Until(t, "the retry to be dropped", func() bool { return c.Stats().Cancelled == 1 })
	if handled := c.Stats().Handled; handled != 1 {
		t.Errorf("the handler ran %d times", handled)
	}
}

func TestARefusedChangeLeavesTheBookingStanding(t *testing.T) {
	d, ctx := newDesk(t), t.Context()
	d.Must(d.Book(ctx, "a", "", "first"))
	ended, cancel := context.WithCancel(ctx)
	cancel()
	for want, err := range map[string]error{
		"not on the fixed chain": d.Move(ctx, "a", "", "x", publisher.After(time.Hour)),
		"does not exist":         schedule.New[string](d.Conn, topology.Queue("missing"), d.store).Book(ctx, "a", "", "x", publisher.After(time.Hour)),
		"context canceled":       d.Book(ended, "a", "", "x"),
		"needs a name":           d.Book(ctx, "", "", "x"),
		"no store":               schedule.New[string](d.Conn, d.queue, nil).Book(ctx, "a", "", "x"),
		"headers and properties": d.Book(ctx, strings.Repeat("n", 200_000), "", "x"),
	} {
		if !errors.Is(err, warren.ErrRefused) || !strings.Contains(err.Error(), want) || len(err.Error()) > 500 {
			t.Errorf("got %.500v, want a refusal that says %q", err, want)
		}
	}
	if got := d.runs(1); got != "first" {
		t.Errorf("ran %q", got)
	}
}

func TestABookingRunsOnEveryQueueThatItReaches(t *testing.T) {
	d := newDesk(t)
	events := topology.Exchange("events", topology.Topic).Delayed(delay.Fixed(soon))
	queues := []topology.QueueSpec{topology.Queue("mail").Bind(events, "due.*"), topology.Queue("audit").Bind(events, "#")}
	d.Declare(queues[0], queues[1])
	d.Must(schedule.New[int](d.Conn, events, d.store).Book(t.Context(), "a", "due.now", 7, publisher.After(soon), publisher.Header("h", "v")))
	for _, q := range queues {
		m := await.Receive(t, rig.Listen[int](d.Rig, q, consumer.Config{Store: d.store}))
		if m.Body != 7 || m.Key != "due.now" || len(m.Headers) != 1 || m.Headers["h"] != "v" {
			t.Errorf("%s got %+v", q.Name(), m)
		}
	}
}

func TestAConsumerWithoutTheStoreDeadLettersABooking(t *testing.T) {
	for name, store := range map[string]idempotency.Store{"no store": nil, "another store": idempotency.NewMemory(0)} {
		t.Run(name, func(t *testing.T) {
			d := newDesk(t)
			d.Must(d.Book(t.Context(), "a", "", "perhaps cancelled"))
			ran := rig.Listen[string](d.Rig, d.queue, consumer.Config{Store: store})
			m := await.Receive(t, rig.Listen[string](d.Rig, d.queue.DeadLetters(), consumer.Config{}))
			if m.Body != "perhaps cancelled" || !strings.Contains(m.Dead.Error, "store") || len(ran) > 0 {
				t.Errorf("dead letter %q (%+v) after %d runs", m.Body, m.Dead, len(ran))
			}
			d.wantCancel("a", true)
		})
	}
}
