package consumer

import (
	"errors"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
)

const pulseEvery = link.Silence / 3

var (
	errNoAnswer   = errors.New("it does not answer: check that most of its replicas are up")
	errNoDelivery = errors.New("it has messages, and delivers none: check that most of its replicas are up")
)

// pulse tells a queue that has nothing to deliver from one that cannot deliver. A quorum queue that
// loses its majority tells its consumers nothing, and their channels stay open.
type pulse struct{ doubt atomic.Pointer[doubt] }

type doubt struct {
	since time.Time
	why   error
}

func (p *pulse) health() error {
	if d := p.doubt.Load(); d != nil && time.Since(d.since) > link.Silence-pulseEvery {
		return d.why
	}
	return nil
}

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
func (s *subscription) takePulse() {
	e := s.e
	defer e.pulse.suspect(nil)
	counted := e.queue.Kind() != "" // someone else's queue may be a stream, which never counts its consumers
	for before := uint64(0); link.Sleep(s.ctx, pulseEvery); {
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
