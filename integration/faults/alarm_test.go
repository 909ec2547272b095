//go:build faults

package faults_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func fill(r *rig.Rig, q topology.QueueSpec, n int, opts ...publisher.Option) {
	r.T.Helper()
	batch := make([]publisher.Message[int], n)
	for i := range batch {
		batch[i].Body = i
	}
	r.Must(publisher.New[int](r.Conn, q, opts...).PublishBatch(r.T.Context(), batch))
}

// The alarm stays up until every call has returned, so a call that waited for the broker fails the test.
func alarmSparesConsumers(t *testing.T, node *rabbit.Node) {
	r := newRig(t, node)
	backlog, large := topology.Queue("backlog"), topology.Queue("large")
	r.Declare(backlog, large)
	fill(r, backlog, 100)
	states := make(chan string, 100)
	survivor := r.Dial(warren.Config{Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.Link == "publishing" {
			states <- e.State
		}
	}}})

	ctl(t, node, "set_vm_memory_high_watermark", "0.0001")
	clearAlarm := sync.OnceFunc(func() { ctl(t, node, "set_vm_memory_high_watermark", "0.6") })
	defer clearAlarm()
	patient := publisher.New[int](survivor, large).PublishAsync(t.Context(), "", 1)
	await.Until(t, "Health to show the alarm", func() bool { return errors.Is(survivor.Health(), warren.ErrBlocked) })

	const calls = 12 // more bytes than the window or any socket buffer holds
	results, began := make(chan error, calls), time.Now()
	for range calls {
		go func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			results <- publisher.New[[]byte](r.Conn, large).Publish(ctx, "", make([]byte, 4<<20))
		}()
	}
	for range calls {
		err := await.Receive(t, results)
		if !errors.Is(err, context.DeadlineExceeded) || errors.Is(err, warren.ErrUnknown) == errors.Is(err, warren.ErrRefused) {
			t.Errorf("a blocked publish ended with: %v", err)
		}
	}
	t.Logf("publishes with a deadline of 1s returned after %v", time.Since(began))
	await.Until(t, "a publish to name the alarm", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		return errors.Is(publisher.New[int](r.Conn, large).Publish(ctx, "", 1), warren.ErrBlocked)
	})

	// With a prefetch of 1, each delivery shows that the broker has read the ack before it.
	go func() {
		results <- consumer.Run(t.Context(), r.Conn, backlog, func(context.Context, consumer.Message[int]) error { return nil },
			consumer.Config{Prefetch: 1, Limit: 100})
	}()
	r.Must(await.Receive(t, results))

	stuck := publisher.New[int](r.Conn, large).PublishAsync(t.Context(), "", 1)
	began = time.Now()
	go func() { results <- r.Conn.Close() }()
	r.Must(await.Receive(t, results))
	t.Logf("Close returned after %v", time.Since(began))
	if err := stuck.Wait(); !errors.Is(err, warren.ErrClosed) || !errors.Is(err, warren.ErrBlocked) {
		t.Errorf("a publish that Close interrupted ended with: %v", err)
	}

	clearAlarm()
	r.Must(patient.Wait())
	for _, want := range []string{"connected", "blocked", "unblocked"} {
		if got := await.Receive(t, states); got != want {
			t.Errorf("the hook heard %q, want %q", got, want)
		}
	}
	await.Until(t, "Health to recover", func() bool { return survivor.Health() == nil })
}
