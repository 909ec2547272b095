package outbox_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestOnlyCommittedMessagesGoOutAndAsAPublishWould(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.open(outbox.Config{}, shop, orders).relay(f.Conn)
		body := []byte("\x00\xff binary")
		opts := []publisher.Option{publisher.IdempotencyKey("7\x00"), publisher.Properties(warren.Properties{
			Headers: map[string]any{"big": int64(1<<53 + 1), "small": int8(3), "raw": []byte{0}, "nested": map[string]any{"a": []any{1.5}}},
			Type:    "created", CorrelationID: "c", Priority: 2, Expiration: time.Hour, Timestamp: time.Unix(1_800_000_000, 0),
		})}
		p := outbox.NewPublisher[[]byte](f.box, shop, opts...)
		tx, err := f.db.BeginTx(ctx, nil)
		f.Must(err)
		f.Must(p.Add(ctx, tx, "order.rolled.back", nil))
		f.Must(tx.Rollback())
		f.Must(p.Add(ctx, f.db, "order.created", body))

		arrivals := rig.Listen[[]byte](f.Rig, orders, consumer.Config{AllowDuplicates: true})
		stored := await.Receive(t, arrivals)
		f.Must(publisher.New[[]byte](f.Conn, shop, opts...).Publish(ctx, "order.created", body))
		direct := await.Receive(t, arrivals)
		direct.MessageID = stored.MessageID
		if got, want := []any{stored.Body, stored.Exchange, stored.Key, stored.IdempotencyKey, stored.Properties},
			[]any{direct.Body, direct.Exchange, direct.Key, direct.IdempotencyKey, direct.Properties}; !reflect.DeepEqual(got, want) {
			t.Errorf("through the outbox: %#v\ndirectly: %#v", got, want)
		}
		f.awaitCounts(outbox.Counts{Sent: 1})
		if row := f.list(outbox.Sent)[0]; row.MessageID != stored.ID || row.Exchange != "shop" || row.Key != "order.created" ||
			row.Attempts != 1 || row.Size != len(body) {
			t.Errorf("the row of message %s is %+v", stored.ID, row)
		}
	})
}

func TestAddWorksInAPgxTransactionAndTheRelayOnLibPQ(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), testenv.Postgres(t)
	f := newFixture(t, "postgres", url).open(outbox.Config{}, shop, orders)
	conn, err := pgx.Connect(ctx, url)
	f.Must(err)
	defer conn.Close(ctx)
	for body, end := range []func(pgx.Tx, context.Context) error{pgx.Tx.Rollback, pgx.Tx.Commit} {
		tx, err := conn.Begin(ctx)
		f.Must(err)
		f.Must(outbox.NewPublisher[int](f.box, orders).Add(ctx, outbox.Pgx(tx), "", body))
		f.Must(end(tx, ctx))
	}
	f.relay(f.Conn)
	f.awaitCounts(outbox.Counts{Sent: 1})
	if got := await.Receive(t, rig.Listen[int](f.Rig, orders, consumer.Config{})); got.Body != 1 {
		t.Errorf("got %d", got.Body)
	}
}

func TestAddRefusesWhatCanNeverBeSentAndLeavesTheTransactionUsable(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx := t.Context()
		f.open(outbox.Config{})
		p := outbox.NewPublisher[string](f.box, shop.Delayed(rig.SmallLadder))
		tx, err := f.db.BeginTx(ctx, nil)
		f.Must(err)
		for want, err := range map[string]error{
			"routing key":      p.Add(ctx, tx, strings.Repeat("k", 256), ""),
			"headers":          p.Add(ctx, tx, "k", "", publisher.Header("h", strings.Repeat("v", 200<<10))),
			"ladder's maximum": p.Add(ctx, tx, "k", "", publisher.After(time.Hour)),
			"expiration":       p.Add(ctx, tx, "k", "", publisher.After(4*time.Second), publisher.Expiration(time.Second)),
		} {
			if !errors.Is(err, warren.ErrRefused) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want a refusal with %q", err, want)
			}
		}
		if err := p.Add(ctx, nil, "k", ""); err == nil {
			t.Error("Add took a nil transaction")
		}
		f.Must(p.Add(ctx, tx, "k", ""))
		f.Must(tx.Commit())
		f.awaitCounts(outbox.Counts{Pending: 1})
	})
}

