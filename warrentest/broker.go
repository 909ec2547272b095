// Package warrentest gives a test a real RabbitMQ broker and a vhost of its own, and a clock that
// the test can move: see [Broker.Advance].
//
// The broker is the first of these that is available:
//
//  1. the one named by WARREN_TEST_URL and WARREN_TEST_MANAGEMENT_URL, whose management account
//     must be an administrator;
//  2. a container, when a Docker engine answers (see [Image]);
//  3. a local rabbitmq-server on free loopback ports, on Linux and macOS: the one in the conda
//     prefix WARREN_TEST_RABBITMQ_HOME, or else the one installed on the machine.
//
// WARREN_TEST_SOURCE, set to container or local, picks between the last two.
//
// A broker that warrentest starts serves all the tests of the process, and is removed with its data
// when the process ends, even by a panic or a kill. No TestMain is needed, and no goroutine is left
// for a leak checker to find.
package warrentest

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/rabbit"
)

// Broker is one test's share of a real broker: an empty vhost.
type Broker struct {
	// URL is the AMQP URL of the vhost, with credentials.
	URL string
	// ManagementURL is the root of the management API, with credentials.
	ManagementURL string
	// Vhost is the name of the vhost.
	Vhost string
	// Version is the broker's version, such as 4.2.5.
	Version string

	t      testing.TB
	server *server
	clock  clock
}

// New returns a fresh vhost, which is deleted when the test ends. It is safe to call from parallel
// tests. When no broker can be had it fails the test and says how to get one; it skips only for
// [NeedsDelayPlugin].
func New(t testing.TB, opts ...Option) *Broker {
	t.Helper()
	var o options
	for _, opt := range opts {
		opt(&o)
	}
	s, err := sharedServer(o.source)
	if err != nil {
		t.Fatalf("warrentest: %v", err)
	}
	if o.needsDelayPlugin && !s.hasDelayPlugin {
		t.Skipf("warrentest: this RabbitMQ %s lacks the plugin rabbitmq_delayed_message_exchange: set WARREN_TEST_IMAGE "+
			"to an image that enables it, or WARREN_TEST_PLUGINS to a folder that holds it "+
			"(a build for another release series of the broker is ignored)", s.version)
	}

	vhost := vhostName(t.Name())
	t.Cleanup(func() {
		if err := s.deleteVhost(vhost); err != nil {
			t.Errorf("warrentest: delete vhost %s: %v", vhost, err)
		}
	})
	if err := s.createVhost(vhost); err != nil {
		t.Fatalf("warrentest: create vhost %s (the management account must be an administrator): %v", vhost, err)
	}
	return &Broker{URL: s.vhostURL(vhost), ManagementURL: s.managementURL.String(), Vhost: vhost, Version: s.version, t: t, server: s}
}

// servers maps each source to a func() (*server, error) that starts its broker once.
var servers sync.Map

func sharedServer(src source) (*server, error) {
	start, _ := servers.LoadOrStore(src, sync.OnceValues(func() (*server, error) {
		ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute) // may include pulling an image
		defer cancel()
		endpoint, _, err := rabbit.Provide(ctx, rabbit.Config{Image: src.image, Plugins: src.plugins})
		if err != nil {
			return nil, err
		}
		return connect(endpoint)
	}))
	return start.(func() (*server, error))()
}
