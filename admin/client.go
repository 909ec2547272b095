// Package admin operates a vhost: it plans and applies topologies, replaces queues without losing
// their messages, exports what is there, counts what waits, and finds what is wrong.
//
// [Client.Apply] works over AMQP alone. Everything else needs the management API, whose counts are
// a few seconds old.
package admin

import (
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/declare"
)

// ErrNoManagement means that the job needs the management API, and [Config] names none.
var ErrNoManagement = errors.New("this needs the management API: give its URL, as in http://localhost:15672")

// Config says how to reach the management API.
type Config struct {
	// ManagementURL is the API's root, as in https://user:password@host:15671. Without a login, that
	// of the connection is used. Empty means AMQP alone.
	ManagementURL string
	// Transport carries the requests. The default is [http.DefaultTransport].
	Transport http.RoundTripper
}

// Client operates the vhost of one connection. It is safe for concurrent use, and needs no closing.
type Client struct {
	conn      *core.Conn
	root      string // without its login; empty if there is no management API
	login     *url.Userinfo
	transport http.RoundTripper
	renewal   time.Duration // of the statistics
	patience  time.Duration // with statistics that do not show a drained queue as empty
}

// New returns a client for conn's vhost. It does no I/O.
func New(conn *warren.Conn, cfg Config) (*Client, error) {
	c := &Client{conn: (*core.Conn)(conn), transport: cfg.Transport, renewal: statsInterval, patience: statsPatience}
	if c.transport == nil {
		c.transport = http.DefaultTransport
	}
	text := strings.TrimSpace(cfg.ManagementURL)
	if text == "" {
		return c, nil
	}
	u, err := url.Parse(text)
	// Without a login, an @ further on means that part of a password was taken for the host.
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.User == nil && strings.Contains(text, "@") {
		return nil, errors.New("the management URL is malformed: write http://user:password@host:15672 (https:// for TLS), " +
			"with characters such as / ? # % in the password percent-encoded")
	}
	c.login = u.User
	c.root = u.Scheme + "://" + u.Host + strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/api")
	return c, nil
}

// declarer returns one whose declarations are not repeated after a reconnect.
func (c *Client) declarer() *declare.Declarer { return declare.New(c.conn.Link(), c.conn.Log()) }
