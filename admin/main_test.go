package admin_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// tiny is a ladder of two queues.
var tiny = delay.Ladder(delay.Step(time.Second), delay.Max(2*time.Second))

var shop = topology.Exchange("shop", topology.Topic)

type site struct {
	*rig.Rig
	*admin.Client
}

func newSite(t *testing.T, opts ...warrentest.Option) site {
	t.Helper()
	t.Parallel()
	r := rig.New(t, opts...)
	client, err := admin.New(r.Conn, admin.Config{ManagementURL: r.ManagementURL})
	r.Must(err)
	admin.Hasty(client)
	return site{r, client}
}

func (s site) apply(p topology.Part, opts admin.Options) *admin.Plan {
	s.T.Helper()
	plan, err := s.Apply(s.T.Context(), p, opts)
	s.Must(err)
	return plan
}

func (s site) plan(p topology.Part, opts admin.Options) *admin.Plan {
	s.T.Helper()
	plan, err := s.Plan(s.T.Context(), p, opts)
	s.Must(err)
	return plan
}

func (s site) unchanged(p topology.Part, opts admin.Options) {
	s.T.Helper()
	if plan := s.plan(p, opts); len(plan.Changes) > 0 || plan.Err() != nil {
		s.T.Fatalf("want no change, got %+v, %v", plan.Changes, plan.Err())
	}
}

// refused checks that applying fails with all the texts, and leaves nothing temporary.
func (s site) refused(p topology.Part, opts admin.Options, texts ...string) error {
	s.T.Helper()
	_, err := s.Apply(s.T.Context(), p, opts)
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			s.T.Fatalf("want an error with %q, got %v", text, err)
		}
	}
	s.tidy()
	return err
}

func (s site) tidy() {
	s.T.Helper()
	queues, err := s.Management().ListQueuesIn(s.Vhost)
	s.Must(err)
	exchanges, err := s.Management().ListExchangesIn(s.Vhost)
	s.Must(err)
	policies, err := s.Management().ListPoliciesIn(s.Vhost)
	s.Must(err)
	var names []string
	for _, p := range policies {
		names = append(names, p.Name)
	}
	for _, q := range queues {
		names = append(names, q.Name)
	}
	for _, e := range exchanges {
		names = append(names, e.Name)
	}
	if left := slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, ".migrate.") }); len(left) > 0 {
		s.T.Errorf("temporary pieces are left: %q", left)
	}
}

func (s site) setPolicy(p rabbithole.Policy) {
	s.T.Helper()
	reply, err := s.Management().PutPolicy(s.Vhost, p.Name, p)
	s.Must(err)
	s.Must(reply.Body.Close())
}

func (s site) send(exchange, key string, messages ...amqp.Publishing) {
	s.T.Helper()
	ch := s.Channel()
	defer ch.Close()
	var confirms []*amqp.DeferredConfirmation
	for _, m := range messages {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, true, false, m)
		s.Must(err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			s.T.Fatal("a publish was refused")
		}
	}
}

func numbered(from, to int) (messages []amqp.Publishing) {
	for n := from; n < to; n++ {
		messages = append(messages, amqp.Publishing{Body: []byte(strconv.Itoa(n)), DeliveryMode: amqp.Persistent})
	}
	return messages
}

// take empties a queue that holds exactly n messages.
func (s site) take(queue string, n int) (all []amqp.Delivery) {
	s.T.Helper()
	s.AwaitReady(queue, n)
	ch := s.Channel()
	defer ch.Close()
	s.Must(ch.Qos(1000, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	s.Must(err)
	for range n {
		d := await.Receive(s.T, deliveries)
		s.Must(d.Ack(false))
		all = append(all, d)
	}
	return all
}

func (s site) takeInOrder(queue string, n int) {
	s.T.Helper()
	for i, d := range s.take(queue, n) {
		if string(d.Body) != strconv.Itoa(i) {
			s.T.Fatalf("message %d is %s", i, d.Body)
		}
	}
}
