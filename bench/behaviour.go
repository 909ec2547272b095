package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/topology"
)

const handlerTime = 50 * time.Millisecond

func behaviourRows() []row {
	const failing, healthy, ideal = "10% fail and retry", "none fails", "the handlers' time, shared evenly"
	return []row{{
		name: "Healthy messages beside failing ones", unit: rate, load: load{messages: 100_000, size: usualBytes},
		contenders: []contender{{name: failing, trial: besideFailures(10)}, {name: healthy, trial: besideFailures(0)}},
		ratios:     []ratio{{failing, healthy, 0.6, 0}},
	}, {
		name: "Four consumers with 50 ms handlers", unit: "s", slow: true, load: load{messages: 200, size: usualBytes},
		contenders: []contender{
			{name: ours, trial: slowConsumers},
			{name: ideal, trial: func(t *trial) float64 { return float64(t.messages) * handlerTime.Seconds() / 4 }},
		},
		ratios: []ratio{{ours, ideal, 0, 1.1}},
	}}
}

// besideFailures fails every n-th message once, or none for 0, and returns the rate of the others.
func besideFailures(n int) func(*trial) float64 {
	return func(t *trial) float64 {
		q, healthy, seen := topology.WorkQueue(queueName), t.messages, 0
		if t.declare(q); n > 0 {
			healthy -= t.messages / n
		}
		fill(t, q)
		failure := errors.New("a dependency is down")
		conn, began := t.dial(t.url), time.Now()
		consumeUntil(t, conn, q, healthy, consumer.Config{}, func(m consumer.Message[[]byte]) error {
			if m.Attempt > 1 {
				return nil
			}
			if seen++; n > 0 && seen%n == 0 {
				return failure
			}
			return nil
		})
		return perSecond(healthy, began)
	}
}

func slowConsumers(t *trial) float64 {
	q := t.queue()
	fill(t, q)
	queues := map[*warren.Conn][]topology.QueueSpec{}
	for range 4 {
		queues[t.dial(t.url)] = []topology.QueueSpec{q}
	}
	return drainAll(t, queues, func() { time.Sleep(handlerTime) }).Seconds()
}

// manyConsumers spreads the backlog over 20 queues, and drains it with n consumers on one connection.
func manyConsumers(n int) func(*trial) float64 {
	return func(t *trial) float64 {
		const spread = 20
		total := t.messages / spread * spread
		var queues []topology.QueueSpec
		for i := range n {
			queues = append(queues, topology.Queue(fmt.Sprint(queueName, i%spread)))
		}
		t.messages = total / spread
		for _, q := range queues[:spread] {
			t.declare(q)
			fill(t, q)
		}
		t.messages = total
		return float64(total) / drainAll(t, map[*warren.Conn][]topology.QueueSpec{t.dial(t.url): queues}, func() {}).Seconds()
	}
}

// drainAll runs one consumer for each entry until they have handled the trial's messages between them.
func drainAll(t *trial, queues map[*warren.Conn][]topology.QueueSpec, work func()) time.Duration {
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	var done atomic.Int64
	var consumers []func()
	for conn, list := range queues {
		for _, q := range list {
			consumers = append(consumers, func() {
				t.check(consumer.Run(ctx, conn, q, func(context.Context, consumer.Message[[]byte]) error {
					if work(); done.Add(1) == int64(t.messages) {
						stop()
					}
					return nil
				}, consumer.Config{}))
			})
		}
	}
	began := time.Now()
	t.together(consumers...)
	return time.Since(began)
}