func TestHeadersFromThePublishHookAreStored(t *testing.T) {
	t.Parallel()
	var outcomes []error
	hooks := warren.Hooks{Publish: func(_ context.Context, m warren.Publishing) func(error) {
		if m.Stored {
			m.Headers["traceparent"] = "of " + m.Key
		}
		return func(err error) { outcomes = append(outcomes, err) }
	}}
	f := newFixture(t, "sqlite", ":memory:").open(outbox.Config{Hooks: hooks}, shop, orders)
	f.add(shop, "order.created", 1)
	f.relay(f.Conn)
	got := await.Receive(t, rig.Listen[int](f.Rig, orders, consumer.Config{}))
	if got.Headers["traceparent"] != "of order.created" || len(outcomes) != 1 || outcomes[0] != nil {
		t.Errorf("headers %v, outcomes %v", got.Headers, outcomes)
	}
}

func TestDueTimeCountsFromAdd(t *testing.T) {
	t.Parallel()
	const wait = 2 * time.Second
	for name, via := range map[string]delay.Mechanism{"ladder": rig.SmallLadder, "fixed": delay.Fixed(wait)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			later := topology.Exchange("later", topology.Fanout).Delayed(via)
			due := topology.Queue("due").Classic().Bind(later, "")
			f := newFixture(t, "sqlite", sqliteFile(t)).open(outbox.Config{}, later, due)
			asked := time.Now()
			f.add(later, "k", 1, publisher.After(wait))
			row := f.list(outbox.Pending)[0]
			await.Until(t, "half of the delay to pass", func() bool { return time.Since(asked) > wait/2 })
			f.relay(f.Conn)
			f.awaitCounts(outbox.Counts{Sent: 1})

			deliveries, err := f.Channel().Consume("due", "", true, false, false, false, nil) // a consumer would hide an early one
			f.Must(err)
			got := await.Receive(t, deliveries)
			if row.Due.Before(asked.Add(wait)) || time.Now().Before(row.Due) ||
				got.Headers["warren-due"] != row.Due.Add(time.Millisecond-1).UnixMilli() {
				t.Errorf("asked at %v, due at %v, arrived at %v with %v", asked, row.Due, time.Now(), got.Headers)
			}
		})
	}
}

func TestPrintedSchemaServesInPlaceOfMigrate(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		if _, err := outbox.New(t.Context(), f.db, outbox.Config{}); err == nil || !strings.Contains(err.Error(), "call outbox.Migrate") {
			t.Fatalf("New without the table: %v", err)
		}
		script, err := outbox.Schema(f.dialect, 0)
		f.Must(err)
		f.exec(script)
		f.box, err = outbox.New(t.Context(), f.db, outbox.Config{})
		f.Must(err)
		f.add(shop, "k", 3)
		page, err := f.box.List(t.Context(), outbox.Filter{After: f.list("")[0].ID, Limit: 1})
		if err != nil || len(page) != 1 || page[0] != f.list("")[1] || !f.counts().Oldest.Equal(f.list("")[0].Added) {
			t.Errorf("the second page is %+v, %v, and the counts %+v", page, err, f.counts())
		}
	})
}

func TestSQLiteWithoutABusyTimeoutIsRefusedUnlessItHasOneConnection(t *testing.T) {
	t.Parallel()
	plain, _, _ := strings.Cut(sqliteFile(t), "?")
	f := newFixture(t, "sqlite", plain)
	f.Must(outbox.Migrate(t.Context(), f.db))
	if _, err := outbox.New(t.Context(), f.db, outbox.Config{}); err == nil || !strings.Contains(err.Error(), "_pragma=busy_timeout(") {
		t.Fatalf("got %v, want an error that shows how to open the file", err)
	}
	f.db.SetMaxOpenConns(1)
	f.open(outbox.Config{}, shop, orders).relay(f.Conn)
	for range 20 {
		f.add(shop, "order.created", 1)
	}
	f.awaitCounts(outbox.Counts{Sent: 20})
}
