//go:build faults

package faults_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/url"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rabbit"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func testTLS(t *testing.T, node *rabbit.Node, ca pki, addr string) {
	operator := newRig(t, node)
	vhost, api := operator.Vhost, operator.Management()
	operator.Answered(api.PutUserWithoutPassword("billing", rabbithole.UserSettings{}))
	operator.Answered(api.UpdatePermissionsIn(vhost, "billing", rabbithole.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
	billing, stranger := ca.issue(t, "billing"), newPKI(t).issue(t, "billing")
	password, bare := "amqps://guest:guest@"+addr+"/"+vhost, "amqps://"+addr+"/"+vhost
	files := url.Values{"cacertfile": {ca.certFile}, "certfile": {billing.certFile}, "keyfile": {billing.keyFile}, "auth_mechanism": {"external"}}

	for name, c := range map[string]struct {
		url, user string
		cfg       warren.Config
	}{
		"a private CA":                    {password, "guest", warren.Config{TLS: ca.trust()}},
		"a private CA in the URL":         {password + "?cacertfile=" + url.QueryEscape(ca.certFile), "guest", warren.Config{}},
		"a client certificate":            {bare, "billing", warren.Config{TLS: ca.trust(billing.Certificate), ExternalAuth: true}},
		"a client certificate in the URL": {bare + "?" + files.Encode(), "billing", warren.Config{}},
	} {
		t.Run("works with "+name, func(t *testing.T) {
			link := proxy.New(t, c.url)
			r := &rig.Rig{T: t, Broker: &warrentest.Broker{URL: link.URL}}
			r.Conn = r.Dial(c.cfg)
			q := topology.Queue(name).Classic()
			r.Declare(q)
			arrivals := rig.Listen[[]byte](r, q, consumer.Config{})
			// The broker refuses a user id that is not the login's.
			p := publisher.New[[]byte](r.Conn, q, publisher.Properties(warren.Properties{UserID: c.user}))
			for _, size := range []int{1 << 20, 10} {
				r.Must(p.Publish(t.Context(), "", make([]byte, size)))
				if got := len(await.Receive(t, arrivals).Body); got != size {
					t.Errorf("got %d bytes, want %d", got, size)
				}
				link.Cut()
				link.Restore()
			}
		})
	}

	wrongName, foreign := ca.trust(), ca.trust()
	wrongName.ServerName = "another-broker"
	foreign.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &stranger.Certificate, nil }
	for name, c := range map[string]struct {
		url, want string
		cfg       warren.Config
	}{
		"an unknown CA":            {password, "give the broker's CA", warren.Config{}},
		"another host's name":      {password, "another-broker", warren.Config{TLS: wrongName}},
		"another CA's certificate": {bare, "client certificate", warren.Config{TLS: foreign, ExternalAuth: true}},
		"no client certificate":    {bare, "client certificate", warren.Config{TLS: ca.trust(), ExternalAuth: true}},
		"an unknown user":          {bare, "client certificate", warren.Config{TLS: ca.trust(ca.issue(t, "nobody").Certificate), ExternalAuth: true}},
		"amqp:// on the TLS port":  {"amqp://" + addr, "use amqps://", warren.Config{}},
	} {
		t.Run("fails at once with "+name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
			defer cancel()
			c.cfg.Logger = quiet.Logger
			if _, err := warren.Dial(ctx, c.url, c.cfg); ctx.Err() != nil || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("Dial returned %v, want an error with %q", err, c.want)
			}
		})
	}
}
