package main

import (
	"bufio"
	"crypto/tls"
	"net"
	"runtime"
	"strings"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	window   = 2048 // unconfirmed messages
	prefetch = 2000
)

// client is amqp091-go: plain as its tutorials use it, or hand-tuned to show the broker's limit.
type client struct{ tuned bool }

var plain, limit = client{}, client{tuned: true}

func (c client) channel(t *trial) *amqp.Channel {
	url, cfg := t.url, amqp.Config{TLSClientConfig: t.network.clientTLS()}
	if c.tuned {
		url = strings.Replace(url, "amqps:", "amqp:", 1) // TLS goes under the gathering
		cfg.Dial = func(network, addr string) (conn net.Conn, err error) {
			if secure := t.network.clientTLS(); secure != nil {
				conn, err = tls.Dial(network, addr, secure)
			} else {
				conn, err = net.Dial(network, addr)
			}
			if err != nil {
				return nil, err
			}
			return gather(conn), nil
		}
	}
	conn := must(t, func() (*amqp.Connection, error) { return amqp.DialConfig(url, cfg) })
	t.cleanup(func() { conn.Close() })
	ch := must(t, conn.Channel)
	t.check(ch.Confirm(false))
	return ch
}

func publish(t *trial, ch *amqp.Channel, exchange, key string, body []byte, headers amqp.Table) *amqp.DeferredConfirmation {
	mandatory := headers["x-delay"] == nil
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, mandatory, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body, Headers: headers})
	t.check(err)
	return confirm
}

func confirmed(t *trial, confirm *amqp.DeferredConfirmation) {
	if !confirm.Wait() {
		t.check(amqp.ErrClosed)
	}
}

// pipeline keeps up to a window of messages unconfirmed, and returns once all are confirmed.
func pipeline[C any](t *trial, send func(i int) C, wait func(C)) {
	ring := make([]C, min(window, max(32<<20/max(t.size, 1), 2)))
	for i := range t.messages + len(ring) {
		if i >= len(ring) {
			wait(ring[i%len(ring)])
		}
		if i < t.messages {
			ring[i%len(ring)] = send(i)
		}
	}
}

func (c client) publishAsync(t *trial) float64 {
	t.queue()
	ch, began := c.channel(t), time.Now()
	pipeline(t, func(int) *amqp.DeferredConfirmation { return publish(t, ch, "", queueName, t.body, nil) },
		func(confirm *amqp.DeferredConfirmation) { confirmed(t, confirm) })
	return perSecond(t.messages, began)
}

func (c client) publishWaiting(goroutines int) func(*trial) float64 {
	return func(t *trial) float64 {
		t.queue()
		ch := c.channel(t)
		return t.spread(goroutines, func() { confirmed(t, publish(t, ch, "", queueName, t.body, nil)) })
	}
}

// subscribe returns a function that handles and acks the trial's messages.
func (c client) subscribe(t *trial, queue string, handle func(body []byte)) func() {
	ch, depth := c.channel(t), min(prefetch, max(32<<20/max(t.size, 1), 4))
	t.check(ch.Qos(depth, 0, false))
	return func() {
		deliveries := must(t, func() (<-chan amqp.Delivery, error) { return ch.Consume(queue, "", false, false, false, false, nil) })
		for i := 1; i <= t.messages; i++ {
			d := receive(t, deliveries)
			handle(d.Body)
			if !c.tuned || i%(depth/4) == 0 || i == t.messages {
				t.check(d.Ack(c.tuned))
			}
		}
		t.check(ch.Close()) // answered after the acks are read
	}
}

func (c client) consume(t *trial) float64 {
	fill(t, t.queue())
	drain, began := c.subscribe(t, queueName, func([]byte) {}), time.Now()
	drain()
	return perSecond(t.messages, began)
}

func (c client) latency(t *trial) float64 {
	t.queue()
	ch := c.channel(t)
	return pingPong(t, 10*time.Millisecond, func() { confirmed(t, publish(t, ch, "", queueName, t.body, nil)) },
		func(arrived func()) { c.subscribe(t, queueName, func([]byte) { arrived() })() })
}

// gathered is a connection with large reads, whose writes one goroutine sends in batches.
type gathered struct {
	net.Conn
	in   *bufio.Reader
	mu   sync.Mutex
	out  []byte
	wake chan struct{}
	done chan struct{}
	stop func()
}

func gather(conn net.Conn) *gathered {
	g := &gathered{Conn: conn, in: bufio.NewReaderSize(conn, 64<<10), wake: make(chan struct{}, 1), done: make(chan struct{})}
	g.stop = sync.OnceFunc(func() { close(g.done) })
	go func() {
		for batch := []byte(nil); ; {
			select {
			case <-g.done:
				return
			case <-g.wake:
			}
			runtime.Gosched()
			g.mu.Lock()
			batch, g.out = g.out, batch[:0]
			g.mu.Unlock()
			if _, err := conn.Write(batch); err != nil {
				conn.Close()
			}
		}
	}()
	return g
}

func (g *gathered) Read(p []byte) (int, error) { return g.in.Read(p) }

func (g *gathered) Write(p []byte) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.out = append(g.out, p...)
	select {
	case g.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (g *gathered) Close() error {
	g.stop()
	return g.Conn.Close()
}
