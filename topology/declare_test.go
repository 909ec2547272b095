package topology_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

var ladder = delay.Ladder(delay.Step(100*time.Millisecond), delay.Max(300*time.Millisecond))

func TestAConflictOrAMistakeChangesNothing(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t), t.Context()
	shop := topology.Exchange("shop", topology.Topic)
	audit := topology.Queue("audit").TTL(time.Hour).Bind(shop, "k")
	r.Declare(audit)
	r.Must(publisher.New[string](r.Conn, shop).Publish(ctx, "k", "kept"))
	fresh := topology.WorkQueue("fresh").Delayed(ladder)

	err := topology.Declare(ctx, r.Conn, fresh, topology.Exchange("shop", topology.Direct), topology.Queue("audit").TTL(time.Minute), topology.Queue("theirs").Existing())
	wantError(t, err, "type is topic on the broker but direct here", "x-message-ttl is 3600000 on the broker but 60000 here", "--migrate", `"theirs" is marked as existing`)
	for want, changed := range map[topology.ConflictError]topology.Part{
		{Queue: true, Name: "audit", Field: "x-message-ttl", Live: "3600000", Wanted: "none"}: topology.Queue("audit"),
		{Name: "shop", Field: "durable", Live: "true", Wanted: "false"}:                       shop.Transient().Delayed(ladder),
	} {
		got, ok := errors.AsType[*topology.ConflictError](topology.Declare(ctx, r.Conn, fresh, changed))
		if !ok || got.Queue != want.Queue || got.Name != want.Name || got.Field != want.Field || got.Live != want.Live || got.Wanted != want.Wanted {
			t.Errorf("got %#v, want %#v", got, want)
		}
	}
	wantError(t, topology.Declare(ctx, r.Conn, fresh, topology.Queue("")), "needs a name")

	queues, err := r.Management().ListQueuesIn(r.Vhost)
	if r.Must(err); len(queues) != 1 {
		t.Errorf("there are %d queues", len(queues))
	}
	r.AwaitReady("audit", 1)
}

func TestAnAlternateOfTheUsersOwnWins(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	rest, shop := topology.Exchange("rest", topology.Fanout), topology.Exchange("shop", topology.Topic)
	r.Declare(shop.Alternate(rest), topology.Queue("rest").Bind(rest))
	r.Declare(shop.Delayed(chain))
	r.Must(publisher.New[string](r.Conn, shop).Publish(t.Context(), "k", "x", publisher.After(100*time.Millisecond)))
	r.AwaitReady("rest", 1)
	wantError(t, topology.Declare(t.Context(), r.Conn, shop), "alternate-exchange is rest on the broker but none here")
}

func TestManyConnectionsDeclareAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	shop := topology.Exchange("shop", topology.Topic).Delayed(ladder)
	queue := topology.WorkQueue("timeouts").Delayed(ladder).Bind(shop, "k")
	conns := make([]*warren.Conn, 10)
	for i := range conns {
		conns[i] = r.Dial(warren.Config{})
	}
	var all errgroup.Group
	for _, conn := range conns {
		all.Go(func() error { return topology.Declare(t.Context(), conn, queue) })
	}
	r.Must(all.Wait()) // a quorum queue refuses messages until the declaration that creates it has returned
	for _, conn := range conns {
		r.Must(publisher.New[string](conn, shop).Publish(t.Context(), "k", "x", publisher.After(300*time.Millisecond)))
	}
	r.AwaitReady("timeouts", len(conns))
}

func TestVerifyNamesWhatIsMissingAndDeclaresNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	queue := topology.WorkQueue("jobs").Delayed(ladder).Bind(topology.Exchange("shop", topology.Topic), "k")
	for range 2 {
		wantError(t, topology.Verify(t.Context(), r.Conn, queue), `exchange "shop"`, `queue "jobs"`, `queue "jobs.dead"`, "the ladder warren.v1.*")
	}
	r.Declare(queue)
	r.Must(topology.Verify(t.Context(), r.Conn, queue))
	_, err := r.Channel().QueueDelete("warren.v1.wait.200ms", false, false, false)
	r.Must(err)
	wantError(t, topology.Verify(t.Context(), r.Conn, queue), "warren.v1.wait.200ms")
	r.Declare(queue)
	r.Must(topology.Verify(t.Context(), r.Conn, queue))
}

