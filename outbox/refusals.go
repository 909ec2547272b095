package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/wire"
)

const (
	// scoutPatience bounds how long other rows stand back for the first one to a destination.
	scoutPatience = 250 * time.Millisecond
	mostRoutes    = 10_000
)

// refusals keeps thousands of rows for a destination that is missing from holding up the rest.
// Each would cost a channel or several, so one goes ahead, and its answer stands for the others.
type refusals struct {
	mu    sync.Mutex
	known map[way]answer
}

type way struct {
	route.Dest
	delayed bool
}

// answer is the latest on a way. Without an error, the way is open.
type answer struct {
	err   error
	at    time.Time
	key   string
	delay time.Duration
}

// covers reports whether the broker would refuse e for the same reason. An answer from before e was
// taken up does not count, since the cause may have been mended in between.
func (a answer) covers(e *wire.Envelope, taken time.Time) bool {
	switch {
	case a.err == nil || a.at.Before(taken):
		return false
	case fault.Code(a.err) == amqp.AccessRefused:
		return e.Key == a.key // topic permissions go by key
	case errors.Is(a.err, send.ErrNotAttached):
		return e.Delay == a.delay || e.Target.Via.Kind == route.Ladder || e.Target.Via.Kind == route.Plugin // chains go by delay
	}
	return true
}

// send is [core.Conn.Send], unless the answer is known.
func (r *refusals) send(ctx context.Context, conn *core.Conn, e *wire.Envelope, taken time.Time, then func(error)) {
	w, key, delay := way{e.Target.Dest, !e.Due.IsZero() && e.Wait(time.Now()) > 0}, e.Key, e.Delay
	r.mu.Lock()
	last, tried := r.known[w]
	r.mu.Unlock()
	if last.covers(e, taken) {
		then(last.err)
		return
	}
	scout := !tried || last.err != nil
	if scout {
		r.learn(w, answer{})
	}
	result := conn.Send(ctx, e, func(err error) {
		if code := fault.Code(err); code == amqp.NotFound || code == amqp.AccessRefused || errors.Is(err, send.ErrNotAttached) {
			r.learn(w, answer{err, time.Now(), key, delay})
		}
		then(err)
	})
	if scout {
		select {
		case <-result.Done():
		case <-time.After(scoutPatience):
		}
	}
}

func (r *refusals) learn(w way, a answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil || len(r.known) > mostRoutes {
		r.known = map[way]answer{}
	}
	r.known[w] = a
}
