package consumer_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// TestEveryMessageSucceedsOnceHoweverItsConsumersAreSteered takes its seed from WARREN_TEST_SEED.
func TestEveryMessageSucceedsOnceHoweverItsConsumersAreSteered(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("WARREN_TEST_SEED"), 10, 64)
	n := 1500
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		n = 100_000
	}
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		dice := rand.New(rand.NewPCG(seed, 0))
		conn, v := behindProxy(r)
		failures, successes := make([]atomic.Int32, n), make([]atomic.Int32, n)
		var succeeded atomic.Int64
		handle := func(_ context.Context, m number) error {
			switch left := failures[m.Body].Add(-1); {
			case left == 1:
				panic("boom")
			case left == 0:
				return errFailed
			case m.Body%97 == 0:
				time.Sleep(5 * time.Millisecond)
			}
			successes[m.Body].Add(1)
			succeeded.Add(1)
			return nil
		}
		handleBatch := func(ctx context.Context, batch []number) error {
			results := make(consumer.BatchError, len(batch))
			for i, m := range batch {
				failures[m.Body].CompareAndSwap(2, 1) // a panic would fail those that have succeeded too
				results[i] = handle(ctx, m)
			}
			return results
		}
		cfg := consumer.Config{Retry: retry.Constant(pause).Attempts(100), Store: idempotency.NewMemory(n)}
		var consumers [2]*consumer.Consumer
		var stops [2]func()
		start := func(i int) {
			cfg.Concurrency, cfg.Prefetch = 1+dice.IntN(8), dice.IntN(2)*50
			if consumers[i] = consumer.New(conn, q, handle, cfg); dice.IntN(3) == 0 {
				consumers[i] = consumer.NewBatch(conn, q, consumer.Batch{Size: 7, Wait: 5 * time.Millisecond}, handleBatch, cfg)
			}
			stops[i] = r.Start(consumers[i])
		}
		start(0)
		start(1)

		p := publisher.New[int](r.Conn, q)
		for chunk := range slices.Chunk(upTo(n), max(25, n/500)) {
			var batch []publisher.Message[int]
			for _, i := range chunk {
				failures[i].Store(max(dice.Int32N(40)-37, 0))
				m := publisher.Message[int]{Body: i, Options: []publisher.Option{publisher.IdempotencyKey(strconv.Itoa(i))}}
				batch = append(batch, slices.Repeat([]publisher.Message[int]{m}, max(dice.IntN(16)-12, 1))...)
			}
			dice.Shuffle(len(batch), func(i, j int) { batch[i], batch[j] = batch[j], batch[i] })
			r.Must(p.PublishBatch(t.Context(), batch))
			time.Sleep(time.Duration(dice.IntN(30)) * time.Millisecond)

			switch i, move := dice.IntN(2), dice.IntN(20); {
			case move < 3:
				consumers[i].Pause()
			case move < 10:
				consumers[i].Resume()
			case move < 14:
				consumers[i].SetConcurrency(1 + dice.IntN(16))
			case move < 16:
				consumers[i].SetRate(float64(dice.IntN(2) * 500))
			case move < 18:
				stops[i]()
				start(i)
			default:
				v.Cut()
				v.Restore()
			}
		}
		for _, c := range consumers {
			c.Resume()
			c.SetRate(0)
		}
		await.Within(t, await.Timeout+time.Duration(n)*5*time.Millisecond, "every success", func() bool { return succeeded.Load() >= int64(n) })
		r.AwaitReady(q.Name(), 0)
		stops[0]()
		stops[1]()
		for i := range successes {
			equal(t, fmt.Sprint("successes of message ", i), successes[i].Load(), 1)
		}
		equal(t, "dead letters", r.Ready(q.DeadLetters().Name()), 0)
	}, work.DeliveryLimit(1000), topology.WorkQueue("classic").Classic().Delayed(delay.Fixed(pause)))
}
