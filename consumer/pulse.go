package consumer

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
)

const (
	pulseEvery = link.Silence / 3
	// stalePulse is the pace once the channel is to be given up, since messages may be waiting for that.
	stalePulse = 500 * time.Millisecond
)

var (
	errNoAnswer   = errors.New("it does not answer: check that most of its replicas are up")
	errNoDelivery = errors.New("it has messages, and delivers none: check that most of its replicas are up")
	errStale      = errors.New("it has been out of reach or has stopped delivering, and may hold deliveries that never came")
)

// pulse tells a queue that has nothing to deliver from one that cannot deliver. A quorum queue that
// loses its majority tells its consumers nothing, and their channels stay open.
type pulse struct{ doubt atomic.Pointer[doubt] }

type doubt struct {
	since time.Time
	why   error
}

// doubtedFor returns why the queue has seemed stuck for longer than d, if it has.
func (p *pulse) doubtedFor(d time.Duration) error {
	if doubt := p.doubt.Load(); doubt != nil && time.Since(doubt.since) > d {
		return doubt.why
	}
	return nil
}

func (p *pulse) health() error { return p.doubtedFor(link.Silence - pulseEvery) }

// suspect notes why the queue seems stuck, or with nil that it does not.
func (p *pulse) suspect(why error) {
	if why == nil {
		p.doubt.Store(nil)
		return
	}
	next := &doubt{time.Now(), why}
	if d := p.doubt.Load(); d != nil {
		next.since = d.since
	}
	p.doubt.Store(next)
}

// takePulse asks after the queue whenever nothing has come for a while, until the subscription ends.
//
// When the nodes lose sight of each other, a quorum queue can count messages as delivered that never
// reach the channel. They use up its prefetch, and only the channel's end brings them back. So after
// such a spell this gives the channel up, as soon as no message depends on it.
func (s *subscription) takePulse(giveUp context.CancelCauseFunc) {
	e := s.e
	defer e.pulse.suspect(nil)
	counted := e.queue.Kind() != "" // someone else's queue may be a stream, which never counts its consumers
	for before, pace := uint64(0), pulseEvery; link.Sleep(s.ctx, pace); {
		received, unacked := s.traffic()
		prefetch, quiet := int(e.prefetch.Load()), received == before
		if before = received; prefetch == 0 || !quiet && counted {
			e.pulse.suspect(nil)
			continue
		}
		// A classic queue on a frozen node leaves the question open.
		e.pulse.doubt.CompareAndSwap(nil, &doubt{time.Now(), errNoAnswer})
		counts, err := s.session.Count(s.ctx, s.queue)
		counted = counted || counts.Consumers > 0
		if e.mayBeQuorum() && e.pulse.doubtedFor(pulseEvery/2) != nil {
			pace = stalePulse
		}
		if now, _ := s.traffic(); pace == stalePulse && quiet && now == received && unacked == 0 && counts.Consumers > 0 {
			giveUp(errStale)
			return
		}
		standsBy := e.queue.Args[spec.ArgSingleActive] == true || e.queue.Existing // which may have a single active consumer too
		switch {
		case fault.Code(err) == amqp.AccessRefused: // some releases tell only an account that may configure the queue
			return
		case quiet && counted && counts.Consumers == 0:
			e.pulse.suspect(errNoAnswer)
		case quiet && counted && counts.Messages > 0 && unacked < prefetch && !standsBy:
			e.pulse.suspect(errNoDelivery)
		default:
			e.pulse.suspect(nil)
		}
	}
}

func (e *engine) mayBeQuorum() bool { return e.queue.Kind() != spec.Classic && !e.cfg.Exclusive }
