package consumer_test

import (
	"context"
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

func TestPrefetchGrowsForAFastHandlerAndKeepsTheOrder(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		const n = 1500
		fill(r, q, n)
		var seen record[int]
		c := consumer.New(r.Conn, q, noting(&seen), consumer.Config{})
		r.Start(c)
		equal(t, "order", seen.await(t, n), upTo(n))
		if s := c.Stats(); s.Prefetch < 32 {
			t.Errorf("got %+v, want a deep prefetch", s)
		}
	}, classic, quorum, topology.Queue("fleeting").AutoDelete())
}

func TestPrefetchStaysAtTheConcurrencyForASlowHandler(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 50)
	c := consumer.New(r.Conn, classic, func(context.Context, number) error {
		time.Sleep(120 * time.Millisecond)
		return nil
	}, consumer.Config{Concurrency: 3})
	r.Start(c)
	awaitAcked(t, c, 12)
	equal(t, "prefetch", c.Stats().Prefetch, 3)
}

// stalling returns a consumer whose handler is fast, until it stalls on the first message that
// meets a deep prefetch.
func stalling(t *testing.T, r *rig.Rig, q topology.QueueSpec, seen *record[int]) (c *consumer.Consumer, stalled, release chan struct{}) {
	stalled, release = make(chan struct{}), make(chan struct{})
	stall := sync.OnceFunc(func() { close(stalled); wait(t, release) })
	c = consumer.New(r.Conn, q, func(_ context.Context, m number) error {
		if seen.add(m.Body); c.Stats().Prefetch >= 64 {
			stall()
		}
		return nil
	}, consumer.Config{})
	return c, stalled, release
}

// requireOrderAfterHandBack checks that each number came once, and in order wherever the broker
// keeps that: before 4.0, a quorum queue shuffles a burst of returned messages.
func requireOrderAfterHandBack(r *rig.Rig, q topology.QueueSpec, got []int) {
	r.T.Helper()
	if strings.HasPrefix(r.Version, "3.") && slices.Contains([]string{"quorum", "unknown"}, q.Name()) {
		got = sorted(got)
	}
	equal(r.T, "handled", got, upTo(len(got)))
}

func TestAConsumerThatSlowsDownHandsItsBacklogBackInOrder(t *testing.T) {
	t.Parallel()
	for _, q := range []topology.QueueSpec{classic, quorum, topology.Queue("fleeting").AutoDelete(), topology.Queue("unknown")} {
		t.Run(q.Name(), func(t *testing.T) {
			r := setUp(t, q)
			if q.Name() == "unknown" {
				q = q.Existing()
			}
			const n = 600
			fill(r, q, n)
			var seen record[int]
			c, stalled, release := stalling(t, r, q, &seen)
			r.Start(c)
			await.Receive(t, stalled)
			awaitStats(t, c, "a smaller prefetch", func(s consumer.Stats) bool { return s.HandedBack > 0 && s.Prefetch > 0 && s.Prefetch <= 16 })
			await.Until(t, "the backlog's return", func() bool { return r.Ready(q.Name()) >= n-len(seen.all())-16 })
			close(release)
			requireOrderAfterHandBack(r, q, seen.await(t, n))
		})
	}
}

func TestPrefetchIsBoundedInBytes(t *testing.T) {
	r := setUp(t, classic)
	const n, size = 100, 1 << 20
	p := publisher.New[[]byte](r.Conn, classic, publisher.Properties(warren.Properties{Transient: true}))
	r.Must(p.PublishBatch(t.Context(), slices.Repeat([]publisher.Message[[]byte]{{Body: make([]byte, size)}}, n)))
	var c *consumer.Consumer
	var prefetches record[int]
	c = consumer.New(r.Conn, classic, func(context.Context, consumer.Message[[]byte]) error {
		prefetches.add(c.Stats().Prefetch)
		return nil
	}, consumer.Config{})
	r.Start(c)
	if deepest := slices.Max(prefetches.await(t, n)); deepest > 33 {
		t.Errorf("the prefetch reached %d messages of 1 MiB", deepest)
	}
}

func TestPrefetchStaysAtOneWhileMessagesShowRepeatedReturns(t *testing.T) {
	r := setUp(t, quorum)
	const n = 20
	fill(r, quorum, n)
	for range 2 {
		ch := r.Channel()
		deliveries, err := ch.Consume("quorum", "", false, false, false, false, nil)
		r.Must(err)
		for range n {
			await.Receive(t, deliveries)
		}
		r.Must(ch.Close())
		r.AwaitReady("quorum", n)
	}
	c := consumer.New(r.Conn, quorum, succeed, consumer.Config{Concurrency: 4})
	r.Start(c)
	awaitAcked(t, c, n)
	equal(t, "prefetch", c.Stats().Prefetch, 1)
	fill(r, quorum, n)
	awaitStats(t, c, "a deeper prefetch", func(s consumer.Stats) bool { return s.Prefetch >= 4 })
}

func TestASingleActiveConsumerKeepsItsTurn(t *testing.T) {
	q := topology.Queue("single").SingleActiveConsumer()
	r := setUp(t, q)
	var active, standby record[int]
	for _, c := range []*consumer.Consumer{
		consumer.New(r.Conn, q, noting(&active), consumer.Config{Limit: 300}), consumer.New(r.Conn, q, noting(&standby), consumer.Config{}),
	} {
		r.Start(c)
		awaitStats(t, c, "the subscription", func(s consumer.Stats) bool { return s.Prefetch > 0 })
	}
	fill(r, q, 310)
	equal(t, "the second's", standby.await(t, 10), upTo(310)[300:])
	equal(t, "the first's", active.await(t, 300), upTo(300))
}

func TestAnExclusiveConsumerKeepsOthersOff(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 300)
	var seen record[int]
	r.Start(consumer.New(r.Conn, classic, noting(&seen), consumer.Config{Exclusive: true}))
	equal(t, "order", seen.await(t, 300), upTo(300))
	mentions(t, consumer.Run(bounded(t), r.Conn, classic, succeed, consumer.Config{}), "exclusive")
}

func TestMoreConsumersShareABacklog(t *testing.T) {
	r := setUp(t, quorum)
	const consumers, rounds = 4, 5
	fill(r, quorum, consumers*rounds)
	var seen record[int]
	entered, proceed := make(chan int, consumers*rounds), make([]chan struct{}, consumers)
	for id := range consumers {
		proceed[id] = make(chan struct{}) // its own, or a quick consumer could take a slow one's turn
		r.Start(consumer.New(r.Conn, quorum, func(_ context.Context, m number) error {
			seen.add(m.Body)
			entered <- id
			time.Sleep(110 * time.Millisecond)
			wait(t, proceed[id])
			return nil
		}, consumer.Config{}))
	}
	for range rounds {
		var busy []int
		for range consumers {
			busy = append(busy, await.Receive(t, entered))
		}
		equal(t, "consumers at work together", sorted(busy), upTo(consumers))
		for _, turn := range proceed {
			turn <- struct{}{}
		}
	}
	equal(t, "handled", sorted(seen.all()), upTo(consumers*rounds))
}
