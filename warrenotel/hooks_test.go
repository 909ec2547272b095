package warrenotel_test

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"path/filepath"
	"slices"
	"testing"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"
	_ "modernc.org/sqlite"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrenotel"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type observed struct {
	*rig.Rig
	hooks  warren.Hooks
	tracer trace.Tracer
	spans  *tracetest.SpanRecorder
	reader *sdkmetric.ManualReader
	shop   topology.ExchangeSpec
	orders topology.QueueSpec
}

func observe(t *testing.T) *observed {
	o := &observed{Rig: rig.New(t), spans: tracetest.NewSpanRecorder(), reader: sdkmetric.NewManualReader()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(o.spans))
	var err error
	o.hooks, err = warrenotel.Hooks(warrenotel.Config{TracerProvider: tracers, MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(o.reader))})
	o.Must(err)
	o.tracer, o.Conn = tracers.Tracer("test"), o.Dial(warren.Config{Hooks: o.hooks})
	o.shop = topology.Exchange("shop", topology.Topic).Delayed(rig.SmallLadder)
	o.orders = topology.WorkQueue("orders").Delayed(rig.SmallLadder).Bind(o.shop, "order.*")
	o.Declare(o.orders)
	return o
}

// totals sums each counter, and counts each histogram's samples.
func (o *observed) totals() map[string]int64 {
	var data metricdata.ResourceMetrics
	o.Must(o.reader.Collect(o.T.Context(), &data))
	totals := map[string]int64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		switch points := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range points.DataPoints {
				totals[m.Name] += p.Value
				if kind, failed := p.Attributes.Value("error.type"); failed {
					totals[m.Name+" "+kind.AsString()] += p.Value
				}
			}
		case metricdata.Histogram[float64]:
			for _, p := range points.DataPoints {
				totals[m.Name] += int64(p.Count)
			}
		case metricdata.Histogram[int64]:
			for _, p := range points.DataPoints {
				totals[m.Name] += p.Sum
			}
		}
	}
	return totals
}

func TestOneTraceFollowsAMessageThroughOutboxDelayRetryAndDeath(t *testing.T) {
	t.Parallel()
	o := observe(t)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "shop.db")+"?_pragma=busy_timeout(10000)")
	o.Must(err)
	defer db.Close()
	o.Must(outbox.Migrate(t.Context(), db))
	box, err := outbox.New(t.Context(), db, outbox.Config{Hooks: o.hooks})
	o.Must(err)

	ctx, request := o.tracer.Start(t.Context(), "request")
	o.Must(outbox.NewPublisher[string](box, o.shop).Add(ctx, db, "order.placed", "42", publisher.After(500*time.Millisecond)))
	request.End()

	relayCtx, relaySpan := o.tracer.Start(t.Context(), "relay") // a trace that the message must not join
	defer relaySpan.End()
	relayCtx, stopRelay := context.WithCancel(relayCtx)
	relayed := make(chan error)
	go func() { relayed <- box.Relay(relayCtx, o.Conn) }()
	defer func() { stopRelay(); o.Must(<-relayed) }()

	o.Start(consumer.New(o.Conn, o.orders, func(ctx context.Context, _ consumer.Message[string]) error {
		if got := trace.SpanContextFromContext(ctx).TraceID(); got != request.SpanContext().TraceID() {
			t.Errorf("the handler runs in trace %s", got)
		}
		return errors.New("no stock")
	}, consumer.Config{Retry: retry.Waits(50 * time.Millisecond)}))
	rig.Listen[string](o.Rig, o.orders.DeadLetters(), consumer.Config{})

	want := []string{
		"request", "create shop", "publish shop", "process orders", "publish orders", "process orders",
		"publish orders.dead", "process orders.dead",
	}
	await.Until(t, "every span", func() bool { return len(o.spans.Ended()) >= len(want) })
	spans, chain := o.spans.Ended(), []string{"request"}
	for parent := request.SpanContext().SpanID(); ; {
		i := slices.IndexFunc(spans, func(s sdktrace.ReadOnlySpan) bool { return s.Parent().SpanID() == parent })
		if i < 0 {
			break
		}
		chain, parent = append(chain, spans[i].Name()), spans[i].SpanContext().SpanID()
	}
	if !slices.Equal(chain, want) {
		t.Errorf("the chain of spans is\n%q, want\n%q", chain, want)
	}
}

func TestMetricsCountEachOutcome(t *testing.T) {
	t.Parallel()
	o := observe(t)
	p := publisher.New[string](o.Conn, o.shop)
	for range 2 {
		o.Must(p.Publish(t.Context(), "order.paid", "good", publisher.IdempotencyKey("1")))
	}
	o.Must(p.Publish(t.Context(), "order.paid", "bad"))
	if err := p.Publish(t.Context(), "nowhere", ""); !errors.Is(err, warren.ErrUnroutable) {
		t.Fatal(err)
	}
	c := consumer.New(o.Conn, o.orders, func(_ context.Context, m consumer.Message[string]) error {
		if m.Body == "bad" {
			return errors.New("no stock")
		}
		return nil
	}, consumer.Config{Retry: retry.Waits(50 * time.Millisecond)})
	stop := o.Start(c)
	await.Until(t, "the dead letter and the duplicate", func() bool { return c.Stats().DeadLettered == 1 && c.Stats().Duplicates == 1 })
	stop()

	got := o.totals()
	for name, want := range map[string]int64{
		"messaging.client.sent.messages":            6, // four publishes, a retry and a dead letter
		"messaging.client.sent.messages unroutable": 1,
		"messaging.client.operation.duration":       6,
		"messaging.client.consumed.messages":        4,
		"messaging.process.duration":                4,
		"warren.lateness":                           1,
		"warren.attempts":                           3, // one for the good message and two for the bad
		"warren.duplicates":                         1,
		"warren.dead_letters":                       1,
		"warren.connection.events":                  2,
	} {
		if got[name] != want {
			t.Errorf("%s is %d, want %d", name, got[name], want)
		}
	}
}

func ExampleHooks() {
	hooks, err := warrenotel.Hooks(warrenotel.Config{}) // the global providers
	if err != nil {
		log.Fatal(err)
	}
	conn, err := warren.Dial(context.Background(), "amqp://guest:guest@localhost/", warren.Config{Hooks: hooks})
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}
