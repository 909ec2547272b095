// Package core is the inside of a connection. The root package's Conn is this Conn under another
// name, so a sibling package converts the pointer to get in.
package core

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/declare"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

// Hooks observe a connection. Any may be nil.
type Hooks struct {
	Publish func(context.Context, *wire.Envelope) func(error)
	Handle  func(ctx context.Context, queue string, m *wire.Message, attempt int) (context.Context, func(outcome string, err error))
	Link    func(role string, event link.Event, broker string, err error)
}

// Conn is a pair of links to one vhost. Publishing has its own, because the broker stops reading a
// publishing connection during an alarm, and consumers must be able to ack meanwhile.
type Conn struct {
	publishing, consuming *link.Link
	sender                *send.Sender
	declarer              *declare.Declarer
	log                   *slog.Logger
	hooks                 Hooks

	closing sync.Once
	life    context.Context //nolint:containedctx // ends at Close
	end     context.CancelCauseFunc
	checks  sync.Map // of *func() error
	shared  sync.Map
}

// replayPatience bounds how long a reconnect holds traffic back for its declarations.
const replayPatience = 5 * time.Second

// Open connects both links.
func Open(ctx context.Context, dialer *link.Dialer, window int, log *slog.Logger, hooks Hooks) (*Conn, error) {
	c := &Conn{log: log, hooks: hooks}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.publishing, c.consuming = c.newLink(dialer, "publishing", false), c.newLink(dialer, "consuming", true)
	c.declarer = declare.New(c.consuming, log)

	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return c.publishing.Open(ctx) })
	both.Go(func() error { return c.consuming.Open(ctx) })
	if err := both.Wait(); err != nil {
		c.publishing.Close()
		c.consuming.Close()
		return nil, err
	}
	c.sender = send.New(c.publishing, c.consuming, window, log)
	return c, nil
}

func (c *Conn) newLink(dialer *link.Dialer, role string, owner bool) *link.Link {
	level := slog.LevelDebug // of a connect: only one that ends trouble is news
	return &link.Link{
		Dialer: dialer, Role: role,
		Prepare: func(ctx context.Context, s *link.Session) {
			wait, cancel := context.WithTimeout(ctx, replayPatience)
			defer cancel()
			_ = s.Call(wait, func() error { c.declarer.Replay(ctx, s, owner); return nil }) // past that, it goes on beside the traffic
		},
		Notify: func(event link.Event, at link.Endpoint, err error) {
			if err != nil {
				c.log.Warn("broker "+string(event), "link", role, "broker", at.String(), "error", err)
				level = slog.LevelInfo
			} else {
				c.log.Log(context.Background(), level, "broker "+string(event), "link", role, "broker", at.String())
			}
			if c.hooks.Link != nil {
				c.hooks.Link(role, event, at.String(), err)
			}
		},
	}
}

// Close ends both links. It can be called again.
func (c *Conn) Close() {
	c.closing.Do(func() {
		c.end(fault.ErrClosed)
		c.sender.Close()
		var links sync.WaitGroup
		links.Go(c.publishing.Close)
		links.Go(c.consuming.Close)
		links.Wait()
	})
}

// Send is the way to the broker for every message; see [send.Sender.Send].
func (c *Conn) Send(ctx context.Context, e *wire.Envelope, then func(error)) *send.Result {
	if e.Target.Queue {
		e.Target.Name = c.declarer.QueueName(e.Target.Name)
	}
	if c.hooks.Publish != nil {
		if e.ID == "" && !e.Anonymous {
			e.ID = wire.NewID()
		}
		if observe, next := c.hooks.Publish(ctx, e), then; observe != nil {
			then = func(err error) {
				if observe(err); next != nil {
					next(err)
				}
			}
		}
	}
	return c.sender.Send(ctx, e, then)
}

// Attached is [send.Sender.Attached].
func (c *Conn) Attached(ctx context.Context, t wire.Target, d time.Duration) (longest time.Duration, err error) {
	return c.sender.Attached(ctx, t, d)
}

// CanPublish reports whether the publishing link is connected and not blocked.
func (c *Conn) CanPublish() bool {
	session := c.publishing.State().Session
	return session != nil && session.Blocked() == ""
}

// Declare makes a plan real, and has it declared again after a reconnect.
func (c *Conn) Declare(ctx context.Context, plan *spec.Plan) error {
	defer c.sender.Forget()
	return c.declarer.Declare(ctx, plan)
}

// Link returns the link for consuming and for questions to the broker. Never publish on it.
func (c *Conn) Link() *link.Link { return c.consuming }

// Declarer returns what declares on this connection.
func (c *Conn) Declarer() *declare.Declarer { return c.declarer }

// Log returns the connection's logger.
func (c *Conn) Log() *slog.Logger { return c.log }

// Hooks returns the connection's hooks.
func (c *Conn) Hooks() Hooks { return c.hooks }

// Vhost returns the name of the virtual host.
func (c *Conn) Vhost() string { return c.consuming.Dialer.Endpoints[0].Vhost() }

// Life returns a context that ends, with ErrClosed as its cause, when Close is called.
func (c *Conn) Life() context.Context { return c.life }

// Watch adds check to Health until stop is called.
func (c *Conn) Watch(check func() error) (stop func()) {
	c.checks.Store(&check, nil)
	return func() { c.checks.Delete(&check) }
}

// Health joins everything that keeps the connection from publishing or consuming.
func (c *Conn) Health() error {
	var errs []error
	for _, l := range []*link.Link{c.publishing, c.consuming} {
		switch state := l.State(); {
		case state.Session == nil:
			errs = append(errs, fmt.Errorf("%s link: %w", l.Role, state.Err))
		case state.Session.Blocked() != "":
			errs = append(errs, fmt.Errorf("%w (%s)", fault.ErrBlocked, state.Session.Blocked()))
		case l == c.publishing:
			errs = append(errs, c.sender.Health())
		}
	}
	for check := range c.checks.Range {
		errs = append(errs, (*check.(*func() error))())
	}
	return errors.Join(errs...)
}

// Shared returns the value that c keeps under key, and makes it if there is none.
func Shared[K comparable, V any](c *Conn, key K, create func() V) V {
	value, ok := c.shared.Load(key)
	if !ok {
		value, _ = c.shared.LoadOrStore(key, create())
	}
	return value.(V)
}
