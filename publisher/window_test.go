package publisher_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/publisher"
)

func TestAFullWindowHoldsThePublisherBack(t *testing.T) {
	r := setUp(t, orders)
	conn, link := behindProxy(r, warren.Config{MaxInFlight: 4})
	p := publisher.New[[]byte](conn, shop)
	for _, sizes := range [][]int{{1, 1, 1, 1}, {1, 32 << 10}, {1 << 20}} {
		link.StallReplies()
		var pending []*publisher.Confirmation
		for _, size := range sizes {
			pending = append(pending, p.PublishAsync(t.Context(), "order", make([]byte, size)))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		extra := p.PublishAsync(ctx, "order", nil)
		equal(t, "the context when the call returned", ctx.Err(), context.DeadlineExceeded)
		cancel()
		requireKind(t, extra.Wait(), warren.ErrRefused, "before it was sent")

		link.Restore()
		for _, c := range pending {
			r.Must(c.Wait())
		}
		takeAll(r, "orders", len(sizes))
	}
}

func TestABatchLargerThanTheWindowKeepsItsOrder(t *testing.T) {
	r := setUp(t, orders)
	batch := make([]publisher.Message[int], 500)
	for i := range batch {
		batch[i] = publisher.Message[int]{Key: "order", Body: i}
	}
	r.Must(publisher.New[int](r.Dial(warren.Config{MaxInFlight: 32}), shop).PublishBatch(t.Context(), batch))
	requireNumbers(t, takeAll(r, "orders", len(batch)))
}

func TestAnEndedContextRefusesWhatIsUnsentAndLeavesTheRestUnknown(t *testing.T) {
	r := setUp(t, orders)
	conn, link := behindProxy(r, warren.Config{MaxInFlight: 2})
	p := publisher.New[int](conn, shop)
	link.StallReplies()
	ctx, cancel := context.WithCancel(t.Context())
	waited, watched := p.PublishAsync(ctx, "order", 0), p.PublishAsync(ctx, "order", 1)
	cancel()
	requireKind(t, waited.Wait(), warren.ErrUnknown, "may still arrive")
	await.Receive(t, watched.Done())
	equal(t, "the cause is kept", errors.Is(watched.Wait(), context.Canceled), true)

	link.Restore()
	r.Must(p.Publish(t.Context(), "order", 2))
	requireKind(t, p.Publish(ctx, "order", -1), warren.ErrRefused, "context canceled")
	r.Must(p.Publish(t.Context(), "order", 3))
	requireNumbers(t, takeAll(r, "orders", 4))
}

func TestAnUnconfirmedMessageIsSentAgainUnderItsID(t *testing.T) {
	r := setUp(t, orders)
	conn, link := behindProxy(r, warren.Config{})
	link.StallReplies()
	c := publisher.New[int](conn, shop).PublishAsync(t.Context(), "order", 0)
	r.AwaitReady("orders", 1)
	link.Cut()
	link.Restore()
	r.Must(c.Wait())
	copies := takeAll(r, "orders", 2)
	equal(t, "the second copy's id", copies[1].MessageId, copies[0].MessageId)
}

func TestCloseWaitsForConfirmsOnTheirWay(t *testing.T) {
	r := setUp(t, orders)
	conn := r.Dial(warren.Config{})
	p := publisher.New[int](conn, shop)
	var pending []*publisher.Confirmation
	for i := range 100 {
		pending = append(pending, p.PublishAsync(t.Context(), "order", i))
	}
	r.Must(conn.Close())
	for _, c := range pending {
		r.Must(c.Wait())
	}
	err := p.Publish(t.Context(), "order", -1)
	requireKind(t, err, warren.ErrRefused, "closed")
	equal(t, "is ErrClosed", errors.Is(err, warren.ErrClosed), true)
	requireNumbers(t, takeAll(r, "orders", len(pending)))
}

func TestCloseEndsEveryCallWhenTheBrokerIsSilent(t *testing.T) {
	r := setUp(t, orders)
	conn, link := behindProxy(r, warren.Config{MaxInFlight: 1})
	p := publisher.New[int](conn, shop)
	link.Stall()
	sent, blocked := p.PublishAsync(t.Context(), "order", 0), make(chan error, 1)
	go func() { blocked <- p.Publish(t.Context(), "order", 1) }()
	r.Must(conn.Close())
	requireKind(t, sent.Wait(), warren.ErrUnknown, "closed")
	requireKind(t, await.Receive(t, blocked), warren.ErrRefused, "closed")
}
