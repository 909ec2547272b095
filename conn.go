package warren

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/send"
)

// Config adjusts a connection. The zero value suits most services.
type Config struct {
	// Name shows in the broker's list of connections. The default is the program's name.
	Name string
	// TLS is used for amqps:// URLs. The default trusts the system's roots. A URL can also name
	// files, with the parameters cacertfile, certfile and keyfile.
	TLS *tls.Config
	// ExternalAuth logs in with the TLS client certificate, as auth_mechanism=external in a URL does.
	ExternalAuth bool
	// Credentials replaces the URL's login. It is called at every dial, also concurrently, so a
	// rotated secret is picked up at the next reconnect.
	Credentials func(ctx context.Context) (user, password string, err error)
	// Heartbeat is in whole seconds, 10 by default. A broker that is silent for one and a half
	// heartbeats counts as lost. A URL's heartbeat parameter overrides it.
	Heartbeat time.Duration
	// MaxInFlight bounds the messages that await a confirm; beyond it, publishing waits. A message
	// counts once more for each 16 KiB of body. The default is 2048, which is at most 32 MiB.
	MaxInFlight int
	// Logger hears of reconnects, alarms and dead letters. The default is [slog.Default].
	Logger *slog.Logger
	// Hooks observe publishing, handling and the connection.
	Hooks Hooks
}

// Conn is a connection to one vhost. It is safe for concurrent use, and one is enough for a
// process. After a loss it reconnects until it is closed, declares again what was declared through
// it, resends unconfirmed messages and resumes its consumers.
type Conn core.Conn

// Dial connects to the broker at url, or to the first that answers of several comma-separated ones.
// It waits for a broker that is not up yet while ctx lasts, but fails at once on a wrong password,
// vhost or certificate. Once Dial has returned, ctx has no hold on the connection.
func Dial(ctx context.Context, url string, cfg Config) (*Conn, error) {
	endpoints, err := link.ParseURLs(url)
	if err != nil {
		return nil, err
	}
	if cfg.MaxInFlight < 0 || cfg.Heartbeat < 0 {
		return nil, fmt.Errorf("MaxInFlight is %d and Heartbeat %s: neither may be negative", cfg.MaxInFlight, cfg.Heartbeat)
	}
	dialer := &link.Dialer{
		Endpoints: endpoints, Name: cmp.Or(cfg.Name, filepath.Base(os.Args[0])), TLS: cfg.TLS,
		External: cfg.ExternalAuth, Credentials: cfg.Credentials, Heartbeat: cfg.Heartbeat,
	}
	c, err := core.Open(ctx, dialer, cmp.Or(cfg.MaxInFlight, send.DefaultWindow), cmp.Or(cfg.Logger, slog.Default()), cfg.Hooks.inner())
	return (*Conn)(c), err
}

// Close waits up to two seconds for confirms that are on their way, and disconnects. It returns
// in time whatever the broker does, and always with nil. Stop consumers first: those that still run
// return [ErrClosed], and the broker delivers their messages again.
func (c *Conn) Close() error {
	(*core.Conn)(c).Close()
	return nil
}

// Health returns nil if the broker is connected, publishing is neither blocked nor stalled, and every
// running consumer and outbox relay is at work. Otherwise it says what is wrong. It does no I/O, so a
// readiness probe can call it freely.
func (c *Conn) Health() error { return (*core.Conn)(c).Health() }

// Vhost returns the name of the virtual host.
func (c *Conn) Vhost() string { return (*core.Conn)(c).Vhost() }
