// Package proxy puts toxiproxy between a client and a broker, to cut, stall or blackhole the link.
package proxy

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/cenkalti/backoff/v4"
	"github.com/rs/zerolog"

	"github.com/warren/warren/internal/testenv/proc"
)

// Proxy is a link that can fail. It is safe for concurrent use.
type Proxy struct {
	// URL is the broker's URL, with the proxy's address in it.
	URL string

	t        testing.TB
	proxy    *toxiproxy.Proxy
	up, down *valve
}

// New starts a proxy on loopback for the server at rawURL, and stops it when t ends.
func New(t testing.TB, rawURL string) *Proxy {
	t.Helper()
	u, err := url.Parse(rawURL)
	if err != nil {
		t.Fatal(err)
	}
	port, err := proc.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	p := &Proxy{t: t, proxy: toxiproxy.NewProxy(server, t.Name(), proc.Addr(port), u.Host)}
	p.up, p.down = p.addValve("upstream"), p.addValve("downstream")
	u.Host = proc.Addr(port)
	p.URL = u.String()
	p.Restore()
	t.Cleanup(p.Cut)
	return p
}

func (p *Proxy) addValve(direction string) *valve {
	toxic, err := p.proxy.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": "valve", "stream": %q}`, direction)))
	if err != nil {
		p.t.Fatal(err)
	}
	return toxic.Toxic.(*valve)
}

// Cut closes every connection, drops what was held, and refuses new connections.
func (p *Proxy) Cut() {
	p.proxy.Stop()
	p.set(severed)
}

// Stall holds all bytes, in both directions, until Restore.
func (p *Proxy) Stall() { p.set(holding) }

// StallReplies holds only what the server sends.
func (p *Proxy) StallReplies() { p.down.set(holding) }

// Blackhole drops all bytes, and tells neither side when the other hangs up. A connection that it
// has touched stays silent after Restore, as behind a firewall that has forgotten it.
func (p *Proxy) Blackhole() { p.set(dropping) }

// Restore ends any fault.
func (p *Proxy) Restore() {
	p.set(flowing)
	// A child that another test is just starting holds the closed listener's port until its exec.
	err := backoff.Retry(func() error {
		if err := p.proxy.Start(); !errors.Is(err, toxiproxy.ErrProxyAlreadyStarted) {
			return err
		}
		return nil
	}, backoff.WithMaxRetries(backoff.NewConstantBackOff(10*time.Millisecond), 1000))
	if err != nil {
		p.t.Errorf("start the proxy: %v", err)
	}
}

func (p *Proxy) set(m mode) {
	p.up.set(m)
	p.down.set(m)
}
