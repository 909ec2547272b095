package consumer_test

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/retry"
)

func bodies(batch []number) (all []int) {
	for _, m := range batch {
		all = append(all, m.Body)
	}
	return all
}

func TestABatchEndsAtItsSizeOrItsWait(t *testing.T) {
	r := setUp(t, quorum)
	fill(r, quorum, 20)
	var batches record[[]int]
	note := func(_ context.Context, batch []number) error { batches.add(bodies(batch)); return nil }
	stop := r.Start(consumer.NewBatch(r.Conn, quorum, consumer.Batch{Size: 10, Wait: time.Hour}, note, consumer.Config{}))
	equal(t, "batches", batches.await(t, 2), [][]int{upTo(10), upTo(20)[10:]})
	fill(r, quorum, 1)
	r.AwaitReady("quorum", 0)
	stop()
	r.AwaitReady("quorum", 1)

	began := time.Now()
	r.Start(consumer.NewBatch(r.Conn, quorum, consumer.Batch{Size: 10, Wait: 4 * pause}, note, consumer.Config{}))
	equal(t, "the short batch", batches.await(t, 3)[2], []int{0})
	if waited := time.Since(began); waited < 4*pause {
		t.Errorf("it waited only %s", waited)
	}
}

func TestConcurrentBatchesAreEachFull(t *testing.T) {
	r := setUp(t, classic)
	fill(r, classic, 30)
	var sizes record[int]
	r.Start(consumer.NewBatch(r.Conn, classic, consumer.Batch{Size: 10, Wait: time.Hour}, func(_ context.Context, batch []number) error {
		sizes.add(len(batch))
		wait(t, nil)
		return nil
	}, consumer.Config{Concurrency: 3}))
	equal(t, "sizes", sizes.await(t, 3), []int{10, 10, 10})
}

func TestEachMessageOfABatchHasItsOwnOutcome(t *testing.T) {
	r := setUp(t, work)
	send(r, work, "not a number")
	fill(r, work, 4)
	var batches record[[]int]
	c := consumer.NewBatch(r.Conn, work, consumer.Batch{Size: 5, Wait: time.Hour}, func(_ context.Context, batch []number) error {
		if batches.add(bodies(batch)) > 1 {
			return nil
		}
		return consumer.BatchError{nil, errFailed, retry.Permanent(errFailed), consumer.ErrDuplicate}
	}, consumer.Config{Limit: 6, Retry: retry.Constant(pause)})
	r.Must(c.Run(bounded(t)))
	equal(t, "batches", batches.all(), [][]int{{0, 1, 2, 3}, {1}})
	equal(t, "stats", c.Stats(), consumer.Stats{Handled: 6, Acked: 2, Retried: 1, DeadLettered: 2, Duplicates: 1})
}

func TestABatchThatFailsAsAWholeFailsEveryMessage(t *testing.T) {
	r := setUp(t, work)
	conn := r.Dial(warren.Config{Logger: slog.New(slog.DiscardHandler)})
	for name, handle := range map[string]consumer.BatchHandler[int]{
		"error":        func(context.Context, []number) error { return errFailed },
		"panic":        func(context.Context, []number) error { panic("boom") },
		"exit":         func(context.Context, []number) error { runtime.Goexit(); return nil },
		"wrong length": func(context.Context, []number) error { return consumer.BatchError{nil} },
	} {
		fill(r, work, 3)
		c := consumer.NewBatch(conn, work, consumer.Batch{Size: 3}, handle, consumer.Config{Limit: 6})
		r.Must(c.Run(bounded(t)))
		equal(t, name, c.Stats(), consumer.Stats{Handled: 6, Retried: 3, DeadLettered: 3})
	}
}
