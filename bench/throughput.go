package main

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// The contenders' names, and the units.
const (
	ours       = "warren"
	theLimit   = "the limit"
	thePlain   = "plain amqp091-go"
	tunedMill  = "watermill, tuned"
	stockMill  = "watermill, default"
	rate       = "messages a second"
	usualBytes = 256
)

func throughputRows() []row {
	return []row{{
		name: "Consume", unit: rate, load: load{messages: 100_000, size: usualBytes},
		contenders: []contender{
			{name: ours, trial: consume(consumer.Config{})}, {name: theLimit, trial: limit.consume}, {name: thePlain, trial: plain.consume},
			{name: tunedMill, trial: millTuned.consume}, {name: stockMill, share: 0.03, trial: millDefault.consume},
		},
		ratios: []ratio{{ours, theLimit, 0.9, 0}, {ours, thePlain, 0, 0}, {ours, tunedMill, 1.5, 0}, {ours, stockMill, 5, 0}},
	}, {
		name: "Publish without waiting", unit: rate, load: load{messages: 80_000, size: usualBytes},
		contenders: []contender{
			{name: ours, trial: publishAsync}, {name: theLimit, trial: limit.publishAsync}, {name: thePlain, trial: plain.publishAsync},
			{name: tunedMill, share: 0.3, trial: millTuned.publishWaiting(256)}, // it always waits, so it gets goroutines instead
		},
		ratios: []ratio{{ours, theLimit, 0.95, 0}, {ours, thePlain, 0, 0}, {ours, tunedMill, 2.5, 0}},
	}, {
		name: "Publish from 64 goroutines that each wait", unit: rate, load: load{messages: 32_000, size: usualBytes},
		contenders: []contender{
			{name: ours, trial: publishWaiting(64)}, {name: thePlain, trial: plain.publishWaiting(64)},
			{name: tunedMill, share: 0.6, trial: millTuned.publishWaiting(64)}, {name: stockMill, share: 0.1, trial: millDefault.publishWaiting(64)},
		},
		ratios: []ratio{{ours, thePlain, 1, 0}, {ours, tunedMill, 1.5, 0}, {ours, stockMill, 0, 0}},
	}, {
		name: "Publish one at a time", unit: rate, load: load{messages: 2000, size: usualBytes},
		contenders: []contender{{name: ours, trial: publishWaiting(1)}, {name: thePlain, trial: plain.publishWaiting(1)}},
		ratios:     []ratio{{ours, thePlain, 0.9, 0}},
	}, {
		name: "Idle latency from publish to handler", unit: "ms at the median", load: load{messages: 300, size: usualBytes},
		contenders: []contender{{name: ours, trial: latency}, {name: thePlain, trial: plain.latency}},
		ratios:     []ratio{{ours, thePlain, 0, 1.1}},
	}}
}

func publishAll(t *trial, conn *warren.Conn, to topology.Destination, opts ...publisher.Option) {
	p := publisher.New[[]byte](conn, to, opts...)
	pipeline(t, func(int) *publisher.Confirmation { return p.PublishAsync(t.ctx, queueName, t.body) },
		func(c *publisher.Confirmation) { t.check(c.Wait()) })
}

// fill gives every contender the same backlog: warren's messages, with ids to check for duplicates.
func fill(t *trial, q topology.QueueSpec) {
	conn := t.dial(t.directURL)
	publishAll(t, conn, q)
	conn.Close()
}

func publishAsync(t *trial) float64 {
	q, conn := t.queue(), t.dial(t.url)
	began := time.Now()
	publishAll(t, conn, q)
	return perSecond(t.messages, began)
}

func publishWaiting(goroutines int) func(*trial) float64 {
	return func(t *trial) float64 {
		p := publisher.New[[]byte](t.dial(t.url), t.queue())
		return t.spread(goroutines, func() { t.check(p.Publish(t.ctx, "", t.body)) })
	}
}

// consumeUntil runs a consumer until its handler has succeeded n times at the first attempt.
func consumeUntil(t *trial, conn *warren.Conn, q topology.QueueSpec, n int, cfg consumer.Config, handle func(consumer.Message[[]byte]) error) {
	ctx, stop := context.WithCancel(t.ctx)
	defer stop()
	var done atomic.Int64
	t.check(consumer.Run(ctx, conn, q, func(_ context.Context, m consumer.Message[[]byte]) error {
		err := handle(m)
		if err == nil && m.Attempt == 1 && done.Add(1) == int64(n) {
			stop()
		}
		return err
	}, cfg))
	t.check(context.Cause(t.ctx))
}

func succeed(consumer.Message[[]byte]) error { return nil }

func consume(cfg consumer.Config) func(*trial) float64 {
	return func(t *trial) float64 {
		q := t.queue()
		fill(t, q)
		conn, began := t.dial(t.url), time.Now()
		consumeUntil(t, conn, q, t.messages, cfg, succeed)
		return perSecond(t.messages, began)
	}
}

func latency(t *trial) float64 {
	q, conn := t.queue(), t.dial(t.url)
	p := publisher.New[[]byte](conn, q)
	return pingPong(t, 10*time.Millisecond, func() { t.check(p.Publish(t.ctx, "", t.body)) }, func(arrived func()) {
		consumeUntil(t, conn, q, t.messages, consumer.Config{}, func(consumer.Message[[]byte]) error { arrived(); return nil })
	})
}

// pingPong sends each message to an idle consumer, and returns the median time to its handler.
func pingPong(t *trial, pause time.Duration, send func(), consume func(arrived func())) float64 {
	arrivals := make(chan time.Time, t.messages)
	var times []time.Duration
	t.together(func() { consume(func() { arrivals <- time.Now() }) }, func() {
		for range t.messages {
			time.Sleep(pause/2 + rand.N(pause/2)) // at no fixed phase of anyone's timer
			began := time.Now()
			send()
			times = append(times, receive(t, arrivals).Sub(began))
		}
	})
	return percentile(times, 50)
}
