//go:build faults

package faults_test

import (
	"crypto/rand"
	"log/slog"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/warrentest"
)

func newVhost(t testing.TB, n *rabbit.Node) string {
	name, r := rand.Text(), &rig.Rig{T: t, Broker: &warrentest.Broker{URL: n.URL, ManagementURL: n.ManagementURL}}
	r.Answered(r.Management().PutVhost(name, rabbithole.VhostSettings{}))
	return name
}

// newRig connects to a fresh vhost on n.
func newRig(t testing.TB, n *rabbit.Node) *rig.Rig {
	vhost := newVhost(t, n)
	return rig.On(t, &warrentest.Broker{URL: n.URL + vhost, ManagementURL: n.ManagementURL, Vhost: vhost})
}

var quiet = warren.Config{Logger: slog.New(slog.DiscardHandler)}

// TestBroker has the cases that can share one node, since a boot costs more than most of them.
func TestBroker(t *testing.T) {
	cfg, pki := brokerConfig(t), newPKI(t)
	tlsAddr := pki.configure(t, &cfg)
	cfg.Conf = append(cfg.Conf, "deprecated_features.permit.transient_nonexcl_queues = false")
	node := rabbit.NewNode(t, cfg)

	t.Run("TLS", func(t *testing.T) { testTLS(t, node, pki, tlsAddr) })
	for _, c := range []struct {
		name string
		test func(*testing.T, *rabbit.Node)
	}{
		{"checker catches a publisher without confirms", checkerCatchesPublisherWithoutConfirms},
		{"checker catches a consumer that acks first", checkerCatchesConsumerThatAcksFirst},
		{"alarm fails publishes on time and spares consumers", alarmSparesConsumers},
		{"consumer outlasts the deletion of its queue", consumerOutlastsDeletion},
		{"idle and waiting consumers are healthy", idleConsumersAreHealthy},
		{"refused transient queue spares the connection", refusedTransientQueueSparesConnection},
		{"consumer timeout cancels the handler", consumerTimeoutCancelsHandler},
		{"persistent messages survive a restart", messagesSurviveRestart},
		{"twenty consumers come back from every restart", consumersComeBack},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(t, node) })
	}
}
