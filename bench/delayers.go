package main

import (
	"fmt"
	"math/bits"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// delayer is a way to delay. send returns a function that waits for the confirm.
type delayer struct {
	send    func(body []byte, wait time.Duration) (confirmed func())
	consume func(handle func(body []byte))
}

func delayedExchange(m delay.Mechanism) topology.ExchangeSpec {
	return topology.Exchange("delayed", topology.Topic).Delayed(m)
}

func warrenDelayer(m delay.Mechanism) func(*trial) delayer {
	return func(t *trial) delayer {
		q := t.queue().Bind(delayedExchange(m), queueName)
		t.declare(q)
		conn := t.dial(t.url)
		p := publisher.New[[]byte](conn, delayedExchange(m))
		return delayer{
			send: func(body []byte, wait time.Duration) func() {
				c := p.PublishAsync(t.ctx, queueName, body, publisher.After(wait))
				return func() { t.check(c.Wait()) }
			},
			consume: func(handle func([]byte)) {
				consumeUntil(t, conn, q, t.messages, consumer.Config{}, func(m consumer.Message[[]byte]) error { handle(m.Body); return nil })
			},
		}
	}
}

// tunedDelayer drives another mechanism with the hand-tuned client.
func tunedDelayer(t *trial, address func(wait time.Duration) (exchange, key string, headers amqp.Table)) delayer {
	ch := limit.channel(t)
	return delayer{
		send: func(body []byte, wait time.Duration) func() {
			exchange, key, headers := address(wait)
			confirm := publish(t, ch, exchange, key, body, headers)
			return func() { confirmed(t, confirm) }
		},
		consume: func(handle func([]byte)) { limit.subscribe(t, queueName, handle)() },
	}
}

// binaryDelayer is a binary TTL ladder with a 1 s step. Level n has a quorum queue with a TTL of
// 2^n s, and the routing key spells the delay in bits: a 1 enters the level's queue, and a 0 skips
// it. It has only the levels that the benchmark needs, and a message enters at its highest bit.
func binaryDelayer(t *trial) delayer {
	const levels = 5
	name := func(level int) string { return fmt.Sprint("level.", level) }
	below := topology.Exchange("delivery", topology.Topic)
	parts := []topology.Part{t.queue().Bind(below, "#."+queueName)}
	for level := range levels {
		exchange, skipped := topology.Exchange(name(level), topology.Topic), strings.Repeat("*.", levels-1-level)
		parts = append(parts, below.Bind(exchange, skipped+"0.#"),
			topology.Queue(name(level)).TTL(time.Second<<level).DeadLetter(below).Bind(exchange, skipped+"1.#"))
		below = exchange
	}
	t.declare(parts...)
	return tunedDelayer(t, func(wait time.Duration) (string, string, amqp.Table) {
		seconds := uint((wait + time.Second - 1) / time.Second)
		digits := strings.Split(fmt.Sprintf("%0*b", levels, seconds), "")
		return name(bits.Len(seconds) - 1), strings.Join(append(digits, queueName), "."), nil
	})
}

func pluginDelayer(t *trial) delayer {
	exchange := topology.Exchange("plugin", "x-delayed-message").Arg("x-delayed-type", "direct")
	t.declare(t.queue().Bind(exchange, queueName))
	return tunedDelayer(t, func(wait time.Duration) (string, string, amqp.Table) {
		return exchange.Name(), queueName, amqp.Table{"x-delay": wait.Milliseconds() + 1}
	})
}
