package link

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

const (
	// headStart is how long an endpoint has to itself before the next one is tried beside it.
	headStart = 500 * time.Millisecond
	// secondThought is how long a dial may hang before another to the same endpoint starts beside it.
	// A frozen node or a dead route gives no error, and waiting for the timeout would hide the recovery.
	secondThought = 1500 * time.Millisecond
)

// attempt is the result of one dial.
type attempt struct {
	endpoint int
	session  *Session
	err      error
}

// connect dials every endpoint, again and again, and keeps the first that answers. The first
// connection gives up once all have failed, if one failure cannot mend itself.
func (l *Link) connect(ctx context.Context, first bool) (*Session, error) {
	dialling, stop := context.WithCancel(ctx)
	attempts := make(chan attempt)
	var dials sync.WaitGroup
	defer dials.Wait()
	defer stop()
	dials.Go(func() { l.dialAll(dialling, &dials, attempts) })

	errs := make([]error, len(l.Dialer.Endpoints))
	for {
		select {
		case <-ctx.Done():
			if failures := errors.Join(errs...); failures != nil {
				return nil, fmt.Errorf("%w while waiting for the broker: %w", context.Cause(ctx), failures)
			}
			return nil, fmt.Errorf("%w while waiting for an answer from %s", context.Cause(ctx), l.Dialer.Endpoints[0])
		case a := <-attempts:
			if a.err == nil {
				l.next = a.endpoint
				return a.session, nil
			}
			news := errs[a.endpoint] == nil || errs[a.endpoint].Error() != a.err.Error()
			errs[a.endpoint] = a.err
			failures := errors.Join(errs...)
			if _, final := errors.AsType[setupError](failures); final && first && !slices.Contains(errs, nil) {
				return nil, failures
			}
			if news {
				l.set(nil, failures)
				l.Notify(DialFailed, l.Dialer.Endpoints[a.endpoint], a.err)
			}
		}
	}
}

// dialAll brings the endpoints in one by one, each when the one before has failed or had its head start.
func (l *Link) dialAll(ctx context.Context, dials *sync.WaitGroup, attempts chan<- attempt) {
	count := len(l.Dialer.Endpoints)
	for i, from := 0, l.next; i < count && ctx.Err() == nil; i++ {
		endpoint := (from + i) % count
		failed := l.dialOnce(ctx, dials, endpoint, attempts)
		dials.Go(func() {
			for waits, failed := Backoff(), failed; awaitFailure(ctx, failed, secondThought) && Sleep(ctx, waits.NextBackOff()); {
				failed = l.dialOnce(ctx, dials, endpoint, attempts)
			}
		})
		awaitFailure(ctx, failed, headStart)
	}
}

func (l *Link) dialOnce(ctx context.Context, dials *sync.WaitGroup, endpoint int, attempts chan<- attempt) <-chan struct{} {
	failed := make(chan struct{})
	dials.Go(func() {
		s, err := l.Dialer.dial(ctx, l.Dialer.Endpoints[endpoint], l.Role)
		if err != nil && ctx.Err() != nil {
			return
		}
		select {
		case attempts <- attempt{endpoint, s, err}:
			if err != nil {
				close(failed)
			}
		case <-ctx.Done():
			if s != nil {
				s.Close()
			}
		}
	})
	return failed
}

// awaitFailure waits for at most limit, and reports false if ctx has ended.
func awaitFailure(ctx context.Context, failed <-chan struct{}, limit time.Duration) bool {
	select {
	case <-failed:
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
