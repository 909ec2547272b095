package main

import (
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp "github.com/rabbitmq/amqp091-go"
)

// mill is watermill-amqp with confirms on: otherwise as it comes, or with a channel for each
// publishing goroutine and a deep prefetch.
type mill struct{ tuned bool }

var millDefault, millTuned = mill{}, mill{tuned: true}

func (m mill) config(t *trial, goroutines int) wamqp.Config {
	cfg := wamqp.NewDurableQueueConfig(t.url)
	cfg.Queue.Arguments = amqp.Table{"x-queue-type": "quorum"}
	cfg.Publish.ConfirmDelivery = true
	if m.tuned {
		cfg.Publish.ChannelPoolSize, cfg.Consume.Qos.PrefetchCount = goroutines, prefetch
	}
	return cfg
}

func (m mill) publishWaiting(goroutines int) func(*trial) float64 {
	return func(t *trial) float64 {
		t.queue()
		p := must(t, func() (*wamqp.Publisher, error) {
			return wamqp.NewPublisher(m.config(t, goroutines), watermill.NopLogger{})
		})
		defer p.Close()
		return t.spread(goroutines, func() { t.check(p.Publish(queueName, message.NewMessage(watermill.NewUUID(), t.body))) })
	}
}

func (m mill) consume(t *trial) float64 {
	fill(t, t.queue())
	s := must(t, func() (*wamqp.Subscriber, error) { return wamqp.NewSubscriber(m.config(t, 1), watermill.NopLogger{}) })
	defer s.Close()
	began := time.Now()
	messages := must(t, func() (<-chan *message.Message, error) { return s.Subscribe(t.ctx, queueName) })
	for range t.messages {
		receive(t, messages).Ack()
	}
	return perSecond(t.messages, began)
}
