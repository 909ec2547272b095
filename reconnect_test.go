package warren_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func (f *fragile) deleteQueue(name string) {
	_, err := f.Channel().QueueDelete(name, false, false, false)
	f.Must(err)
}

func TestShortLivedQueuesComeBackAfterAReconnect(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	news := topology.Exchange("news", topology.Fanout).Transient().AutoDelete()
	queues := []topology.QueueSpec{
		topology.Queue("transient").Transient().AutoDelete().Bind(news),
		topology.Queue("exclusive").Exclusive().Bind(news),
		topology.ServerNamedQueue().Bind(news),
	}
	var arrivals []<-chan rig.Arrival[int]
	for _, q := range queues {
		f.Declare(q)
		arrivals = append(arrivals, rig.Listen[int](f.Rig, q, consumer.Config{}))
	}
	for round := range 3 {
		// Health has nothing to say of a consumer that has not started, so each first gets a message.
		f.Must(publisher.New[int](f.Conn, news).Publish(t.Context(), "", round))
		f.Must(publisher.New[int](f.Conn, queues[2]).Publish(t.Context(), "", -1))
		for i, from := range append(arrivals, arrivals[2]) {
			if got := await.Receive(t, from).Body; got != round && i < 3 || got != -1 && i == 3 {
				t.Fatalf("in round %d, queue %d got %d", round, i, got)
			}
		}
		name := topology.NameOn(f.Conn, queues[2])
		f.interrupt(func() {
			await.Until(t, "the broker to remove the exchange", func() bool {
				return f.Channel().ExchangeDeclarePassive("news", "fanout", false, true, false, false, nil) != nil
			})
		})
		if topology.NameOn(f.Conn, queues[2]) == name {
			t.Errorf("the server-named queue is still called %s", name)
		}
	}
}

func TestExclusiveQueueComesBackOnceTheBrokerHasDroppedItsOldOwner(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{Heartbeat: 2 * time.Second})
	before, during := topology.Queue("before").Exclusive(), topology.Queue("during").Exclusive()
	f.Declare(before, during)
	arrives := func(q topology.QueueSpec, from <-chan rig.Arrival[int]) {
		await.Until(t, "a confirm", func() bool { return publisher.New[int](f.Conn, q).Publish(t.Context(), "", 7) == nil })
		if got := await.Receive(t, from).Body; got != 7 {
			t.Errorf("got %d", got)
		}
	}
	fromBefore := rig.Listen[int](f.Rig, before, consumer.Config{})
	arrives(before, fromBefore)
	f.link.Blackhole()
	awaitDown(t, f.Conn)
	late := consumer.New(f.Conn, during, func(context.Context, consumer.Message[int]) error { return nil }, consumer.Config{})
	f.Start(late)
	f.link.Restore()
	await.Until(t, "the late consumer's subscription", func() bool { return late.Stats().Prefetch > 0 })
	awaitHealthy(t, f.Conn)
	arrives(before, fromBefore)
}

func TestQueueThatAnOperatorChangedIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	x := topology.Exchange("x", topology.Direct)
	q := topology.Queue("q").Classic().TTL(time.Hour).Bind(x, "k")
	f.Declare(q)
	arrivals := rig.Listen[int](f.Rig, q, consumer.Config{})
	f.interrupt(func() {
		f.deleteQueue("q")
		_, err := f.Channel().QueueDeclare("q", true, false, false, false, amqp.Table{"x-message-ttl": int64(7_200_000)})
		f.Must(err)
	})
	f.log.await(t, "x-message-ttl is 7200000 on the broker")
	f.Must(publisher.New[int](f.Conn, x).Publish(t.Context(), "k", 7))
	if got := await.Receive(t, arrivals).Body; got != 7 {
		t.Errorf("got %d", got)
	}
}

func TestLadderIsRebuiltOnABrokerThatLostEverything(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	q := topology.WorkQueue("q").Delayed(delay.Ladder(delay.Max(time.Second), delay.Step(time.Second)))
	f.Declare(q)
	arrivals := rig.Listen[int](f.Rig, q, consumer.Config{})
	f.interrupt(func() {
		api := f.Management()
		exchanges, err := api.ListExchangesIn(f.Vhost)
		f.Must(err)
		for _, x := range exchanges {
			if strings.HasPrefix(x.Name, "warren.") {
				f.Answered(api.DeleteExchange(f.Vhost, x.Name)) //nolint:bodyclose // Answered closes it
			}
		}
		f.deleteQueue("q")
		f.deleteQueue("warren.v1.wait.1s")
	})
	await.Until(t, "a delayed publish", func() bool {
		return publisher.New[int](f.Conn, q).Publish(t.Context(), "", 7, publisher.After(time.Second)) == nil
	})
	if got := await.Receive(t, arrivals).Body; got != 7 {
		t.Errorf("got %d", got)
	}
}

// pending returns once the broker has n messages whose confirms the link holds back.
func (f *fragile) pending(ctx context.Context, q topology.QueueSpec, n int) []*publisher.Confirmation {
	p := publisher.New[int](f.Conn, q)
	f.Declare(q)
	f.Must(p.Publish(ctx, "", -1))
	f.link.StallReplies()
	confirmations := make([]*publisher.Confirmation, n)
	for i := range confirmations {
		confirmations[i] = p.PublishAsync(ctx, "", i)
	}
	f.AwaitReady(q.Name(), n+1)
	return confirmations
}

func TestPendingConfirmsAreSettledAfterACut(t *testing.T) {
	t.Parallel()
	const n = 1000
	f := newFragile(t, warren.Config{})
	q := topology.Queue("q")
	confirmations := f.pending(patient(t), q, n)
	f.interrupt(func() {})
	for _, c := range confirmations {
		f.Must(c.Wait())
	}

	// Each was sent twice under one id, so the handler gets each once.
	f.Must(publisher.New[int](f.Conn, q).Publish(t.Context(), "", n))
	arrivals := rig.Listen[int](f.Rig, q, consumer.Config{})
	for want := -1; want <= n; want++ {
		if got := await.Receive(t, arrivals).Body; got != want {
			t.Fatalf("got message %d in place of %d", got, want)
		}
	}
}

func TestPendingConfirmsEndAsUnknownWhileTheLinkStaysCut(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	q := topology.Queue("q")
	ctx, cancel := context.WithCancel(t.Context())
	confirmations := f.pending(ctx, q, 1000)
	f.link.Cut()
	awaitDown(t, f.Conn)
	unsent := publisher.New[int](f.Conn, q).PublishAsync(ctx, "", 0)
	cancel()
	for _, c := range confirmations {
		await.Receive(t, c.Done())
		if err := c.Wait(); !errors.Is(err, warren.ErrUnknown) || errors.Is(err, warren.ErrRefused) || !errors.Is(err, context.Canceled) {
			t.Fatalf("a message that the broker has ended with: %v", err)
		}
	}
	if err := unsent.Wait(); !errors.Is(err, warren.ErrRefused) {
		t.Errorf("a message that was never sent ended with: %v", err)
	}
	wantText(t, unsent.Wait(), "unreachable")
}

func TestRefusalOfASecondCopyIsNotARefusalOfTheMessage(t *testing.T) {
	t.Parallel()
	f := newFragile(t, warren.Config{})
	confirmations := f.pending(patient(t), topology.Queue("q").Classic().MaxLength(2), 1)
	f.interrupt(func() {})
	if err := confirmations[0].Wait(); !errors.Is(err, warren.ErrUnknown) {
		t.Errorf("a message that is in its queue ended with: %v", err)
	}
}
