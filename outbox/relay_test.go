package outbox_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// faulty returns a connection over a link that can fail, and the count of its publishes.
func (f *fixture) faulty() (*warren.Conn, *proxy.Proxy, *atomic.Int64) {
	link, sends := proxy.New(f.T, f.URL), new(atomic.Int64)
	conn, err := warren.Dial(f.T.Context(), link.URL, warren.Config{
		Logger: slog.New(slog.DiscardHandler),
		Hooks:  warren.Hooks{Publish: func(context.Context, warren.Publishing) func(error) { sends.Add(1); return nil }},
	})
	f.Must(err)
	f.T.Cleanup(func() { link.Cut(); _ = conn.Close() })
	return conn, link, sends
}

func TestOneRelayKeepsTheOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.open(outbox.Config{}, shop, orders).add(shop, "order.created", 600)
		f.relay(f.Conn)
		inOrder(t, rig.Listen[int](f.Rig, orders, consumer.Config{AllowDuplicates: true}), 600)
	})
}

func TestSeveralRelaysSendEachRowOnce(t *testing.T) {
	onBoth(t, func(_ *testing.T, f *fixture) {
		f.open(outbox.Config{}, shop, orders)
		stops := []func(){f.relay(f.Conn), f.relay(f.Dial(warren.Config{})), f.relay(f.Conn)}
		f.add(shop, "order.created", 1200)
		f.awaitCounts(outbox.Counts{Sent: 1200})
		for _, stop := range stops {
			stop()
		}
		f.AwaitReady("orders", 1200)
	})
}

func TestBadRowsFailWithTheReasonHoldUpNoOtherAndCanBeSentAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		ctx, missing := t.Context(), topology.Exchange("missing", topology.Fanout)
		f.open(outbox.Config{Retry: retry.Waits(time.Millisecond, time.Millisecond)}, shop, orders)
		f.add(shop, "order.damaged", 1)
		f.exec("UPDATE warren_outbox SET message = 'oops'")
		f.add(shop, "order.newer", 1)
		f.exec(`UPDATE warren_outbox SET route = '{"novel":1}' WHERE message <> 'oops'`)
		f.add(shop, "order.forged", 1, publisher.Properties(warren.Properties{UserID: "someone else"}))
		f.add(shop, "unbound", 1)
		f.add(shop, "order.later", 1, publisher.After(time.Hour))
		f.add(missing, "", 600)
		f.add(shop, "unbound", 1, publisher.MayDrop())
		f.add(shop, "order.created", 10)
		conn, _, sends := f.faulty()
		f.relay(conn)
		f.awaitCounts(outbox.Counts{Sent: 11, Failed: 605})
		failed := f.list(outbox.Failed)
		for i, want := range []struct {
			attempts int
			reason   string
		}{{1, "damaged"}, {1, "newer release"}, {1, "user_id"}, {3, "no queue is bound"}, {3, "no delay is set up"}, {3, "NOT_FOUND"}} {
			if row := failed[i]; row.Attempts != want.attempts || !strings.Contains(row.Error, want.reason) {
				t.Errorf("got %+v, want %+v", row, want)
			}
		}
		if n := sends.Load(); n > 900 {
			t.Errorf("%d publishes: the rows for the missing exchange each cost a channel", n)
		}

		found := topology.Queue("found").Classic().Bind(missing, "").Bind(shop, "unbound")
		f.Declare(missing, found)
		if n, err := f.box.Delete(ctx, failed[0].ID, failed[1].ID, failed[2].ID, failed[4].ID); n != 4 || err != nil {
			t.Fatalf("Delete = %d, %v", n, err)
		}
		if n, err := f.box.Resend(ctx, failed[3].ID); n != 1 || err != nil {
			t.Fatalf("Resend = %d, %v", n, err)
		}
		if n, err := f.box.ResendFailed(ctx); n != 600 || err != nil {
			t.Fatalf("ResendFailed = %d, %v", n, err)
		}
		f.awaitCounts(outbox.Counts{Sent: 612})
		f.AwaitReady("found", 601)
	})
}

func TestRowWaitsByDefaultForItsDestinationToBeDeclared(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sqlite", sqliteFile(t)).open(outbox.Config{})
	f.add(shop, "order.created", 1)
	f.relay(f.Conn)
	await.Until(t, "an attempt", func() bool { return f.list("")[0].Attempts > 0 })
	if row := f.list("")[0]; row.State != outbox.Pending || !strings.Contains(row.Error, "declare") {
		t.Errorf("the row is %+v", row)
	}
	f.Declare(shop, orders)
	f.awaitCounts(outbox.Counts{Sent: 1})
}

func TestRowIsSentOnlyOnItsConfirmAndAnOutageUsesNoAttempt(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.open(outbox.Config{Retry: retry.Policy{}.Attempts(1)}, shop, orders).add(shop, "order.first", 1)
		conn, link, _ := f.faulty()
		stop := f.relay(conn)
		f.awaitCounts(outbox.Counts{Sent: 1})
		link.StallReplies()
		f.add(shop, "order.unconfirmed", 5)
		f.AwaitReady("orders", 6)
		f.add(shop, "order.meanwhile", 5) // on SQLite, this needs the lock that the relay must not hold
		leasedUntil := func() (at int64) {
			f.Must(f.db.QueryRow("SELECT leased_until FROM warren_outbox WHERE id = 2").Scan(&at))
			return at
		}
		first := leasedUntil()
		await.Until(t, "the lease to be renewed", func() bool { return leasedUntil() > first })
		link.Cut()
		stop()
		for _, row := range f.list("")[1:] {
			if row.State != outbox.Pending || row.Attempts != 0 {
				t.Fatalf("without a confirm, the row is %+v", row)
			}
		}
		f.relay(conn)
		link.Restore()
		f.awaitCounts(outbox.Counts{Sent: 11})
	})
}

func TestRelayOutlastsItsDatabaseAndReportsItAsUnhealthy(t *testing.T) {
	t.Parallel()
	link := proxy.New(t, testenv.Postgres(t))
	f := newFixture(t, "pgx", link.URL).open(outbox.Config{}, shop, orders)
	f.relay(f.Conn)
	link.Cut()
	await.Until(t, "Health to name the outbox", func() bool {
		err := f.Conn.Health()
		return err != nil && strings.Contains(err.Error(), "outbox")
	})
	f.db.SetMaxIdleConns(0) // or the test's own next statement could get a connection that was cut
	link.Restore()
	await.Until(t, "health", func() bool { return f.Conn.Health() == nil })
	f.add(shop, "order.created", 3)
	f.AwaitReady("orders", 3)
}

func TestOnlySentRowsAreCleanedUp(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.open(outbox.Config{KeepSent: time.Millisecond, Retry: retry.Policy{}.Attempts(1)}, shop, orders)
		f.Must(publisher.New[int](f.Conn, orders).Publish(t.Context(), "", 0))
		f.save("orders", 1)
		f.add(shop, "unbound", 1)
		f.add(shop, "order.created", 3)
		f.relay(f.Conn)
		f.awaitCounts(outbox.Counts{Failed: 1, Spooled: 1})
		f.AwaitReady("orders", 3)
	})
}

func TestRelayEndsWithItsConnection(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "sqlite", ":memory:").open(outbox.Config{})
	done := make(chan error, 1)
	go func() { done <- f.box.Relay(t.Context(), f.Conn) }()
	f.Must(f.Conn.Close())
	if err := await.Receive(t, done); !errors.Is(err, warren.ErrClosed) {
		t.Errorf("Relay = %v", err)
	}
}
