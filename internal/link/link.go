// Package link keeps one AMQP connection up: it dials, notices the loss, and dials again.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
)

// Event is a change in a link's state.
type Event string

// The events.
const (
	Connected    Event = "connected"
	Disconnected Event = "disconnected"
	DialFailed   Event = "dial failed"
	Blocked      Event = "blocked"
	Unblocked    Event = "unblocked"
)

// Link is a connection that comes back. Set the exported fields, then call Open.
type Link struct {
	Dialer *Dialer
	Role   string
	// Prepare runs on each session after the first, before anyone else gets it.
	Prepare func(context.Context, *Session)
	// Notify hears of each event, on the link's goroutine.
	Notify func(Event, Endpoint, error)

	next int // the endpoint to try first
	stop context.CancelFunc
	done chan struct{}

	mu    sync.Mutex
	state State
	tell  chan struct{}
}

// State is a link at one moment.
type State struct {
	// Session is nil while the link is down, and Err then says why.
	Session *Session
	Err     error
	// Changed is closed at the next change, which includes blocking and unblocking.
	Changed <-chan struct{}
}

// Open makes the first connection. It waits for a broker that is not up yet while ctx lasts,
// but not for one that refuses the login.
func (l *Link) Open(ctx context.Context) error {
	s, err := l.connect(ctx, true)
	if err != nil {
		return err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	l.done = make(chan struct{})
	l.set(s, nil)
	go l.supervise(ctx, s)
	return nil
}

// Close ends the connection and joins its goroutines. It may follow a failed Open.
func (l *Link) Close() {
	if l.stop != nil {
		l.stop()
		<-l.done
	}
}

// State returns the link's present state.
func (l *Link) State() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

func (l *Link) set(s *Session, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tell != nil {
		close(l.tell)
	}
	l.tell = make(chan struct{})
	l.state = State{Session: s, Err: err, Changed: l.tell}
}

// Session waits for a live connection.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	for {
		state := l.State()
		if state.Session != nil && !state.Session.Lost() {
			return state.Session, nil
		}
		if errors.Is(state.Err, fault.ErrClosed) {
			return nil, fault.ErrClosed
		}
		select {
		case <-state.Changed:
		case <-ctx.Done():
			if state.Err == nil {
				return nil, context.Cause(ctx)
			}
			return nil, fmt.Errorf("%w while the broker is unreachable (%s)", context.Cause(ctx), state.Err.Error())
		}
	}
}

// Retry runs f on a live session, and again on the next one if that is lost meanwhile.
func (l *Link) Retry(ctx context.Context, f func(*Session) error) error {
	const mostHardErrors = 3 // beyond which f itself is taken to be what closes the connection
	for hardErrors := 0; ; {
		s, err := l.Session(ctx)
		if err != nil {
			return err
		}
		if err = f(s); err == nil || !s.Lost() || ctx.Err() != nil {
			return err
		}
		if fault.Code(err) >= 500 {
			if hardErrors++; hardErrors == mostHardErrors {
				return err
			}
		}
	}
}

// Aside runs f with a connection of its own to the same node as s, for requests that may close it.
func (l *Link) Aside(ctx context.Context, s *Session, f func(*Line) error) error {
	aside, err := l.Dialer.dial(ctx, s.Endpoint, "probe")
	if err != nil {
		return err
	}
	defer aside.Close()
	return aside.Do(ctx, f)
}

func (l *Link) supervise(ctx context.Context, s *Session) {
	defer close(l.done)
	defer l.set(nil, fault.ErrClosed)
	for {
		opened := time.Now()
		err := l.watch(ctx, s)
		if ctx.Err() != nil {
			l.set(nil, fault.ErrClosed)
			s.Close()
			return
		}
		l.set(nil, err)
		s.Close()
		l.Notify(Disconnected, s.Endpoint, err)
		l.next++ // a node that has just failed is the least likely to answer
		if time.Since(opened) < time.Second && !Sleep(ctx, 100*time.Millisecond) {
			return
		}
		if s, err = l.connect(ctx, false); err != nil {
			return
		}
		l.Prepare(ctx, s)
		l.set(s, nil)
	}
}

func (l *Link) watch(ctx context.Context, s *Session) error {
	l.Notify(Connected, s.Endpoint, nil)
	for alarms := s.alarms; ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case err := <-s.closes:
			return fmt.Errorf("connection lost: %w", s.sock.cause(cmp.Or(err, amqp.ErrClosed)))
		case alarm, open := <-alarms:
			switch {
			case !open:
				alarms = nil
			case alarm.Active:
				s.blocked.Store(new("alarm: " + alarm.Reason))
				l.set(s, nil)
				l.Notify(Blocked, s.Endpoint, fmt.Errorf("%w (%s)", fault.ErrBlocked, s.Blocked()))
			default:
				s.blocked.Store(nil)
				l.set(s, nil)
				l.Notify(Unblocked, s.Endpoint, nil)
			}
		}
	}
}
