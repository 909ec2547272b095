package integration_test

import (
	"context"
	"reflect"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

func TestDelayedMessageArrivesIntactThroughEveryExchangeType(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		login, err := amqp.ParseURI(r.URL)
		r.Must(err)
		sent := warren.Properties{
			Headers:     map[string]any{"kind": "timeout", "n": int64(1) << 40, "list": []any{"a", true}},
			ContentType: "text/csv", ContentEncoding: "identity", Priority: 7, CorrelationID: "c", ReplyTo: "r",
			MessageID: "m", Timestamp: time.Unix(1_700_000_000, 0), Type: "t", UserID: login.Username, AppID: "a",
		}
		queue := topology.Queue("all").Delayed(via(delayTick))
		destinations := []topology.Destination{queue}
		for _, kind := range []topology.ExchangeType{topology.Direct, topology.Fanout, topology.Topic, topology.Headers} {
			x := topology.Exchange(string(kind), kind).Delayed(via(delayTick))
			if destinations = append(destinations, x); kind == topology.Headers {
				queue = queue.BindHeaders(x, topology.MatchAll, map[string]any{"kind": "timeout"})
			} else {
				queue = queue.Bind(x, "order.timeout")
			}
		}
		r.Declare(queue)
		arrivals := rig.Listen[string](r, queue, consumer.Config{})
		for _, to := range destinations {
			exchange, key, due := to.Name(), "order.timeout", time.Now().Add(delayTick)
			r.Must(publisher.New[string](r.Conn, to).Publish(t.Context(), key, "a,b", publisher.After(delayTick), publisher.Properties(sent)))
			if exchange == "all" {
				exchange, key = "", "all"
			}
			m := await.Receive(t, arrivals)
			if m.Body != "a,b" || m.Exchange != exchange || m.Key != key || m.Dead != nil || !reflect.DeepEqual(m.Properties, sent) {
				t.Errorf("through %s came %+v", to.Name(), m.Message)
			}
			if m.Due.Before(due) || m.At.Before(m.Due) {
				t.Errorf("through %s: asked for %v, due %v, handled %v", to.Name(), due, m.Due, m.At)
			}
		}
	})
}

func TestDelayIsNeverEarlyOnTheBroker(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		delays := []time.Duration{1300 * time.Millisecond, 3 * delayTick, delayTick}
		x := topology.Exchange("shop", topology.Fanout).Delayed(via(delays...))
		r.Declare(topology.Queue("q").Bind(x))
		deliveries, dues := delayWatch(r, "q"), publisher.New[time.Time](r.Conn, x)
		for i := range 60 {
			r.Must(dues.Publish(t.Context(), "", time.Now().Add(delays[i%3]), publisher.After(delays[i%3])))
		}
		for range 60 {
			var due time.Time
			r.Must(due.UnmarshalJSON(await.Receive(t, deliveries).Body))
			if early := time.Until(due); early > time.Millisecond { // the broker counts whole milliseconds
				t.Errorf("a message came %s early", early)
			}
		}
	})
}

func TestShortDelayOvertakesALongOne(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		x := topology.Exchange("shop", topology.Fanout).Delayed(via(time.Second, 10*time.Second))
		r.Declare(topology.Queue("q").Bind(x))
		deliveries, start := delayWatch(r, "q"), time.Now()
		for _, d := range []time.Duration{10 * time.Second, time.Second} {
			r.Must(publisher.New[string](r.Conn, x).Publish(t.Context(), "", d.String(), publisher.After(d)))
		}
		for _, d := range []time.Duration{time.Second, 10 * time.Second} {
			if got := string(await.Receive(t, deliveries).Body); got != d.String() || time.Since(start) < d {
				t.Errorf("got the delay of %s after %s, want that of %s", got, time.Since(start), d)
			}
		}
	})
}

// This is why every queue of a mechanism has one TTL.
func TestShortExpirationWaitsBehindALongOneInAPlainQueue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	waiting := topology.Queue("waiting").DeadLetterQueue(topology.Queue("q"))
	r.Declare(waiting)
	deliveries, start := delayWatch(r, "q"), time.Now()
	for _, d := range []time.Duration{10 * time.Second, time.Second} {
		r.Must(publisher.New[string](r.Conn, waiting).Publish(t.Context(), "", d.String(), publisher.Expiration(d)))
	}
	for range 2 {
		if got := await.Receive(t, deliveries).Body; time.Since(start) < 10*time.Second {
			t.Errorf("the expiration of %s came after %s", got, time.Since(start))
		}
	}
}

func TestDelayedTimeoutCancelsOnlyTheUnpaidOrder(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		shop := topology.Exchange("shop", topology.Topic).Delayed(via(3 * delayTick))
		timeouts := topology.WorkQueue("orders.timeout").Delayed(via(delayTick)).Bind(shop, "order.timeout")
		r.Declare(timeouts)
		orders := map[string]string{"1": "placed", "2": "placed"}
		for id := range orders {
			r.Must(publisher.New[string](r.Conn, shop).Publish(t.Context(), "order.timeout", id, publisher.After(3*delayTick), publisher.IdempotencyKey(id)))
		}
		orders["2"] = "paid"
		r.Must(consumer.Run(t.Context(), r.Conn, timeouts, func(_ context.Context, m consumer.Message[string]) error {
			if orders[m.Body] == "placed" {
				orders[m.Body] = "cancelled"
			}
			return nil
		}, consumer.Config{Limit: 2}))
		if orders["1"] != "cancelled" || orders["2"] != "paid" {
			t.Errorf("the orders are %v", orders)
		}
	})
}

