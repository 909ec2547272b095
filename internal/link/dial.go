package link

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/wire"
)

// Dialer opens sessions.
type Dialer struct {
	Endpoints   []Endpoint
	Name        string
	TLS         *tls.Config
	External    bool
	Credentials func(context.Context) (user, password string, err error)
	Heartbeat   time.Duration
}

const (
	defaultHeartbeat = 10 * time.Second
	dialTimeout      = 10 * time.Second
)

// setupError is a failure that dialling again will not mend.
type setupError struct{ error }

func (e setupError) Unwrap() error { return e.error }

func (d *Dialer) dial(ctx context.Context, e Endpoint, role string) (_ *Session, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("connect to %s: %w", e, d.explain(e, err))
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(time.Duration(e.uri.ConnectionTimeout)*time.Millisecond, dialTimeout))
	defer cancel()

	config := amqp.Config{
		Vhost: e.uri.Vhost, ChannelMax: e.uri.ChannelMax, FrameSize: wire.DefaultFrame, Locale: "en_US",
		Heartbeat:  max(cmp.Or(e.heartbeat, d.Heartbeat, defaultHeartbeat), time.Second),
		Properties: amqp.Table{"product": "warren", "platform": "Go", "connection_name": d.Name + " (" + role + ")"},
	}
	auth, err := d.login(ctx, e)
	if err != nil {
		return nil, err
	}
	config.SASL = []amqp.Authentication{frankLogin{auth, config.Properties}}

	sock, err := d.connect(ctx, e)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = sock.Close() })
	conn, err := amqp.Open(sock, config)
	if interrupted := !stop(); interrupted || err != nil {
		_ = sock.Close()
		<-sock.flushed
		if interrupted {
			return nil, fmt.Errorf("no AMQP greeting: %w", ctx.Err())
		}
		return nil, sock.cause(err)
	}
	sock.expectEvery(conn.Config.Heartbeat * 3 / 2)
	s := newSession(conn, sock, e)
	s.another = func(ctx context.Context) (*Session, error) { return d.dial(ctx, e, "probe") }
	return s, nil
}

func (d *Dialer) external(e Endpoint) bool {
	return d.External || slices.ContainsFunc(e.uri.AuthMechanism, func(m string) bool { return strings.EqualFold(m, "external") })
}

func (d *Dialer) login(ctx context.Context, e Endpoint) (amqp.Authentication, error) {
	if d.external(e) {
		return &amqp.ExternalAuth{}, nil
	}
	if d.Credentials == nil {
		return &amqp.PlainAuth{Username: e.uri.Username, Password: e.uri.Password}, nil
	}
	user, password, err := d.Credentials(ctx)
	if err != nil {
		return nil, fmt.Errorf("fetch credentials: %w", err)
	}
	return &amqp.PlainAuth{Username: user, Password: password}, nil
}

// frankLogin asks the broker to say so when it refuses the login; otherwise it only hangs up, which
// looks like a network fault. The client overwrites the capabilities just before it calls Response.
type frankLogin struct {
	amqp.Authentication
	properties amqp.Table
}

func (l frankLogin) Response() string {
	if capabilities, ok := l.properties["capabilities"].(amqp.Table); ok {
		capabilities["authentication_failure_close"] = true
	}
	return l.Authentication.Response()
}

// connect does TLS itself, so that writes are gathered above it rather than sent a record each.
func (d *Dialer) connect(ctx context.Context, e Endpoint) (*socket, error) {
	var cfg *tls.Config
	if e.uri.Scheme == "amqps" {
		var err error
		if cfg, err = e.tlsConfig(d.TLS); err != nil {
			return nil, setupError{err}
		}
	} else if d.TLS != nil {
		return nil, setupError{errors.New("TLS is configured, but the URL begins with amqp://: use amqps://")}
	}
	raw, err := new(net.Dialer).DialContext(ctx, "tcp", e.address())
	if err != nil {
		return nil, err
	}
	if cfg == nil {
		return newSocket(raw, raw), nil
	}
	secure := tls.Client(raw, cfg)
	if err := secure.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, err
	}
	return newSocket(secure, raw), nil
}

// explain adds the way out, and marks what is no use to retry.
func (d *Dialer) explain(e Endpoint, err error) error {
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case d.external(e) && (fault.Code(err) == amqp.AccessRefused || errors.Is(err, amqp.ErrSASL)):
		return setupError{fmt.Errorf("login refused; check that a client certificate is given, that it names a user, "+
			"and that the broker's auth_mechanisms include EXTERNAL: %w", err)}
	case fault.Code(err) == amqp.AccessRefused:
		return setupError{fmt.Errorf("login refused; check the user name and password: %w", err)}
	case fault.Code(err) == amqp.NotAllowed:
		return setupError{fmt.Errorf("cannot open vhost %q; check that it exists and that the user has permissions on it: %w", e.Vhost(), err)}
	case errors.Is(err, amqp.ErrSASL):
		return setupError{errors.New("the broker does not offer this way to log in: check its auth_mechanisms")}
	case errors.As(err, new(x509.HostnameError)):
		return setupError{fmt.Errorf("%w; use a name that it is valid for, as the URL's host or its server_name_indication", err)}
	case badCertificate:
		return setupError{fmt.Errorf("%w; give the broker's CA in Config.TLS or as cacertfile in the URL", err)}
	case notTLS:
		return setupError{errors.New("that port does not speak TLS: use amqp://, or the TLS port")}
	case isAlert(err):
		return setupError{fmt.Errorf("the broker refused the TLS handshake; check the client certificate: %w", err)}
	case errors.Is(err, amqp.ErrCredentials), errors.Is(err, amqp.ErrVhost):
		return errHungUp // the client's guess at a cause is often wrong
	}
	return err
}

func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
