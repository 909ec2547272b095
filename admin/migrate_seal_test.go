package admin_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/topology"
)

func TestADirectPublishJustBeforeTheDeletionIsKeptOrRefused(t *testing.T) {
	t.Parallel()
	const empty, seal, retire = 3, 4, 5
	old := orders.MaxLength(100).Overflow(topology.DropHead)
	for name, c := range map[string]struct {
		last  int // the step after which the migration stops
		rerun topology.QueueSpec
	}{
		"stopped when sealed":  {seal, orders},
		"stopped when deleted": {retire, orders.Classic().MaxLength(100).Overflow(topology.DropHead)},
		"called off":           {seal, old},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.apply(old, admin.Options{})
			s.send("shop", "order.new", numbered(0, 3)...)
			accepts := func(ch *amqp.Channel, n int) bool {
				confirm, err := ch.PublishWithDeferredConfirm("", "orders", true, false, numbered(n, n+1)[0])
				s.Must(err)
				return confirm.Wait()
			}
			steps, err := admin.MigrationSteps(t.Context(), s.Client, orders)
			s.Must(err)
			ch := s.Channel()
			for i, step := range steps[:c.last+1] {
				s.Must(step(t.Context()))
				if i == empty && !accepts(ch, 3) {
					t.Fatal("a publish was refused before the seal")
				}
				if i == seal && (accepts(ch, -1) || accepts(s.Channel(), -1)) {
					t.Fatal("a publish was confirmed after the last drain")
				}
			}
			s.apply(c.rerun, migrate)
			if !accepts(ch, 4) {
				t.Fatal("the publisher is still refused")
			}
			s.takeInOrder("orders", 5)
			s.tidy()
		})
	}
}
