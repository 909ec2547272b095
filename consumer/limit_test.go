package consumer_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// requireUntouched checks that the queue holds the numbers from first to below end, never delivered before.
func requireUntouched(r *rig.Rig, q topology.QueueSpec, first, end int) {
	r.T.Helper()
	r.AwaitReady(q.Name(), end-first)
	ch := r.Channel()
	defer ch.Close()
	deliveries, err := ch.Consume(q.Name(), "look", true, false, false, false, nil)
	r.Must(err)
	for i := first; i < end; i++ {
		d := await.Receive(r.T, deliveries)
		equal(r.T, "body, redelivered", []any{string(d.Body), d.Redelivered}, []any{strconv.Itoa(i), false})
	}
	r.Must(ch.Cancel("look", false)) // a quorum queue goes on delivering to a closed channel for a moment
}

func TestLimitTakesExactlyThatManyAndTouchesNoOther(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		configs := []consumer.Config{
			{Limit: 1}, {Limit: 2}, {Limit: 137}, {Limit: 3, Concurrency: 8}, {Limit: 101, Concurrency: 7},
			{Limit: 23, Prefetch: 5}, {Limit: 5, Prefetch: 50}, {Limit: 70, Ack: consumer.AutoAck},
		}
		if q.Name() == "classic" {
			configs = append(configs, consumer.Config{Limit: 90, Exclusive: true})
		}
		for _, cfg := range configs {
			fill(r, q, cfg.Limit+20)
			var seen record[int]
			r.Must(consumer.Run(bounded(t), r.Conn, q, func(_ context.Context, m number) error {
				if seen.add(m.Body); m.Redelivered {
					t.Errorf("message %d was redelivered", m.Body)
				}
				return nil
			}, cfg))
			if cfg.Concurrency == 0 {
				equal(t, "handled", seen.all(), upTo(cfg.Limit))
			}
			equal(t, "handled", sorted(seen.all()), upTo(cfg.Limit))
			requireUntouched(r, q, cfg.Limit, cfg.Limit+20)
		}
	}, classic, quorum, topology.Queue("single").SingleActiveConsumer())
}

func TestDuplicatesDoNotCountTowardTheLimit(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		for _, concurrency := range []int{1, 6} {
			const limit = 30
			var batch []publisher.Message[int]
			for i := range limit + 10 {
				m := publisher.Message[int]{Body: i, Options: []publisher.Option{publisher.IdempotencyKey(fmt.Sprint(concurrency, "/", i))}}
				if batch = append(batch, m); i < limit-1 {
					batch = append(batch, m, m)
				}
			}
			r.Must(publisher.New[int](r.Conn, q).PublishBatch(t.Context(), batch))
			var seen record[int]
			r.Must(consumer.Run(bounded(t), r.Conn, q, noting(&seen), consumer.Config{Limit: limit, Concurrency: concurrency}))
			equal(t, "handled", sorted(seen.all()), upTo(limit))
			requireUntouched(r, q, limit, limit+10)
		}
	}, classic, quorum, topology.Queue("single").SingleActiveConsumer())
}

func TestLimitFillsItsBatchesWithoutWaiting(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		for limit, want := range map[int][]int{4: {4}, 10: {10}, 15: {10, 5}, 25: {10, 10, 5}, 60: {10, 10, 10, 10, 10, 10}} {
			fill(r, q, limit+10)
			var sizes record[int]
			r.Must(consumer.RunBatch(bounded(t), r.Conn, q, consumer.Batch{Size: 10, Wait: time.Hour}, func(_ context.Context, batch []number) error {
				sizes.add(len(batch))
				return nil
			}, consumer.Config{Limit: limit}))
			equal(t, "sizes", sizes.all(), want)
			requireUntouched(r, q, limit, limit+10)
		}
	}, classic, quorum)
}

func TestLimitWaitsForMessagesThatTrickleIn(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		var seen record[int]
		c := consumer.New(r.Conn, q, noting(&seen), consumer.Config{Limit: 9, Concurrency: 16})
		done := make(chan error, 1)
		go func() { done <- c.Run(t.Context()) }()
		for i := range 9 {
			send(r, q, i)
			seen.await(t, i+1)
		}
		r.Must(await.Receive(t, done))
		equal(t, "handled", seen.all(), upTo(9))
	}, quorum, topology.Queue("fleeting").AutoDelete())
}

func TestLimitKeepsTheOrderOfAnExistingQueue(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		const limit = 3000 // enough for a deep prefetch, which then has to taper
		fill(r, q, limit+3)
		var seen record[int]
		r.Must(consumer.Run(bounded(t), r.Conn, topology.Queue(q.Name()).Existing(), noting(&seen), consumer.Config{Limit: limit}))
		equal(t, "handled", seen.all(), upTo(limit))
	}, classic, quorum)
}
