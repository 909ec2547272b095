package drain_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/drain"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var kinds = map[string]topology.QueueSpec{
	"quorum":             topology.Queue("q"),
	"classic":            topology.Queue("q").Classic(),
	"with a limit of 1":  topology.Queue("q").DeliveryLimit(1).MaxLength(1e6),
	"with stock options": topology.Queue("q").Quorum().Exact(),
}

type fixture struct {
	*rig.Rig
	conn *core.Conn
}

func setUp(t *testing.T, q topology.QueueSpec, n int) fixture {
	t.Helper()
	r := rig.New(t)
	x := topology.Exchange("x", topology.Fanout)
	r.Declare(x, q.Bind(x, ""))
	f := fixture{r, (*core.Conn)(r.Conn)}
	f.fill(0, n, nil)
	return f
}

func eachKind(t *testing.T, n int, test func(*testing.T, fixture)) {
	t.Parallel()
	for name, q := range kinds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, setUp(t, q, n))
		})
	}
}

// fill publishes messages whose keys are their numbers.
func (f fixture) fill(from, to int, body []byte) {
	ch := f.Channel()
	defer ch.Close()
	var confirms []*amqp.DeferredConfirmation
	for i := from; i < to; i++ {
		c, err := ch.PublishWithDeferredConfirm("x", strconv.Itoa(i), true, false, amqp.Publishing{Body: body, Headers: amqp.Table{"h": int16(1)}})
		f.Must(err)
		confirms = append(confirms, c)
	}
	for _, c := range confirms {
		if !c.Wait() {
			f.T.Fatal("not confirmed")
		}
	}
}

func number(m *drain.Message) int {
	n, _ := strconv.Atoi(m.RoutingKey)
	return n
}

func numbers(from, to int, keep func(int) bool) (all []int) {
	for i := from; i < to; i++ {
		if keep == nil || keep(i) {
			all = append(all, i)
		}
	}
	return all
}

func odd(n int) bool  { return n%2 == 1 }
func even(n int) bool { return n%2 == 0 }

// walk returns what was handed over. take may be nil.
func (f fixture) walk(opts drain.Options, take func(int) bool) (handed []int) {
	f.T.Helper()
	_, err := drain.Walk(f.T.Context(), f.conn, "q", opts, func(_ context.Context, batch []*drain.Message) error {
		for _, m := range batch {
			if handed = append(handed, number(m)); take != nil && take(number(m)) {
				m.Take()
			}
			if m.MessageId != "" || m.Headers["h"] != int16(1) {
				f.T.Errorf("changed: %+v", m)
			}
		}
		return nil
	})
	f.Must(err)
	return handed
}

func same(t *testing.T, got, want []int) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("got %d messages, want %d:\n%v\n%v", len(got), len(want), got[:min(len(got), 400)], want[:min(len(want), 400)])
	}
}

func TestWhatIsLeftStaysInOrder(t *testing.T) {
	const n = 400
	eachKind(t, n, func(t *testing.T, f fixture) {
		same(t, f.walk(drain.Options{Limit: 5}, nil), numbers(0, 5, nil))
		same(t, f.walk(drain.Options{}, nil), numbers(0, n, nil))
		same(t, f.walk(drain.Options{Limit: 40}, nil), numbers(0, 40, nil))
		same(t, f.walk(drain.Options{}, odd), numbers(0, n, nil))
		same(t, f.walk(drain.Options{Limit: 3}, even), []int{0, 2, 4})
		same(t, f.walk(drain.Options{}, even), numbers(6, n, even))
		same(t, f.walk(drain.Options{}, nil), nil)
	})
}

func TestLookingNeverUsesAMessageUp(t *testing.T) {
	eachKind(t, 3, func(t *testing.T, f fixture) {
		for i := range 25 {
			same(t, f.walk(drain.Options{Limit: 1 + i%3}, nil), numbers(0, 1+i%3, nil))
		}
		same(t, f.walk(drain.Options{}, nil), []int{0, 1, 2})
	})
}

func TestLaterMessagesAreNotChased(t *testing.T) {
	eachKind(t, 40, func(t *testing.T, f fixture) {
		same(t, f.walk(drain.Options{}, func(n int) bool {
			f.fill(n+100, n+101, nil)
			return true
		}), numbers(0, 40, nil))
		same(t, f.walk(drain.Options{}, nil), numbers(100, 140, nil))
	})
}

