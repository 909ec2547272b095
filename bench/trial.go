package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren"
	"github.com/warren/warren/topology"
)

const (
	queueName  = "bench"
	trialLimit = 10 * time.Minute
)

type broker struct {
	url     *url.URL
	api     *rabbithole.Client
	version string
	plugin  bool
}

func findBroker() (*broker, error) {
	amqpURL, amqpErr := url.Parse(os.Getenv("WARREN_TEST_URL"))
	apiURL, apiErr := url.Parse(os.Getenv("WARREN_TEST_MANAGEMENT_URL"))
	if amqpErr != nil || apiErr != nil || amqpURL.Host == "" || apiURL.Host == "" {
		return nil, errors.New("no broker: run `make bench`, or set WARREN_TEST_URL and WARREN_TEST_MANAGEMENT_URL")
	}
	password, _ := apiURL.User.Password()
	api, err := rabbithole.NewClient(apiURL.Scheme+"://"+apiURL.Host, apiURL.User.Username(), password)
	if err != nil {
		return nil, err
	}
	overview, err := api.Overview()
	if err != nil {
		return nil, err
	}
	plugin := slices.ContainsFunc(overview.ExchangeTypes, func(t rabbithole.ExchangeType) bool { return t.Name == "x-delayed-message" })
	return &broker{url: amqpURL, api: api, version: overview.RabbitMQVersion, plugin: plugin}, nil
}

// trial is one contender's turn, on a vhost of its own. A failure ends it through must.
type trial struct {
	load
	ctx  context.Context
	seed uint64
	body []byte
	// url is the measured way to the broker, and directURL the plain one, for setting up.
	url, directURL string

	fail     context.CancelCauseFunc
	mu       sync.Mutex
	cleanups []func()
}

type aborted struct{}

func (b *broker) try(ctx context.Context, l load, round int, run func(*trial) float64) (value float64, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	t := &trial{load: l, seed: uint64(round), body: make([]byte, l.size)}
	t.ctx, t.fail = context.WithCancelCause(ctx)
	defer func() {
		err = context.Cause(t.ctx)
		t.fail(nil)
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	defer t.absorb()

	rand.Read(t.body)
	vhost := "bench-" + rand.Text()[:8]
	t.cleanup(func() {
		if res, err := b.api.DeleteVhost(vhost); err == nil {
			res.Body.Close()
		}
	})
	created := must(t, func() (*url.URL, error) {
		res, err := b.api.PutVhost(vhost, rabbithole.VhostSettings{})
		if err != nil {
			return nil, err
		}
		return b.url.JoinPath(vhost), res.Body.Close()
	})
	t.directURL, t.url = created.String(), l.network.interpose(t, *created)
	return run(t), nil
}

// check ends the trial, from any of its goroutines, if err is not nil.
func (t *trial) check(err error) {
	if err != nil {
		t.fail(err)
		panic(aborted{})
	}
}

func must[T any](t *trial, f func() (T, error)) T {
	value, err := f()
	t.check(err)
	return value
}

func (t *trial) absorb() {
	if value := recover(); value != nil && value != (aborted{}) {
		panic(value)
	}
}

func (t *trial) cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

// together runs the functions at once, and waits for them.
func (t *trial) together(fs ...func()) {
	var all sync.WaitGroup
	for _, f := range fs {
		all.Go(func() {
			defer t.absorb()
			f()
		})
	}
	all.Wait()
	t.check(context.Cause(t.ctx))
}

// spread has the given number of goroutines share the trial's messages, and returns their rate.
func (t *trial) spread(goroutines int, send func()) float64 {
	each, began := max(t.messages/goroutines, 1), time.Now()
	t.together(slices.Repeat([]func(){func() {
		for range each {
			send()
		}
	}}, goroutines)...)
	return perSecond(each*goroutines, began)
}

func receive[T any](t *trial, c <-chan T) T {
	select {
	case value, open := <-c:
		if !open {
			t.check(fmt.Errorf("a channel of %T closed early", value))
		}
		return value
	case <-t.ctx.Done():
		panic(aborted{})
	}
}

func (t *trial) dial(url string) *warren.Conn {
	cfg := warren.Config{Logger: slog.New(slog.DiscardHandler)}
	if url != t.directURL {
		cfg.TLS = t.network.clientTLS()
	}
	conn := must(t, func() (*warren.Conn, error) { return warren.Dial(t.ctx, url, cfg) })
	t.cleanup(func() { conn.Close() })
	return conn
}

func (t *trial) declare(parts ...topology.Part) {
	conn := t.dial(t.directURL)
	t.check(topology.Declare(t.ctx, conn, parts...))
	conn.Close()
}

// queue declares the queue that every contender uses.
func (t *trial) queue() topology.QueueSpec {
	q := topology.Queue(queueName).Quorum().Exact()
	if t.classic {
		q = q.Classic()
	}
	t.declare(q)
	return q
}
