package warrentest

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"sync"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func channel(t *testing.T, b *Broker) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(b.URL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	if err != nil {
		t.Fatal(err)
	}
	return ch
}

func declareQuorum(t *testing.T, ch *amqp.Channel, name string) {
	t.Helper()
	if _, err := ch.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
		t.Fatal(err)
	}
}

func wantDeleted(t *testing.T, vhost string) {
	t.Helper()
	s, err := sharedServer(source{})
	if err != nil {
		t.Fatal(err)
	}
	var answer rabbithole.ErrorResponse
	if _, err := s.api.GetVhost(vhost); !errors.As(err, &answer) || answer.StatusCode != http.StatusNotFound {
		t.Errorf("looking up vhost %s after its test gave %v, want 404", vhost, err)
	}
}

func TestEachCallGetsAnEmptyVhost(t *testing.T) {
	t.Parallel()
	declareQuorum(t, channel(t, New(t)), "orders")

	_, err := channel(t, New(t)).QueueDeclarePassive("orders", true, false, false, false, nil)
	if refusal, ok := errors.AsType[*amqp.Error](err); !ok || refusal.Code != amqp.NotFound {
		t.Fatalf("looking for the first vhost's queue in the second gave %v, want 404", err)
	}
}

func TestManagementURLReachesTheVhost(t *testing.T) {
	t.Parallel()
	b := New(t)
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, b.ManagementURL+"/api/vhosts/"+b.Vhost, nil)
	if err != nil {
		t.Fatal(err)
	}
	req.Close = true
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		t.Fatalf("got %s", res.Status)
	}
}

func TestAnyTestNameMakesAVhost(t *testing.T) {
	t.Parallel()
	t.Run("100% ünï/../?#,"+fmt.Sprintf("%0300d", 0), func(t *testing.T) {
		declareQuorum(t, channel(t, New(t)), "orders")
	})
}

func TestVhostsOfParallelTestsAreDeleted(t *testing.T) {
	t.Parallel()
	tests, queues := 8, 3
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		tests, queues = 100, 90
	}
	vhosts := make([]string, tests)
	var wg sync.WaitGroup
	for i := range tests {
		wg.Go(func() {
			t.Run(strconv.Itoa(i), func(t *testing.T) {
				b := New(t)
				vhosts[i] = b.Vhost
				ch := channel(t, b)
				declareQuorum(t, ch, "orders")
				if i%10 == 0 {
					for q := range queues {
						declareQuorum(t, ch, strconv.Itoa(q))
					}
				}
			})
		})
	}
	wg.Wait()
	for _, vhost := range vhosts {
		wantDeleted(t, vhost)
	}
}

func TestNeedsDelayPluginSkipsExactlyWhenTheBrokerLacksIt(t *testing.T) {
	t.Parallel()
	err := channel(t, New(t)).ExchangeDeclare("later", "x-delayed-message", true, false, false, false,
		amqp.Table{"x-delayed-type": "direct"})
	ran := false
	t.Run("needs it", func(t *testing.T) {
		New(t, NeedsDelayPlugin())
		ran = true
	})
	if ran != (err == nil) {
		t.Fatalf("the test ran: %v, but declaring a delayed exchange gave: %v", ran, err)
	}
}
