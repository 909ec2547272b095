package integration_test

import (
	"slices"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

// delayPluginExchange declares an exchange and its queue as a service without warren does.
func delayPluginExchange(r *rig.Rig, name string) {
	r.Must(r.Channel().ExchangeDeclare(name, route.PluginType, true, false, false, false, amqp.Table{"x-delayed-type": "direct"}))
	r.Declare(topology.Queue("q").Bind(topology.ExistingExchange(name), "k"))
}

func TestDelayPluginDeliversOnceAndRefusesWhatItCannotKeep(t *testing.T) {
	t.Parallel()
	r := rig.New(t, warrentest.NeedsDelayPlugin())
	delayPluginExchange(r, "theirs")
	ours := topology.Exchange("ours", topology.Topic).Delayed(delay.Plugin())
	typed := topology.Exchange("typed", route.PluginType).Arg("x-delayed-type", "direct")
	r.Declare(topology.Queue("q").Bind(ours, "k").Bind(typed, "k"))
	deliveries := delayWatch(r, "q")
	for _, x := range []topology.ExchangeSpec{
		ours, typed, topology.ExistingExchange("ours"), topology.ExistingExchange("theirs"), topology.ExistingExchange("theirs").Delayed(delay.Plugin()),
	} {
		to, start := publisher.New[string](r.Conn, x), time.Now()
		wantDelayRefused(t, to.Publish(t.Context(), "k", "60d", publisher.After(60*route.Day)), "49.7 days")
		r.Must(to.Publish(t.Context(), "k", "30d", publisher.After(30*route.Day)))
		r.Must(to.Publish(t.Context(), "k", "now"))
		r.Must(to.Publish(t.Context(), "k", "soon", publisher.After(delayTick)))
		first, second := await.Receive(t, deliveries).Body, await.Receive(t, deliveries).Body
		if string(first) != "now" || string(second) != "soon" || time.Since(start) < delayTick-time.Millisecond {
			t.Errorf("through %s came %q, then %q after %s", x.Name(), first, second, time.Since(start))
		}
	}
}

func TestDelayPluginTopicExchangeDeliversOrIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t, warrentest.NeedsDelayPlugin())
	x := topology.Exchange("typed", route.PluginType).Arg("x-delayed-type", "topic")
	if err := topology.Declare(t.Context(), r.Conn, topology.Queue("q").Bind(x, "*")); err != nil {
		wantDelayError(t, err, `"typed"`, "4.2", "delay.Plugin()")
		return
	}
	r.Must(publisher.New[string](r.Conn, x).Publish(t.Context(), "k", "x", publisher.After(delayTick)))
	r.AwaitReady("q", 1)
}

// A broker that has the plugin is asked for a type that none has, which fails in the same way.
func TestDelayPluginThatIsMissingLeavesTheConnectionUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	lost := make(chan warren.ConnectionEvent, 100)
	conn := r.Dial(warren.Config{Hooks: warren.Hooks{Connection: func(e warren.ConnectionEvent) {
		if e.State != "connected" {
			lost <- e
		}
	}}})
	wantDelayError(t, topology.Declare(t.Context(), conn, topology.Exchange("odd", "x-no-such-type")), `"odd"`, "exchange type")

	overview, err := r.Management().Overview()
	r.Must(err)
	shop := topology.Exchange("shop", topology.Topic)
	if !slices.ContainsFunc(overview.ExchangeTypes, func(e rabbithole.ExchangeType) bool { return e.Name == route.PluginType }) {
		wantDelayError(t, topology.Declare(t.Context(), conn, shop.Delayed(delay.Plugin())), "does not have the delayed-message plugin", "delay.Ladder()")
	}
	r.Must(topology.Declare(t.Context(), conn, topology.Queue("q").Bind(shop, "k")))
	wantDelayRefused(t, publisher.New[string](conn, shop).Publish(t.Context(), "k", "x", publisher.After(time.Hour)), "no delay is set up")
	r.Must(publisher.New[string](conn, shop).Publish(t.Context(), "k", "x"))
	if len(lost) > 0 {
		t.Errorf("the connection saw %+v", <-lost)
	}
}

// The two tests below follow docs/leaving-the-plugin.md.

func TestLeavingTheDelayPluginWithAnExchangeOfWarrens(t *testing.T) {
	t.Parallel()
	r := rig.New(t, warrentest.NeedsDelayPlugin())
	for _, m := range []delay.Mechanism{delay.Plugin(), delayByLadder(time.Second)} {
		shop := topology.Exchange("shop", topology.Topic).Delayed(m)
		r.Declare(topology.Queue("q").Bind(shop, "k"))
		r.Must(publisher.New[string](r.Conn, shop).Publish(t.Context(), "k", "x", publisher.After(time.Second)))
	}
	r.AwaitReady("q", 2)
	_, err := r.Management().GetExchange(r.Vhost, "warren.v1.plugin.x.shop")
	r.Must(err)
	r.Must(r.Channel().ExchangeDelete("warren.v1.plugin.x.shop", false, false))
	r.Must(publisher.New[string](r.Conn, topology.ExistingExchange("shop")).Publish(t.Context(), "k", "x", publisher.After(time.Second)))
	r.AwaitReady("q", 3)
}

func TestLeavingTheDelayPluginWithAnExchangeOfItsType(t *testing.T) {
	t.Parallel()
	r := rig.New(t, warrentest.NeedsDelayPlugin())
	delayPluginExchange(r, "jobs")
	old := r.Channel()
	r.Must(old.Publish("jobs", "k", false, false, amqp.Publishing{Headers: amqp.Table{"x-delay": int64(1000)}}))

	jobs := topology.Exchange("jobs.v2", topology.Direct).Delayed(delayByLadder(time.Second))
	r.Declare(topology.Queue("q").Existing().Bind(jobs, "k"))
	publish := func() {
		r.Must(publisher.New[string](r.Conn, jobs).Publish(t.Context(), "k", "x", publisher.After(time.Second)))
	}
	publish()
	r.AwaitReady("q", 2)

	publish()
	r.Must(old.ExchangeDelete("jobs", false, false))
	r.AwaitReady("q", 3)

	r.Declare(jobs.Delayed(delay.Fixed(time.Second)))
	r.Must(old.Publish("warren.v1.fixed.1s.x.jobs.v2", "k", false, false, amqp.Publishing{}))
	r.AwaitReady("q", 4)
}
