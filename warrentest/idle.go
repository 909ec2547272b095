package warrentest

import (
	"context"
	"fmt"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
)

// statisticsLag is longer than a stock broker takes to bring a queue's statistics up to date.
const statisticsLag = 6 * time.Second

// WaitIdle returns once the queue has no message that is ready, unacknowledged, or due and still on
// its way. A retry that is not due yet does not count. After a minute it fails the test, and says
// what was left.
//
// warren's consumers in this process are asked directly, which takes milliseconds. If the queue has
// any other consumer, only the broker's statistics can tell, and WaitIdle takes six seconds or more.
func (b *Broker) WaitIdle(queue string) {
	b.t.Helper()
	b.do("WaitIdle", func(ctx context.Context, conn *core.Conn) error {
		rooms, err := b.rooms(conn)
		if err != nil {
			return err
		}
		w := watch{Broker: b, rooms: rooms, queue: conn.Declarer().QueueName(queue)}
		for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
			busy, err := w.check(ctx)
			switch {
			case ctx.Err() != nil:
				return fmt.Errorf("%w: queue %q %s", context.Cause(ctx), queue, w.last)
			case err != nil || busy == "":
				return err
			}
			w.last = busy
			b.clock.mu.Unlock() // another goroutine's Advance may be what this waits for
			link.Sleep(ctx, pause)
			b.clock.mu.Lock()
		}
	})
}

type watch struct {
	*Broker
	rooms *rooms
	queue string
	last  string    // why the queue was busy
	calm  time.Time // since when nothing has shown that other consumers have work
}

// reading is a queue's state at one moment.
type reading struct {
	ready, unsettled, strangers int
	received                    uint64
}

func (r reading) busy() string {
	if r.ready+r.unsettled == 0 {
		return ""
	}
	return fmt.Sprintf("still has %d messages ready and %d unacknowledged: is its consumer running?", r.ready, r.unsettled)
}

// check says why the queue is not idle, or nothing. The readings before and after its look at what
// is on the way must agree, or a message may have slipped from one place to the other.
func (w *watch) check(ctx context.Context) (busy string, err error) {
	calm := w.calm
	w.calm = time.Time{}
	before, err := w.read(ctx)
	if err != nil || before.busy() != "" {
		return before.busy(), err
	}
	began := time.Now()
	waiting, err := w.rooms.gather(ctx, false)
	if err != nil {
		return "", err
	}
	for _, m := range waiting {
		if !m.Due.After(time.Now()) && (!m.To.Queue || m.To.Name == w.queue) {
			return "may still get a message that is due, from " + m.room.name, nil
		}
	}
	after, err := w.read(ctx)
	if err != nil || after != before {
		return "keeps getting messages", err
	}
	if after.strangers == 0 {
		return "", nil
	}
	if w.calm = calm; calm.IsZero() {
		w.calm = began
	}
	return w.askStatistics(ctx)
}

func (w *watch) read(ctx context.Context) (r reading, err error) {
	q, err := w.rooms.count(ctx, w.queue)
	r.ready, r.strangers = q.Messages, q.Consumers
	for _, s := range core.Subscriptions(w.Vhost, w.queue) {
		load := s.Load(ctx)
		r.received, r.unsettled = r.received+load.Received, r.unsettled+load.Unsettled
		if load.Consuming {
			r.strangers = max(r.strangers-1, 0)
		}
	}
	return r, err
}

// askStatistics trusts a count of zero only once it is newer than the last sign of work.
func (w *watch) askStatistics(ctx context.Context) (busy string, err error) {
	var stats struct{ Messages *int }
	if err := w.get("queues", w.queue, nil, &stats); err != nil {
		return "", err
	}
	switch {
	case stats.Messages == nil:
		busy = "has a consumer that is not warren's in this process, and the broker has no statistics on it"
	case *stats.Messages > 0 || time.Since(w.calm) < statisticsLag:
		busy = "has a consumer that is not warren's in this process, which still holds messages"
	default:
		return "", nil
	}
	link.Sleep(ctx, 100*time.Millisecond)
	return busy, nil
}