func TestFindQueueTellsAWorkQueueFromAPlainOne(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Declare(topology.WorkQueue("work").Delayed(chain), topology.Queue("plain"))
	for name, want := range map[string]bool{"work": true, "plain": false, "work.dead": false} {
		found, err := topology.FindQueue(t.Context(), r.Conn, name)
		if q := box.Open(found).Queue; err != nil || q.Name != name || q.Work != want || !q.Existing {
			t.Errorf("%s: got %+v, %v", name, q, err)
		}
	}
	for name, want := range map[string]string{"missing": "does not exist", "": "needs a name", strings.Repeat("n", 256): "256 bytes"} {
		_, err := topology.FindQueue(t.Context(), r.Conn, name)
		wantError(t, err, want)
	}
}

func TestServerNamedQueuesAreDistinctAndKeepTheirNames(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	news := topology.Exchange("news", topology.Fanout)
	a, b := topology.ServerNamedQueue().Bind(news), topology.ServerNamedQueue().Bind(news)
	r.Declare(a, b)
	name := topology.NameOn(r.Conn, a)
	r.Declare(a)
	r.Must(topology.Verify(t.Context(), r.Conn, a, b))
	if !strings.HasPrefix(name, "amq.gen-") || name != topology.NameOn(r.Conn, a) || name == topology.NameOn(r.Conn, b) {
		t.Errorf("a was %s and is %s; b is %s", name, topology.NameOn(r.Conn, a), topology.NameOn(r.Conn, b))
	}
	r.Must(publisher.New[string](r.Conn, news).Publish(t.Context(), "", "x"))
	for _, q := range []topology.QueueSpec{a, b} {
		if m := await.Receive(t, rig.Listen[string](r, q, consumer.Config{})); m.Queue != topology.NameOn(r.Conn, q) {
			t.Errorf("the message came from %s", m.Queue)
		}
	}
}

// connThatMustLast fails the test if it is ever lost.
func connThatMustLast(r *rig.Rig) *warren.Conn {
	return r.Dial(warren.Config{Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.State == "disconnected" {
			r.T.Errorf("the %s link was lost: %v", e.Link, e.Err)
		}
	}}})
}

func TestLongAndNonLatinNamesWork(t *testing.T) {
	t.Parallel()
	r, ctx := rig.New(t), t.Context()
	conn := connThatMustLast(r)
	for _, name := range []string{"заказы 注文/#.*", strings.Repeat("n", 255), strings.Repeat("注", 85)} {
		x, queue := topology.Exchange(name, topology.Topic), topology.Queue(name).Classic()
		for _, m := range []delay.Mechanism{{}, ladder, chain} {
			r.Must(topology.Declare(ctx, conn, queue.Delayed(m).Bind(x.Delayed(m), "заказ.*")))
			if m.String() == "none" {
				continue
			}
			for _, to := range []topology.Destination{x.Delayed(m), queue.Delayed(m)} {
				r.Must(publisher.New[string](conn, to).Publish(ctx, "заказ.注", "x", publisher.After(100*time.Millisecond)))
			}
		}
		r.AwaitReady(name, 4)
		for _, changed := range []topology.Part{queue.TTL(time.Hour), x.Transient()} {
			if err := topology.Declare(ctx, conn, changed); !errors.As(err, new(*topology.ConflictError)) {
				t.Errorf("got %v, want a conflict", err)
			}
		}
	}
}

// Older brokers count the vhost toward a quorum queue's 255 bytes.
func TestTheLongestQuorumQueueNameWorksOrIsRefused(t *testing.T) {
	t.Parallel()
	r, name := rig.New(t), strings.Repeat("q", 255)
	if err := topology.Declare(t.Context(), connThatMustLast(r), topology.Queue(name)); err != nil {
		wantError(t, err, "vhost", "shorten")
		return
	}
	r.Must(publisher.New[string](r.Conn, topology.Queue(name)).Publish(t.Context(), "", "x"))
	r.AwaitReady(name, 1)
}