func TestASlowWalkLetsGoOfWhatItHolds(t *testing.T) {
	eachKind(t, 60, func(t *testing.T, f fixture) {
		var redelivered bool
		opts := drain.Options{Rate: 50, Hold: 100 * time.Millisecond, Select: func(m *drain.Message) bool {
			redelivered = redelivered || m.Redelivered
			return odd(number(m))
		}}
		began := time.Now()
		same(t, f.walk(opts, odd), numbers(0, 60, odd))
		if took := time.Since(began); took < 500*time.Millisecond {
			t.Errorf("30 messages at 50 a second took %s", took)
		}
		if limited := strings.Contains(t.Name(), "/with_"); redelivered == limited {
			t.Errorf("messages were given back: %v", redelivered)
		}
		same(t, f.walk(drain.Options{}, nil), numbers(0, 60, even))
	})
}

func TestALostConnectionLosesNothing(t *testing.T) {
	t.Parallel()
	for _, at := range []int{101, 399} {
		f := setUp(t, kinds["quorum"], 400)
		cut := false
		handed := f.walk(drain.Options{}, func(n int) bool {
			if n == at && !cut {
				cut = true
				f.conn.Link().State().Session.Drop()
				f.fill(1000, 1001, nil)
			}
			return odd(n)
		})
		left := slices.DeleteFunc(slices.Clone(handed), odd)
		slices.Sort(left)
		same(t, left, numbers(0, 400, even))
		slices.Sort(handed)
		same(t, slices.Compact(handed), numbers(0, 400, nil))
		rest := f.walk(drain.Options{}, nil)
		slices.Sort(rest)
		same(t, rest, append(numbers(0, 400, even), 1000))
	}
}

func TestAnErrorOrACancelKeepsWhatWasNotTaken(t *testing.T) {
	eachKind(t, 100, func(t *testing.T, f fixture) {
		failure := errors.New("the disk is full")
		for i, want := range []error{failure, context.Canceled, failure} {
			ctx, cancel := context.WithCancel(t.Context())
			tally, err := drain.Walk(ctx, f.conn, "q", drain.Options{}, func(_ context.Context, batch []*drain.Message) error {
				if batch[0].Take(); i == 1 {
					cancel()
					return nil
				}
				return failure
			})
			if cancel(); !errors.Is(err, want) || tally.Taken != 1 {
				t.Fatalf("%+v, %v", tally, err)
			}
		}
		if rest := f.walk(drain.Options{}, nil); len(rest) != 97 {
			t.Fatalf("left: %v", rest)
		}
	})
}

func TestAWalkOutlastsTheBrokersConsumerTimeout(t *testing.T) {
	t.Parallel()
	rate, n := 50.0, 20
	if os.Getenv("WARREN_TEST_FULL") == "1" { // the broker looks for overdue acks once a minute
		rate, n = 1, 140
	}
	f := setUp(t, topology.Queue("q").Arg("x-consumer-timeout", 5000), n)
	handed := f.walk(drain.Options{Rate: rate, Select: func(m *drain.Message) bool { return odd(number(m)) }}, odd)
	rest := f.walk(drain.Options{}, nil)
	slices.Sort(handed)
	slices.Sort(rest)
	same(t, slices.Compact(handed), numbers(0, n, odd))
	same(t, rest, numbers(0, n, even))
}

// It is not parallel, because it measures the heap.
func TestLargeBodiesAfterSmallOnesStayOutOfMemory(t *testing.T) {
	large := 60
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		large = 500
	}
	f := setUp(t, kinds["classic"], 300)
	body := []byte(strings.Repeat("0123456789abcdef", 1<<16))
	f.fill(300, 300+large, body)
	var peak uint64
	tally, err := drain.Walk(t.Context(), f.conn, "q", drain.Options{}, func(_ context.Context, batch []*drain.Message) error {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		peak = max(peak, stats.HeapAlloc)
		for _, m := range batch {
			if m.Take(); number(m) >= 300 && !slices.Equal(m.Body, body) {
				t.Errorf("message %d has another body", number(m))
			}
		}
		return nil
	})
	if err != nil || tally.Taken != 300+large || peak > 55<<20 {
		t.Fatalf("%+v, %v, with a heap of %d MiB", tally, err, peak>>20)
	}
}

func TestAMissingQueueAndAStreamAreErrors(t *testing.T) {
	t.Parallel()
	f := setUp(t, topology.Queue("q").Arg("x-queue-type", "stream"), 1)
	f.AwaitReady("q", 1)
	for queue, want := range map[string]string{"none": "NOT_FOUND", "q": "stream"} {
		if _, err := drain.Walk(t.Context(), f.conn, queue, drain.Options{}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", queue, err)
		}
	}
}
