package publisher_test

import (
	"cmp"
	"errors"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestExactlyTheUnroutableOnesFail(t *testing.T) {
	r := setUp(t, orders)
	const goroutines, each = 50, 20
	// One message id for all, so that a return cannot be matched by that.
	p := publisher.New[int](r.Conn, shop, publisher.Properties(warren.Properties{MessageID: "same"}))
	var all sync.WaitGroup
	for g := range goroutines {
		all.Go(func() {
			for i := range each {
				key, want := "order", error(nil)
				if (g+i)%2 == 0 {
					key, want = "nobody", warren.ErrUnroutable
				}
				if err := p.Publish(t.Context(), key, i); !errors.Is(err, want) {
					t.Errorf("key %s: got %v, want %v", key, err, want)
				}
			}
		})
	}
	all.Wait()
	r.AwaitReady("orders", goroutines*each/2)
}

func TestMayDropLetsAnUnroutableMessageGo(t *testing.T) {
	r := setUp(t, orders)
	p := publisher.New[int](r.Conn, shop)
	requireKind(t, p.Publish(t.Context(), "nobody", 0), warren.ErrUnroutable, `"nobody"`)
	r.Must(p.Publish(t.Context(), "nobody", 0, publisher.MayDrop()))
	absent := publisher.New[int](r.Conn, topology.Exchange("absent", topology.Direct), publisher.MayDrop())
	requireKind(t, absent.Publish(t.Context(), "", 0), warren.ErrRefused, "no exchange 'absent'")
}

func TestABatchHasAResultForEachMessage(t *testing.T) {
	r := setUp(t, orders, topology.Queue("full").Classic().MaxLength(0).Bind(shop, "full"))
	p := publisher.New[float64](r.Conn, shop)
	err := p.PublishBatch(t.Context(), []publisher.Message[float64]{
		{Key: "order", Body: 0}, {Key: "nobody"}, {Key: "full"}, {Key: "order", Body: math.NaN()}, {Key: "order", Body: 1},
	})
	results, ok := errors.AsType[publisher.BatchError](err)
	if !ok || len(results) != 5 || !errors.Is(err, warren.ErrUnroutable) || !strings.HasPrefix(err.Error(), "3 of 5 messages failed") {
		t.Fatalf("got %v", err)
	}
	r.Must(errors.Join(results[0], results[4]))
	requireKind(t, results[1], warren.ErrUnroutable, "no queue is bound")
	requireKind(t, results[2], warren.ErrRefused, "full")
	requireKind(t, results[3], warren.ErrRefused, "encode the body")
	requireNumbers(t, takeAll(r, "orders", 2))
	r.Must(p.PublishBatch(t.Context(), nil))
}

// amidTraffic runs f while numbers are being published on the rig's connection, and checks that
// each of those arrives once and in order.
func amidTraffic(t *testing.T, r *rig.Rig, f func(busy func())) {
	t.Helper()
	p := publisher.New[int](r.Conn, shop)
	var pending []*publisher.Confirmation
	busy := func() {
		for range 50 {
			pending = append(pending, p.PublishAsync(t.Context(), "order", len(pending)))
		}
	}
	busy()
	f(busy)
	busy()
	for _, c := range pending {
		r.Must(c.Wait())
	}
	requireNumbers(t, takeAll(r, "orders", len(pending)))
}

func TestAnInvalidMessageFailsAloneBeforeItIsSent(t *testing.T) {
	r := setUp(t, orders)
	long := strings.Repeat("x", 256)
	amidTraffic(t, r, func(busy func()) {
		for text, m := range map[string]publisher.Message[int]{
			"routing key has 256 bytes":    {Key: long},
			"move the large values":        {Options: []publisher.Option{publisher.Header("h", make([]byte, 200<<10))}},
			"has 256 bytes: AMQP allows":   {Options: []publisher.Option{publisher.Header(long, 1)}},
			"correlation id has 256 bytes": {Options: []publisher.Option{publisher.CorrelationID(long)}},
			"cannot carry this struct":     {Options: []publisher.Option{publisher.Header("h", struct{}{})}},
			"belongs to warren":            {Options: []publisher.Option{publisher.Header("warren-due", 1)}},
			"list of routing keys":         {Options: []publisher.Option{publisher.Header("CC", "order")}},
			"expiration -1s":               {Options: []publisher.Option{publisher.Expiration(-time.Second)}},
			"cut the wait short":           {Options: []publisher.Option{publisher.Expiration(time.Second), publisher.After(time.Second)}},
		} {
			c := publisher.New[int](r.Conn, shop).PublishAsync(t.Context(), cmp.Or(m.Key, "order"), -1, m.Options...)
			select {
			case <-c.Done():
			default:
				t.Errorf("%s: the message was sent", text)
			}
			requireKind(t, c.Wait(), warren.ErrRefused, text)
			busy()
		}
	})
}

func TestAMessageThatClosesTheChannelFailsAloneAndDoublesNoOther(t *testing.T) {
	sealed := topology.Exchange("sealed", topology.Direct).Internal()
	r := setUp(t, orders, sealed)
	type bad struct {
		code int
		to   topology.ExchangeSpec
		user string
		size int
	}
	cases := []bad{{code: 404, to: topology.Exchange("absent", topology.Direct)}, {code: 403, to: sealed}, {code: 406, to: shop, user: "someone-else"}}
	cases = append(cases, cases...)
	switch {
	case !strings.HasPrefix(r.Version, "3."):
		cases = append(cases, bad{code: 406, to: shop, size: 16<<20 + 1})
	case os.Getenv("WARREN_TEST_FULL") == "1":
		cases = append(cases, bad{code: 406, to: shop, size: 128<<20 + 1})
	}
	amidTraffic(t, r, func(busy func()) {
		for _, c := range cases {
			result := publisher.New[[]byte](r.Conn, c.to).PublishAsync(t.Context(), "order", make([]byte, c.size), publisher.Properties(warren.Properties{UserID: c.user}))
			busy()
			err := result.Wait()
			requireKind(t, err, warren.ErrRefused, c.to.Name())
			if cause, ok := errors.AsType[*warren.BrokerError](err); !ok || cause.Code != c.code {
				t.Errorf("got %v, want the code %d", err, c.code)
			}
			busy()
		}
	})
}

func TestAnExchangeDeletedUnderTrafficFailsOnlyItsOwnMessages(t *testing.T) {
	gone := topology.Exchange("gone", topology.Direct)
	r := setUp(t, orders, gone)
	doomed, p := publisher.New[int](r.Conn, gone, publisher.MayDrop()), publisher.New[int](r.Conn, shop)
	r.Must(errors.Join(doomed.Publish(t.Context(), "", 0), p.Publish(t.Context(), "order", 0), r.Channel().ExchangeDelete("gone", false, false)))

	got := rig.Listen[int](r, orders, consumer.Config{})
	const n = 100
	var pending []*publisher.Confirmation
	var failure *publisher.Confirmation
	for i := 1; i < n; i++ {
		if pending = append(pending, p.PublishAsync(t.Context(), "order", i)); i == n/2 {
			failure = doomed.PublishAsync(t.Context(), "", 0)
		}
	}
	requireKind(t, failure.Wait(), warren.ErrRefused, "no exchange 'gone'")
	for _, c := range pending {
		r.Must(c.Wait())
	}
	var bodies []int
	for range n { // the consumer drops second copies, which have the id of the first
		bodies = append(bodies, await.Receive(t, got).Body)
	}
	equal(t, "distinct bodies", len(slices.Compact(slices.Sorted(slices.Values(bodies)))), n)
}
