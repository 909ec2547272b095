package warren_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func ignore(context.Context, consumer.Message[int]) error { return nil }

func TestHealthFollowsEveryRunningConsumer(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	q := topology.Queue("orders").Classic()
	f.Declare(q)
	f.Must(f.Conn.Health())
	c := consumer.New(f.Conn, q, ignore, consumer.Config{})
	stop := f.Start(c)
	await.Until(t, "a subscription", func() bool { return c.Stats().Prefetch > 0 })
	f.interrupt(func() {
		await.Until(t, "Health to name the queue", func() bool { return strings.Contains(fmt.Sprint(f.Conn.Health()), `"orders"`) })
	})
	c.Pause()
	wantText(t, f.Conn.Health(), "paused")
	stop()
	f.Must(f.Conn.Health())
}

func TestConnectionHookHearsEachChangeOnce(t *testing.T) {
	t.Parallel()
	events := make(chan warren.ConnectionEvent, 100)
	f := newFragile(t, warren.Config{Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.Link == "consuming" {
			events <- e
		}
	}}})
	expect := func(state string) {
		t.Helper()
		e := await.Receive(t, events)
		if e.State != state || (e.Err == nil) != (state == "connected") || !strings.HasPrefix(e.Broker, "amqp://127.0.0.1:") {
			t.Errorf("got %+v, want the state %q", e, state)
		}
	}
	expect("connected")
	f.interrupt(func() {
		expect("disconnected")
		expect("dial failed")
	})
	expect("connected")
}

func TestMessageHooksFollowAMessageThroughItsRetries(t *testing.T) {
	t.Parallel()
	type key struct{}
	r := rig.New(t)
	heard := make(chan string, 100)
	r.Conn = r.Dial(warren.Config{Hooks: warren.Hooks{
		Publish: func(_ context.Context, m warren.Publishing) func(error) {
			m.Headers["trace"] = "t1"
			return func(err error) {
				heard <- fmt.Sprintf("publish to %s, copy %t, delayed %t: %v", m.Queue, m.Copy, !m.Due.IsZero(), err)
			}
		},
		Handle: func(ctx context.Context, m warren.Delivery) (context.Context, func(warren.Outcome, error)) {
			return context.WithValue(ctx, key{}, m.Headers["trace"]), func(outcome warren.Outcome, err error) {
				heard <- fmt.Sprintf("attempt %d %s: %v", m.Attempt, outcome, err)
			}
		},
	}})
	q := topology.WorkQueue("q").Delayed(delay.Fixed(50 * time.Millisecond))
	r.Declare(q)
	r.Must(publisher.New[int](r.Conn, q).Publish(t.Context(), "", 1))
	r.Start(consumer.New(r.Conn, q, func(ctx context.Context, _ consumer.Message[int]) error {
		return fmt.Errorf("failed in %v", ctx.Value(key{}))
	}, consumer.Config{Retry: retry.Constant(50 * time.Millisecond).Attempts(2)}))

	want := []string{
		"attempt 1 retried: failed in t1",
		"attempt 2 dead-lettered: failed in t1",
		"publish to q, copy false, delayed false: <nil>",
		"publish to q, copy true, delayed true: <nil>",
		"publish to q.dead, copy true, delayed false: <nil>",
	}
	var got []string
	for range want {
		got = append(got, await.Receive(t, heard))
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("the hooks heard:\n%s", strings.Join(got, "\n"))
	}
}

func TestCloseEndsEverythingWhateverTheLinkDoes(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*fragile){
		"works":   func(f *fragile) { f.link.Restore() },
		"stalled": func(f *fragile) { f.link.Stall() },
		"cut":     func(f *fragile) { f.link.Cut() },
		"redialling into silence": func(f *fragile) {
			f.link.Cut()
			awaitDown(f.T, f.Conn)
			f.link.Restore()
			f.link.Stall()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFragile(t, warren.Config{Heartbeat: time.Minute}) // so that only Close can end a wait
			q, idle := topology.Queue("q").Classic(), topology.Queue("idle").Classic()
			f.Declare(idle)
			c, ran, closed := consumer.New(f.Conn, idle, ignore, consumer.Config{}), make(chan error), make(chan error)
			go func() { ran <- c.Run(t.Context()) }()
			await.Until(t, "a subscription", func() bool { return c.Stats().Prefetch > 0 })
			pending := f.pending(t.Context(), q, 1)[0]

			fault(f)
			for range 2 {
				go func() { closed <- f.Conn.Close() }()
			}
			f.Must(errors.Join(await.Receive(t, closed), await.Receive(t, closed)))

			if err := pending.Wait(); err != nil && (name == "works" || !errors.Is(err, warren.ErrUnknown) || !errors.Is(err, warren.ErrClosed)) {
				t.Errorf("the pending publish ended with: %v", err)
			}
			for call, err := range map[string]error{
				"Run":       await.Receive(t, ran),
				"Health":    f.Conn.Health(),
				"Publish":   publisher.New[int](f.Conn, q).Publish(t.Context(), "", 1),
				"delay":     publisher.New[int](f.Conn, q).Publish(t.Context(), "", 1, publisher.After(time.Hour)),
				"Declare":   topology.Declare(t.Context(), f.Conn, q),
				"a new Run": consumer.Run(t.Context(), f.Conn, q, ignore, consumer.Config{}),
			} {
				if !errors.Is(err, warren.ErrClosed) {
					t.Errorf("%s returned %v, want ErrClosed", call, err)
				}
			}
		})
	}
}

func TestCallsObeyTheirContextOnAStalledLink(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{Heartbeat: time.Minute})
	q := topology.Queue("q").Classic()
	f.Declare(q)
	f.link.Stall()
	defer f.link.Cut()
	for name, call := range map[string]func(context.Context) error{
		"Declare": func(ctx context.Context) error { return topology.Declare(ctx, f.Conn, q) },
		"Verify":  func(ctx context.Context) error { return topology.Verify(ctx, f.Conn, q) },
		"Publish": func(ctx context.Context) error {
			return publisher.New[[]byte](f.Conn, q).Publish(ctx, "", make([]byte, 8<<20))
		},
		"delay": func(ctx context.Context) error {
			return publisher.New[int](f.Conn, q).Publish(ctx, "", 1, publisher.After(time.Hour))
		},
		"Get": func(ctx context.Context) error {
			_, err := consumer.Get(ctx, f.Conn, q, ignore, consumer.Config{})
			return err
		},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		returned := make(chan error)
		go func() { returned <- call(ctx) }()
		if err := await.Receive(t, returned); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%s returned: %v", name, err)
		}
		cancel()
	}
}
