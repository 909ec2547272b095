package consumer

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/link"
)

// ledger holds a channel's deliveries until the broker has been told their verdicts, and tells it
// in as few frames as it can.
type ledger struct {
	mu       sync.Mutex
	open     []*delivery // by tag
	posted   []*delivery // settled since the last look
	received uint64
	highest  uint64
	singles  int  // verdicts that took a frame each, since the queue last caught up
	over     bool // the channel is gone
	wake     chan struct{}
}

func (l *ledger) record(ds []*delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range ds {
		l.open = append(l.open, d)
		if l.received++; d.tag > l.highest {
			l.highest = d.tag
		} else { // two subscriptions overlapped
			slices.SortFunc(l.open, func(a, b *delivery) int { return cmp.Compare(a.tag, b.tag) })
		}
	}
}

// traffic returns how many deliveries have come, and how many of them the broker still waits to hear of.
func (l *ledger) traffic() (received uint64, unacked int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.received, len(l.open)
}

// post hands over deliveries whose verdict is ready to be told.
func (l *ledger) post(ds []*delivery) {
	l.mu.Lock()
	if !l.over {
		l.posted = append(l.posted, ds...)
	}
	l.mu.Unlock()
	link.Signal(l.wake)
}

// collect marks what was posted, and returns how many of f's deliveries now wait to be told.
func (l *ledger) collect(f *feed) (waiting int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range l.posted {
		d.settled = true
	}
	clear(l.posted)
	l.posted = l.posted[:0]
	for _, d := range l.open {
		if d.settled && d.feed == f {
			waiting++
		}
	}
	return waiting
}

const (
	unlimited = math.MaxInt
	// linger is how long acks wait behind an unfinished delivery, in the hope of one ack for all.
	// It covers the confirm of a retry's copy under load.
	linger = 25 * time.Millisecond
)

// tell writes up to most verdicts. One ack covers the run of finished deliveries at the front. Those behind
// an unfinished one are acked singly; if patient, only once it has held them up for a while, and
// until then tell reports that some linger.
//
// Errors are ignored: they mean that the channel is closed, and the broker delivers again.
func (l *ledger) tell(ch *amqp.Channel, patient bool, most int) (lingering bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	front := l.received == l.highest // else an earlier tag is still on its way here
	var through uint64
	var blocker *delivery
	now := clock()
	for _, d := range l.open {
		switch {
		case !d.settled || most <= 0:
			front, blocker = false, cmp.Or(blocker, d)
			continue
		case d.verdict == requeue:
			_ = ch.Nack(d.tag, false, true) // unlike a reject, 4.3 does not count this as a failure
		case d.verdict == reject:
			_ = ch.Reject(d.tag, false)
		case front:
			through = d.tag
		case patient && (blocker == nil || blocker.heldUpFor(now) < linger):
			lingering = true
			continue
		default:
			if through > 0 { // first, because the broker searches for a tag from the oldest
				_ = ch.Ack(through, true)
				through = 0
			}
			_ = ch.Ack(d.tag, false)
		}
		if d.tag != through {
			l.singles++
		}
		d.told = true
		most--
		d.feed.unacked.Add(-1)
	}
	if through > 0 {
		_ = ch.Ack(through, true)
	}
	l.open = slices.DeleteFunc(l.open, func(d *delivery) bool { return d.told })
	return lingering
}

// heldUpFor returns how long d has been the first that keeps others from a cumulative ack.
func (d *delivery) heldUpFor(now int64) time.Duration {
	d.blocksSince = cmp.Or(d.blocksSince, now)
	return time.Duration(now - d.blocksSince)
}

// shownBefore returns the deliveries before tag that a handler has seen.
func (l *ledger) shownBefore(tag uint64) []*delivery {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(l.open), func(d *delivery) bool { return d.tag >= tag || !d.shown.Load() })
}

// leaveToUser notes that d's handler has returned without settling it. If the channel goes first,
// d is finished here, so that its key is free for the redelivery.
func (l *ledger) leaveToUser(d *delivery) {
	l.mu.Lock()
	over := l.over
	d.left = true
	l.mu.Unlock()
	if over && d.decide() {
		d.handBack()
	}
}

// end follows the loss of the channel.
func (l *ledger) end() {
	l.mu.Lock()
	left := slices.DeleteFunc(l.open, func(d *delivery) bool { return !d.left })
	l.open, l.posted, l.over = nil, nil, true
	l.mu.Unlock()
	for _, d := range left {
		if d.decide() {
			d.handBack()
		}
	}
}
