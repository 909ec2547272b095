package integration_test

import (
	"context"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

// usurpedStore has another consumer complete the claimed key while a booking is being looked up.
type usurpedStore struct {
	*idempotency.Memory
	claimed chan []idempotency.Key
}

func (s usurpedStore) Claim(ctx context.Context, owner string, keys []idempotency.Key, lease time.Duration) ([]idempotency.Status, error) {
	answers, err := s.Memory.Claim(ctx, owner, keys, lease)
	if err == nil && answers[0] == idempotency.Claimed {
		s.claimed <- keys
	}
	return answers, err
}

func (usurpedStore) Renew(context.Context, string, []idempotency.Key, time.Duration) ([]bool, error) {
	return nil, context.DeadlineExceeded
}

func (s usurpedStore) Load(ctx context.Context, key idempotency.Key) ([]byte, error) {
	select {
	case keys := <-s.claimed:
		for ctx.Err() == nil {
			if answers, _ := s.Memory.Claim(ctx, "other", keys, time.Hour); answers[0] == idempotency.Claimed {
				_ = s.Complete(ctx, "other", keys, time.Hour)
				break
			}
			time.Sleep(10 * time.Millisecond)
		}
	default:
	}
	return s.Memory.Load(ctx, key)
}

func TestABookingWhoseLeaseRanOutWhileItWaitedForTheStoreIsCheckedAgain(t *testing.T) {
	t.Parallel()
	r, q := rig.New(t), topology.WorkQueue("booked").Delayed(delay.Fixed(50*time.Millisecond))
	r.Declare(q)
	store := usurpedStore{idempotency.NewMemory(0), make(chan []idempotency.Key, 100)}
	r.Must(schedule.New[int](r.Conn, q, store.Memory).Book(t.Context(), "name", "", 1))
	c := consumer.New(r.Conn, q, func(context.Context, consumer.Message[int]) error { return nil },
		consumer.Config{Store: store, Lease: time.Second})
	r.Start(c)
	await.Until(t, "an outcome", func() bool { return c.Stats().Acked+c.Stats().Duplicates > 0 })
	if c.Stats().Acked > 0 {
		t.Errorf("it ran although another consumer had completed its key: %+v", c.Stats())
	}
}
