package integration_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func ladderOfOneStep(name string) delay.Mechanism {
	return delay.Ladder(delay.Name(name), delay.Max(time.Second), delay.Step(time.Second))
}

// serviceAccount connects to the operator's vhost without the configure permission.
func serviceAccount(operator *rig.Rig, write, read string) (*rig.Rig, *proxy.Proxy) {
	link := proxy.New(operator.T, operator.Account(rabbithole.Permissions{Configure: "^$", Write: write, Read: read}).String())
	return rig.On(operator.T, &warrentest.Broker{URL: link.URL}), link
}

// The patterns are those of docs/production.md.
func TestServiceAccountNeedsNoConfigurePermission(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ladder, write string
		byName        bool
	}{
		"shared ladder":         {write: `^(shop|amq\.default|warren\.v1\.start)$`},
		"named ladder":          {ladder: "billing", write: `^(shop|amq\.default|billing\.warren\.v1\.start)$`},
		"named ladder, by name": {ladder: "billing", write: `^(shop|amq\.default|warren\.v1\..*\.(shop|orders))$`, byName: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			operator := rig.New(t)
			shop := topology.Exchange("shop", topology.Topic).Delayed(ladderOfOneStep(c.ladder))
			orders := topology.WorkQueue("orders").Delayed(ladderOfOneStep(c.ladder)).Bind(shop, "order.#")
			operator.Declare(orders)
			dead := rig.Listen[string](operator, orders.DeadLetters(), consumer.Config{})

			service, link := serviceAccount(operator, c.write, "^orders$")
			service.Must(topology.Verify(t.Context(), service.Conn, orders))
			if err := topology.Declare(t.Context(), service.Conn, orders); err == nil || !strings.Contains(err.Error(), "topology.Verify") {
				t.Errorf("Declare returned: %v", err)
			}
			if c.byName {
				var err error
				shop = topology.ExistingExchange("shop")
				orders, err = topology.FindQueue(t.Context(), service.Conn, "orders")
				service.Must(err)
			}
			service.Start(consumer.New(service.Conn, orders, func(context.Context, consumer.Message[string]) error {
				return errors.New("out of stock")
			}, consumer.Config{Retry: retry.Constant(time.Second).Attempts(2)}))

			for _, wait := range []time.Duration{0, time.Second} {
				service.Must(publisher.New[string](service.Conn, shop).Publish(t.Context(), "order.new", wait.String(), publisher.After(wait)))
				m := await.Receive(t, dead)
				for m.Body != wait.String() { // the cut may leave a second copy
					m = await.Receive(t, dead)
				}
				if m.Dead.Count != 2 || m.Dead.Error != "out of stock" {
					t.Errorf("the dead letter says %+v", m.Dead)
				}
				link.Cut()
				link.Restore()
			}
		})
	}
}

func TestWritePermissionOnALadderReachesAllThatIsAttachedToIt(t *testing.T) {
	t.Parallel()
	operator := rig.New(t)
	neighbour := topology.Exchange("neighbour", topology.Fanout).Delayed(ladderOfOneStep(""))
	apart := topology.Exchange("apart", topology.Fanout).Delayed(ladderOfOneStep("apart"))
	q := topology.Queue("q").Bind(neighbour).Bind(apart)
	operator.Declare(q)
	arrivals := rig.Listen[string](operator, q, consumer.Config{})
	service, _ := serviceAccount(operator, `^warren\.v1\.start$`, "^$")
	later := publisher.After(time.Second)

	for name, err := range map[string]error{
		"at once":           publisher.New[string](service.Conn, neighbour).Publish(t.Context(), "k", "at once"),
		"on another ladder": publisher.New[string](service.Conn, apart).Publish(t.Context(), "k", "apart", later),
	} {
		if broker, ok := errors.AsType[*warren.BrokerError](err); !ok || broker.Code != 403 || !errors.Is(err, warren.ErrRefused) {
			t.Errorf("a publish %s ended with: %v", name, err)
		}
	}
	// A message whose delay has passed by the time it is sent goes straight to its exchange, and is refused.
	await.Until(t, "a delayed publish", func() bool {
		return publisher.New[string](service.Conn, neighbour).Publish(t.Context(), "k", "delayed", later) == nil
	})
	if got := await.Receive(t, arrivals).Body; got != "delayed" {
		t.Errorf("got %q", got)
	}
}
