package consumer

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/wire"
)

// claimBatch is the most keys that one call to the store claims.
const claimBatch = 256

// feed is one basic.consume, with one prefetch. A new prefetch needs a new feed.
type feed struct {
	sub *subscription
	// ctx ends when the feed's deliveries are to be handed back rather than started.
	ctx      context.Context //nolint:containedctx // shared by every delivery of the feed
	tag      string
	from     <-chan amqp.Delivery
	prefetch int
	unacked  atomic.Int64
	credited time.Time     // when the broker was last allowed to send more
	done     chan struct{} // closed when all its deliveries have been passed on
}

// pump passes deliveries on as they come. It waits for the feed before it, to keep the order.
func (f *feed) pump(previous *feed) {
	defer close(f.done)
	if previous != nil {
		<-previous.done
	}
	batch := make([]*delivery, 0, min(f.prefetch, claimBatch))
	for {
		select {
		case first, open := <-f.from:
			if !open {
				return
			}
			batch = append(batch[:0], f.read(&first))
		case <-f.sub.ctx.Done(): // a frozen broker would keep the deliveries open until the heartbeat
			return
		}
		// The client hands over one at a time, so a batch forms only if this yields to it.
		for misses := 0; len(batch) < cap(batch) && misses < 2; {
			select {
			case next, open := <-f.from:
				if !open {
					misses = 2
					break
				}
				batch, misses = append(batch, f.read(&next)), 0
			default:
				misses++
				runtime.Gosched()
			}
		}
		f.pass(batch)
		clear(batch)
	}
}

func (f *feed) read(raw *amqp.Delivery) *delivery {
	d := &delivery{Message: wire.Read(raw), e: f.sub.e, feed: f, tag: raw.DeliveryTag, redelivered: raw.Redelivered}
	d.e.fingerprint(d)
	return d
}

func (f *feed) pass(batch []*delivery) {
	f.count(batch)
	f.sub.e.guard.admit(f.ctx, batch)
}

func (f *feed) count(batch []*delivery) {
	e := f.sub.e
	f.sub.record(batch)
	e.taken.Add(int64(len(batch)))
	e.tuner.arrived(batch)
	if int(f.unacked.Add(int64(len(batch)))) >= f.prefetch {
		link.Signal(f.sub.wake)
	}
}
