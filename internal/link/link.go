// Package link keeps one AMQP connection up: it dials, notices the loss, and dials again.
package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"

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
			if err == nil {
				return errors.New("connection lost")
			}
			return fmt.Errorf("connection lost: %w", fault.FromAMQP(err))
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

func (l *Link) connect(ctx context.Context, first bool) (*Session, error) {
	var last error
	s, err := backoff.RetryWithData(func() (*Session, error) {
		s, err := l.race(ctx)
		if _, final := errors.AsType[setupError](err); final && first {
			return nil, backoff.Permanent(err)
		}
		if err != nil && ctx.Err() == nil {
			if last == nil || last.Error() != err.Error() {
				l.Notify(DialFailed, l.Dialer.Endpoints[l.next%len(l.Dialer.Endpoints)], err)
			}
			last = err
			l.set(nil, err)
		}
		return s, err
	}, backoff.WithContext(Backoff(), ctx))
	if err != nil && ctx.Err() != nil && last != nil {
		return nil, fmt.Errorf("%w while waiting for the broker: %w", context.Cause(ctx), last)
	}
	return s, err
}

// headStart is how long an endpoint has to itself before the next one is tried beside it.
const headStart = 500 * time.Millisecond

// race tries each endpoint once, and keeps the first that answers. A frozen node accepts a
// connection and then says nothing, so the others do not wait for its timeout.
func (l *Link) race(ctx context.Context) (*Session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		index int
		s     *Session
		err   error
	}
	endpoints, results := l.Dialer.Endpoints, make(chan result)
	var winner *Session
	var errs []error
	for from, started, running := l.next, 0, 0; ; {
		var turn <-chan time.Time
		if ctx.Err() == nil && started < len(endpoints) {
			index := (from + started) % len(endpoints)
			go func() {
				s, err := l.Dialer.dial(ctx, endpoints[index], l.Role)
				results <- result{index, s, err}
			}()
			started, running, turn = started+1, running+1, time.After(headStart)
		}
		if running == 0 {
			break
		}
		select {
		case <-turn:
		case r := <-results:
			switch running--; {
			case r.err != nil:
				errs = append(errs, r.err)
			case winner != nil:
				r.s.Close()
			default:
				winner, l.next = r.s, r.index
				cancel()
			}
		}
	}
	if winner != nil {
		return winner, nil
	}
	return nil, errors.Join(append(errs, ctx.Err())...)
}
