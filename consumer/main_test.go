package consumer_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const pause = 50 * time.Millisecond

var (
	errFailed = errors.New("it failed")
	// work retries through one queue, which is far cheaper to declare than a ladder.
	work    = topology.WorkQueue("work").Delayed(delay.Fixed(pause))
	classic = topology.Queue("classic").Classic()
	quorum  = topology.Queue("quorum")
)

type number = consumer.Message[int]

func setUp(t *testing.T, parts ...topology.Part) *rig.Rig {
	t.Helper()
	t.Parallel()
	r := rig.New(t)
	r.Declare(parts...)
	return r
}

// eachQueue runs a test on each of the queues, in a vhost of its own.
func eachQueue(t *testing.T, test func(*testing.T, *rig.Rig, topology.QueueSpec), queues ...topology.QueueSpec) {
	t.Helper()
	t.Parallel()
	for _, q := range queues {
		t.Run(q.Name(), func(t *testing.T) { test(t, setUp(t, q), q) })
	}
}

func upTo(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// fill publishes the numbers below n.
func fill(r *rig.Rig, q topology.QueueSpec, n int, opts ...publisher.Option) {
	r.T.Helper()
	batch := make([]publisher.Message[int], n)
	for i := range batch {
		batch[i].Body = i
	}
	r.Must(publisher.New[int](r.Conn, q, opts...).PublishBatch(r.T.Context(), batch))
}

func send[T any](r *rig.Rig, q topology.QueueSpec, body T, opts ...publisher.Option) {
	r.T.Helper()
	r.Must(publisher.New[T](r.Conn, q).Publish(r.T.Context(), "", body, opts...))
}

// sendPlain publishes as another client would.
func sendPlain(r *rig.Rig, exchange, key string, p amqp.Publishing) {
	r.T.Helper()
	ch := r.Channel()
	defer ch.Close()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, p)
	r.Must(err)
	if !confirm.Wait() {
		r.T.Fatal("the broker refused a message")
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %.600s, want %.600s", what, fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want))
	}
}

func mentions(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one that says %q", err, text)
	}
}

// record keeps what handlers have seen.
type record[T any] struct {
	mu   sync.Mutex
	seen []T
}

func (r *record[T]) add(v T) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seen = append(r.seen, v)
	return len(r.seen)
}

func (r *record[T]) all() []T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.seen)
}

func (r *record[T]) await(t testing.TB, n int) []T {
	t.Helper()
	await.Until(t, fmt.Sprint(n, " handled messages"), func() bool { return len(r.all()) >= n })
	return r.all()
}

// noting returns a handler that records each body and succeeds.
func noting(seen *record[int]) consumer.Handler[int] {
	return func(_ context.Context, m number) error { seen.add(m.Body); return nil }
}

func succeed(context.Context, number) error { return nil }

func sorted(numbers []int) []int { return slices.Sorted(slices.Values(numbers)) }

func awaitStats(t testing.TB, c *consumer.Consumer, what string, done func(consumer.Stats) bool) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("stats: %+v", c.Stats())
		}
	}()
	await.Until(t, what, func() bool { return done(c.Stats()) })
}

func awaitAcked(t testing.TB, c *consumer.Consumer, n int) {
	t.Helper()
	awaitStats(t, c, fmt.Sprint(n, " acks"), func(s consumer.Stats) bool { return s.Acked >= int64(n) })
}

// bounded is the context for a Run that should end by itself.
func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	t.Cleanup(cancel)
	return ctx
}

// deadLetter waits for the one message in q's dead-letter queue, and takes it.
func deadLetter(r *rig.Rig, q topology.QueueSpec) consumer.Message[[]byte] {
	r.T.Helper()
	return takeOnly(r, q.DeadLetters())
}

func takeOnly(r *rig.Rig, q topology.QueueSpec) (got consumer.Message[[]byte]) {
	r.T.Helper()
	r.AwaitReady(q.Name(), 1)
	found, err := consumer.Get(bounded(r.T), r.Conn, q, func(_ context.Context, m consumer.Message[[]byte]) error {
		got = m
		return nil
	}, consumer.Config{})
	r.Must(err)
	equal(r.T, "found a message in "+q.Name(), found, true)
	return got
}

// wait blocks a handler until c is closed or gives a value, or the test has ended.
func wait(t testing.TB, c <-chan struct{}) {
	select {
	case <-c:
	case <-t.Context().Done():
	}
}