// The second wait is longer than the ladder and the chain can hold in one pass.
func TestRetryWaitsInEveryDelayMechanism(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		waits := []time.Duration{delayTick, 1200 * time.Millisecond, 150 * time.Millisecond}
		declared := topology.WorkQueue("jobs").Delayed(via(delayTick, 3*delayTick))
		r.Declare(declared)
		delayRetries(r, declared, waits, retry.Waits(waits...))
	})
}

// delayRetries fails one message until it is dead, and checks the wait before each attempt.
func delayRetries(r *rig.Rig, queue topology.QueueSpec, waits []time.Duration, policy retry.Policy) {
	r.T.Helper()
	var attempts []time.Time
	stop := r.Start(consumer.New(r.Conn, queue, func(context.Context, consumer.Message[string]) error {
		attempts = append(attempts, time.Now())
		return context.DeadlineExceeded
	}, consumer.Config{Retry: policy}))
	r.Must(publisher.New[string](r.Conn, queue).Publish(r.T.Context(), "", "x"))
	dead := await.Receive(r.T, rig.Listen[string](r, queue.DeadLetters(), consumer.Config{})).Dead
	if stop(); len(attempts) != len(waits)+1 || dead.Count != len(attempts) {
		r.T.Fatalf("%d attempts, then %+v", len(attempts), dead)
	}
	for i, wait := range waits {
		if got := attempts[i+1].Sub(attempts[i]); got < wait {
			r.T.Errorf("wait %d took %s, want %s", i+1, got, wait)
		}
	}
}

func TestPublisherDiscoversTheDelayMechanism(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		x := topology.Exchange("shop", topology.Topic).Delayed(via(2 * delayTick))
		r.Declare(topology.Queue("q").Delayed(via(2*delayTick)).Bind(x, "#"))
		deliveries, stranger := delayWatch(r, "q"), r.Dial(warren.Config{})
		for _, to := range []topology.Destination{topology.ExistingExchange("shop"), topology.Queue("q")} {
			for _, key := range []string{"a.b", ""} {
				start := time.Now()
				r.Must(publisher.New[string](stranger, to).Publish(t.Context(), key, to.Name(), publisher.After(2*delayTick)))
				if got := await.Receive(t, deliveries).Body; string(got) != to.Name() || time.Since(start) < 2*delayTick-time.Millisecond {
					t.Errorf("got %q after %s", got, time.Since(start))
				}
			}
		}
	})
}

func TestDelayToADestinationThatIsNotAttachedIsRefused(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		m, plain := via(2*time.Second), topology.Exchange("plain", topology.Fanout)
		queue := topology.Queue("q").Bind(plain)
		r.Declare(topology.Exchange("other", topology.Fanout).Delayed(m), queue)
		for _, to := range []topology.Destination{
			plain, plain.Delayed(m), queue, queue.Delayed(m), topology.ExistingExchange("missing"), topology.ExistingExchange("amq.fanout"),
			topology.Exchange("plain", "x-delayed-message"),
		} {
			wantDelayRefused(t, publisher.New[string](r.Conn, to).Publish(t.Context(), "", "x", publisher.After(2*time.Second)), to.Name(), "declare")
		}
		if n := r.Ready("q"); n != 0 {
			t.Errorf("%d refused messages were delivered", n)
		}
		r.Declare(plain.Delayed(m))
		r.Must(publisher.New[string](r.Conn, plain).Publish(t.Context(), "", "x", publisher.After(2*time.Second)))
		r.AwaitReady("q", 1)
	})
}

func TestDelayWithNoRouteIsParkedWhileAnImmediateMessageIsReturned(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		x := topology.Exchange("shop", topology.Topic).Delayed(via(delayTick))
		r.Declare(x)
		parked := rig.Listen[string](r, topology.Queue("warren.parked").Existing(), consumer.Config{})
		for _, key := range []string{"nobody.listens", ""} {
			wantDelayError(t, publisher.New[string](r.Conn, x).Publish(t.Context(), key, "now"), "unroutable")
			delayUnrouted(r, func() error {
				return publisher.New[string](r.Conn, x).Publish(t.Context(), key, "later", publisher.After(delayTick))
			})
			if m := await.Receive(t, parked); m.Body != "later" || m.Exchange != "shop" || m.Key != key {
				t.Errorf("parked: %+v", m.Message)
			}
		}
	})
}

// On RabbitMQ 4.0 to 4.2 a high priority would go to the head of the waiting queue, and keep
// the older messages behind it from expiring.
func TestDelayedHighPriorityDoesNotHoldUpOlderMessages(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		queue := topology.Queue("q").Classic().Delayed(via(time.Second, 3*time.Second))
		r.Declare(queue)
		deliveries, to := delayWatch(r, "q"), publisher.New[string](r.Conn, queue)
		publish := func(body string, d time.Duration, priority uint8) {
			r.Must(to.Publish(t.Context(), "", body, publisher.After(d), publisher.Priority(priority)))
		}
		publish("tick", time.Second, 0)
		publish("0", 3*time.Second, 0)
		await.Receive(t, deliveries)
		publish("1", 3*time.Second, 9)
		for i := range 2 {
			if got := string(await.Receive(t, deliveries).Body); got != strconv.Itoa(i) {
				t.Errorf("message %s came in place %d", got, i)
			}
		}
	})
}
