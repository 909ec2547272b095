package booking_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/booking"
)

const day = 24 * time.Hour

var key = booking.Key("/", "order-17")

func book(t *testing.T, recs idempotency.Records, due time.Time) int64 {
	t.Helper()
	version, err := booking.Reserve(t.Context(), recs, key, booking.New, due)
	if err == nil {
		err = booking.Commit(t.Context(), recs, key, booking.New, version)
	}
	if err != nil {
		t.Fatal(err)
	}
	return version
}

func begin(t *testing.T, recs idempotency.Records, version int64, want bool, wantErr error) {
	t.Helper()
	if run, err := booking.Begin(t.Context(), recs, key, version); run != want || !errors.Is(err, wantErr) {
		t.Fatalf("Begin = %v, %v; want %v, %v", run, err, want, wantErr)
	}
}

func TestEitherTheCancelOrTheHandlerWins(t *testing.T) {
	t.Parallel()
	for range 200 {
		store := idempotency.NewMemory(0)
		version := book(t, store, time.Now())
		var ran, cancelled bool
		var both sync.WaitGroup
		both.Go(func() { ran, _ = booking.Begin(t.Context(), store, key, version) })
		both.Go(func() { cancelled, _ = booking.Cancel(t.Context(), store, key) })
		both.Wait()
		if ran == cancelled {
			t.Fatalf("ran = %v and cancelled = %v", ran, cancelled)
		}
	}
}

func TestRecordOutlivesTheDueTimeAndEachRetry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := idempotency.NewMemory(0)
		far := book(t, store, time.Now().Add(3650*day))
		book(t, store, time.Now())
		time.Sleep(3670 * day)
		begin(t, store, far, false, nil)

		retried := book(t, store, time.Now())
		for range 5 {
			time.Sleep(29 * day)
			begin(t, store, retried, true, nil)
		}
		time.Sleep(31 * day)
		begin(t, store, retried, false, booking.ErrNoRecord)
		if next := book(t, store, time.Now()); next <= retried {
			t.Errorf("version %d follows %d", next, retried)
		}
	})
}

func TestVersionFromAnotherStoreIsAnError(t *testing.T) {
	t.Parallel()
	store := idempotency.NewMemory(0)
	begin(t, store, 1, false, booking.ErrNoRecord)
	unknown := book(t, store, time.Now()) + 1
	begin(t, store, unknown, false, booking.ErrNoRecord)
	if err := booking.Commit(t.Context(), store, key, booking.New, unknown); !errors.Is(err, booking.ErrNoRecord) {
		t.Errorf("Commit = %v", err)
	}
}

// lostReply applies a swap, lets another process write, and answers as a repetition would be answered.
type lostReply struct {
	*idempotency.Memory
	meanwhile func()
}

func (l lostReply) Swap(ctx context.Context, key idempotency.Key, prev, next []byte, keep time.Duration) (bool, error) {
	_, err := l.Memory.Swap(ctx, key, prev, next, keep)
	l.meanwhile()
	return false, err
}

func TestRepeatedSwapUndoesOnlyOneAttempt(t *testing.T) {
	t.Parallel()
	store := idempotency.NewMemory(0)
	version := book(t, store, time.Now())
	begin(t, store, version, true, nil)
	secondQueue := sync.OnceFunc(func() { begin(t, store, version, true, nil) })
	if err := booking.Undo(t.Context(), lostReply{store, secondQueue}, key, version); err != nil {
		t.Fatal(err)
	}
	if inTime, err := booking.Cancel(t.Context(), store, key); inTime || err != nil {
		t.Errorf("Cancel = %v, %v while a handler runs", inTime, err)
	}
}

func TestForeignRecordIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for value, want := range map[string]string{
		`{"format":2,"highest":"new"}`: "upgrade warren",
		`{}`:                           "instead of a booking",
		`hello`:                        "instead of a booking",
	} {
		store := idempotency.NewMemory(0)
		if _, err := store.Swap(t.Context(), key, nil, []byte(value), time.Hour); err != nil {
			t.Fatal(err)
		}
		if _, err := booking.Reserve(t.Context(), store, key, booking.New, time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Reserve over %s: %v", value, err)
		}
		if kept, _ := store.Load(t.Context(), key); string(kept) != value {
			t.Errorf("%s became %s", value, kept)
		}
	}
}
