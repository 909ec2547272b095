package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/wire"
)

// Session is one AMQP connection, from its login to its loss.
type Session struct {
	Endpoint Endpoint
	// Release is the broker's version as it states it, and Version the same as a number.
	Release string
	Version wire.Version
	// Frame is the largest frame that the broker takes.
	Frame int

	conn    *amqp.Connection
	sock    *socket
	closes  chan *amqp.Error
	alarms  chan amqp.Blocking
	blocked atomic.Pointer[string]
	another func(context.Context) (*Session, error) // dials the same node

	counter counter

	mu    sync.Mutex
	ended bool
	calls sync.WaitGroup
}

func newSession(conn *amqp.Connection, sock *socket, e Endpoint) *Session {
	s := &Session{Endpoint: e, Frame: conn.Config.FrameSize, conn: conn, sock: sock}
	s.counter.line.session = s
	s.closes = conn.NotifyClose(make(chan *amqp.Error, 1))
	s.alarms = conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	s.Release, _ = conn.Properties["version"].(string)
	var major, minor int
	_, _ = fmt.Sscanf(s.Release, "%d.%d", &major, &minor) // an unknown version gets what works on all
	s.Version = wire.Version(100*major + minor)
	return s
}

// Lost reports whether the connection is gone.
func (s *Session) Lost() bool { return s.conn.IsClosed() }

// Blocked returns the broker's reason for not reading this connection, or nothing.
func (s *Session) Blocked() string {
	if reason := s.blocked.Load(); reason != nil {
		return *reason
	}
	return ""
}

// Drop cuts the connection, which ends every call on it. Its link then dials again.
func (s *Session) Drop() { _ = s.sock.Close() }

// Go runs f in a goroutine that Close joins. The client's calls take no context, so whoever must
// obey one waits for f's result instead. f must return once the connection is lost.
func (s *Session) Go(f func()) {
	s.mu.Lock()
	ended := s.ended
	if !ended {
		s.calls.Go(f)
	}
	s.mu.Unlock()
	if ended {
		f()
	}
}

// Call runs f, and stops waiting for it when ctx ends.
func (s *Session) Call(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	s.Go(func() { done <- f() })
	select {
	case err := <-done:
		return fault.FromAMQP(err)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Channel opens a channel, which the caller closes.
func (s *Session) Channel(ctx context.Context) (*amqp.Channel, error) {
	opened := make(chan *amqp.Channel)
	failed := make(chan error, 1)
	if s.Lost() {
		return nil, amqp.ErrClosed
	}
	go func() {
		ch, err := s.conn.Channel()
		if err != nil {
			failed <- fault.FromAMQP(err)
			return
		}
		select {
		case opened <- ch:
		case <-ctx.Done():
			_ = ch.Close()
		}
	}()
	select {
	case ch := <-opened:
		return ch, nil
	case err := <-failed:
		return nil, err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// Do runs f with a line of its own, and stops waiting for it when ctx ends.
func (s *Session) Do(ctx context.Context, f func(*Line) error) error {
	return s.Call(ctx, func() error {
		line := &Line{session: s}
		defer line.close()
		return f(line)
	})
}

// closeGrace bounds the wait for the broker's goodbye, which never comes while it blocks publishers.
const closeGrace = time.Second

// Close says goodbye if the broker is listening, and joins the session's goroutines.
func (s *Session) Close() {
	cut := time.AfterFunc(closeGrace, s.Drop)
	if s.Blocked() == "" {
		_ = s.conn.Close() // the socket is dropped either way
	}
	cut.Stop()
	s.Drop()
	for range s.closes { //nolint:revive // the client closes it once it has shut down
	}
	<-s.sock.flushed
	s.mu.Lock()
	s.ended = true
	s.mu.Unlock()
	s.calls.Wait()
}

// Line is a channel for one goroutine's requests, which opens again after an error has closed it.
type Line struct {
	session *Session
	ch      *amqp.Channel
}

// Call runs one request.
func (l *Line) Call(request func(*amqp.Channel) error) (err error) {
	if l.ch == nil || l.ch.IsClosed() {
		if l.ch, err = l.session.conn.Channel(); err != nil {
			return fault.FromAMQP(err)
		}
	}
	return fault.FromAMQP(request(l.ch))
}

// Exists asks whether a queue or an exchange exists. Some brokers will not tell an account without
// the configure permission; that is an error with code 403.
func (l *Line) Exists(queue bool, name string) (bool, error) {
	const notFoundText = 40
	err := l.About(name, notFoundText, func(ch *amqp.Channel) error {
		if !queue {
			return ch.ExchangeDeclarePassive(name, "direct", false, false, false, false, nil)
		}
		_, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
	switch code := fault.Code(err); {
	case code == amqp.NotFound || errors.Is(err, ErrUntold):
		return false, nil
	case code == amqp.ResourceLocked:
		return true, nil
	}
	return err == nil, err
}

func (l *Line) close() {
	if l.ch != nil {
		_ = l.ch.Close() // nothing is pending on it
	}
}
