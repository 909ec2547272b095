package consumer_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/topology"
)

func TestABurstMeetsTheRateAndTheRestWaitsOnTheBroker(t *testing.T) {
	r := setUp(t, quorum)
	const n, rate = 300, 20
	fill(r, quorum, n)
	var seen record[int]
	began := time.Now()
	c := consumer.New(r.Conn, quorum, noting(&seen), consumer.Config{Rate: rate, Concurrency: 4})
	r.Start(c)
	seen.await(t, 20)
	ready, handled := r.Ready("quorum"), len(seen.all())
	if most := 1 + int(time.Since(began).Seconds()*rate); handled > most {
		t.Errorf("%d were handled in the time for %d", handled, most)
	}
	if held := n - ready - handled; held > 30 {
		t.Errorf("the consumer holds %d messages", held)
	}
	c.SetRate(0)
	equal(t, "handled", sorted(seen.await(t, n)), upTo(n))
}

func TestAVeryLowRateCanBeRaisedOrStopped(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 4)
	c := consumer.New(r.Conn, classic, succeed, consumer.Config{Rate: 1e-6})
	stop := r.Start(c)
	awaitAcked(t, c, 1)
	r.AwaitReady("classic", 2)
	c.SetRate(1000)
	awaitAcked(t, c, 4)
	c.SetRate(1e-6)
	fill(r, classic, 30)
	stop()
	r.AwaitReady("classic", 34-int(c.Stats().Acked))
}

func TestSetConcurrencyChangesHowManyRunAtOnce(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 30)
	var running atomic.Int64
	var together record[int64]
	proceed := make(chan struct{})
	c := consumer.New(r.Conn, classic, func(context.Context, number) error {
		together.add(running.Add(1))
		defer running.Add(-1)
		wait(t, proceed)
		time.Sleep(time.Millisecond)
		return nil
	}, consumer.Config{Concurrency: 2})
	r.Start(c)
	together.await(t, 2)
	c.SetConcurrency(6)
	equal(t, "most at once", slices.Max(together.await(t, 6)), 6)
	c.SetConcurrency(0)
	close(proceed)
	equal(t, "most at once", slices.Max(together.await(t, 30)[6:]), 1)
}

func TestPauseHandsMessagesBackAndResumeKeepsTheOrder(t *testing.T) {
	t.Parallel()
	for _, q := range []topology.QueueSpec{classic, quorum, topology.Queue("fleeting").AutoDelete(), topology.Queue("unknown")} {
		t.Run(q.Name(), func(t *testing.T) {
			r := setUp(t, q)
			standIn := 0
			switch q.Name() {
			case "unknown":
				q, standIn = q.Existing(), 1
			case "fleeting":
				standIn = 1
			}
			const n = 300
			fill(r, q, n)
			var seen record[int]
			var c *consumer.Consumer
			stops := []int{10, 20, 200} // the last leaves nothing in the queue behind the prefetch
			c = consumer.New(r.Conn, q, func(_ context.Context, m number) error {
				if slices.Contains(stops, seen.add(m.Body)) {
					c.Pause()
				}
				return nil
			}, consumer.Config{Prefetch: 150})
			r.Start(c)
			for _, stop := range stops {
				seen.await(t, stop)
				awaitStats(t, c, "the pause", func(s consumer.Stats) bool { return s.Prefetch == standIn })
				r.AwaitReady(q.Name(), n-stop-standIn)
				mentions(t, r.Conn.Health(), "paused")
				equal(t, "handled", len(seen.all()), stop)
				c.Resume()
			}
			requireOrderAfterHandBack(r, q, seen.await(t, n))
			r.Must(r.Conn.Health())
		})
	}
}

func TestAConsumerCanStartPaused(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 1)
	c := consumer.New(r.Conn, classic, succeed, consumer.Config{})
	c.Pause()
	r.Start(c)
	await.Until(t, "the consumer's start", func() bool { return r.Conn.Health() != nil })
	equal(t, "ready", r.Ready("classic"), 1)
	c.Resume()
	awaitAcked(t, c, 1)
}
