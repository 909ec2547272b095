package publisher_test

import (
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	shop   = topology.Exchange("shop", topology.Direct)
	orders = topology.Queue("orders").Bind(shop, "order")
)

func setUp(t *testing.T, parts ...topology.Part) *rig.Rig {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Declare(parts...)
	return r
}

// behindProxy opens a connection that the test can cut or stall, and has published on it once.
func behindProxy(r *rig.Rig, cfg warren.Config) (*warren.Conn, *proxy.Proxy) {
	r.T.Helper()
	link := proxy.New(r.T, r.URL)
	cfg.Logger = slog.New(slog.DiscardHandler)
	conn, err := warren.Dial(r.T.Context(), link.URL, cfg)
	r.Must(err)
	r.T.Cleanup(func() { _ = conn.Close() })
	r.Must(publisher.New[int](conn, shop).Publish(r.T.Context(), "nobody", 0, publisher.MayDrop()))
	return conn, link
}

// takeAll waits until the queue holds exactly n messages, and takes them as another client would.
func takeAll(r *rig.Rig, queue string, n int) []amqp.Delivery {
	r.T.Helper()
	r.AwaitReady(queue, n)
	ch := r.Channel()
	defer ch.Close()
	deliveries, err := ch.Consume(queue, "look", true, false, false, false, nil)
	r.Must(err)
	all := make([]amqp.Delivery, n)
	for i := range all {
		all[i] = await.Receive(r.T, deliveries)
	}
	r.Must(ch.Cancel("look", false))
	return all
}

func requireNumbers(t *testing.T, got []amqp.Delivery) {
	t.Helper()
	for i, d := range got {
		if string(d.Body) != strconv.Itoa(i) {
			t.Fatalf("message %d has the body %s", i, d.Body)
		}
	}
}

// requireKind checks that err is that one of the three kinds of failure, and says text.
func requireKind(t *testing.T, err, kind error, text string) {
	t.Helper()
	for _, each := range []error{warren.ErrRefused, warren.ErrUnroutable, warren.ErrUnknown} {
		if errors.Is(err, each) != errors.Is(kind, each) || !strings.Contains(fmt.Sprint(err), text) {
			t.Fatalf("got %.300v, want only %q, saying %q", err, kind, text)
		}
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}
