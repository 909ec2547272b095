package drain

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
)

const (
	batchSize  = 1024
	batchBytes = 16 << 20
	// grace bounds each step of tidying up after the context has ended.
	grace = 10 * time.Second
	// mostFruitless is how many passes in a row may break without getting further.
	mostFruitless = 8
)

// errAgain ends a pass whose messages have been held for too long.
var errAgain = errors.New("held for too long")

// walk is what lasts from one pass over the queue to the next.
type walk struct {
	Tally
	conn   *core.Conn
	queue  string
	opts   Options
	handle Handler

	counted bool
	limited bool // the queue may have a delivery limit
	renewed bool
	failure error // the handler's
	next    time.Time
	spill   spill

	left     prints // what later passes skip
	doubtful prints // taken, but the broker may have missed the ack
}

func (w *walk) run(ctx context.Context) error {
	for waits, fruitless := link.Backoff(), 0; ; {
		session, err := w.conn.Link().Session(ctx)
		if err != nil {
			return err
		}
		before := w.Seen
		p := &pass{walk: w, session: session, skip: w.left.clone(), window: firstWindow}
		err = p.run(ctx)
		broken := err != nil && (session.Lost() || interrupted(err))
		if broken {
			p.doubt()
		}
		p.release(ctx)
		switch {
		case w.failure != nil:
			return w.failure
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, errAgain):
			continue
		case !broken:
			return err
		}
		if fruitless++; w.Seen > before {
			fruitless = 0
			waits.Reset()
		}
		if fruitless == mostFruitless || !link.Sleep(ctx, waits.NextBackOff()) {
			return errors.Join(err, context.Cause(ctx))
		}
	}
}

// interrupted reports whether the broker took a channel away, as it does at its consumer timeout.
func interrupted(err error) bool {
	return errors.Is(err, amqp.ErrClosed) ||
		fault.Code(err) == amqp.PreconditionFailed && strings.Contains(err.Error(), "timed out")
}

func (w *walk) stopped() bool {
	return w.failure != nil || w.opts.Limit > 0 && w.Handed >= w.opts.Limit
}

func (w *walk) report() {
	if w.opts.Progress != nil {
		w.opts.Progress(w.Tally)
	}
}

// pass goes through the queue from its head, on one connection.
type pass struct {
	*walk
	session *link.Session
	skip    prints
	skipped int
	window  int
	since   time.Time // when it first got past the messages of earlier passes
	rounds  []*round  // that hold messages, oldest first
	recent  []uint64  // the latest messages that were taken
	back    string    // the exchange that copies go back through
}

func (p *pass) run(ctx context.Context) (err error) {
	var r *round
	if !p.counted {
		if r, err = p.count(ctx); err != nil {
			return err
		}
	}
	// Messages whose acks were lost are counted already, but are back among the redelivered ones.
	// And once copies have gone to the back, only going all the way round restores the order.
	for doubts := len(p.doubtful) > 0; (p.Seen < p.Total || doubts) && (!p.stopped() || p.renewed); r = nil {
		var ready int
		if doubts {
			if ready, err = p.ready(ctx); err != nil {
				return err
			}
		}
		if r == nil || r.ch == nil {
			if r, err = p.fetch(ctx, p.wanted(ready)); err != nil {
				return err
			}
		}
		if len(r.messages) == 0 {
			break
		}
		doubts = doubts && len(r.messages) < ready && r.messages[len(r.messages)-1].Redelivered
		if err := p.work(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// count sets the total. A quorum queue that is slow to answer a passive declare reports 0, so that
// is checked with a get, whose message is then the first round.
func (p *pass) count(ctx context.Context) (r *round, err error) {
	if p.Total, err = p.ready(ctx); err != nil {
		return nil, err
	}
	if p.Total == 0 {
		if r, p.Total, err = p.get(ctx); err != nil {
			return nil, err
		}
	}
	if p.Total > 0 {
		if p.limited, err = p.mayHaveLimit(ctx); err != nil {
			return nil, err
		}
	}
	p.counted = true
	p.report()
	return r, nil
}

// work decides on each message of a round.
func (p *pass) work(ctx context.Context, r *round) error {
	var err error
	for done := 0; done < len(r.messages) && err == nil && !p.stopped(); {
		var n int
		n, err = p.step(ctx, r, r.messages[done:])
		done += n
	}
	if p.limited {
		err = errors.Join(err, p.renew(ctx, r, err != nil))
	}
	r.messages = nil
	if err == nil {
		err = p.tidy(ctx, r)
	}
	return err
}

// step hands over one batch from the front of messages, and returns how many it has got past.
func (p *pass) step(ctx context.Context, r *round, messages []*Message) (int, error) {
	if !link.Sleep(ctx, time.Until(p.next)) || ctx.Err() != nil {
		return 0, context.Cause(ctx)
	}
	if err := p.checkHold(); err != nil {
		return 0, err
	}
	var batch, fresh []*Message
	n, size := 0, 0
	for room := p.room(); n < len(messages) && len(batch) < room && size < batchBytes; n++ {
		m := messages[n]
		if err := p.spill.load(m); err != nil {
			return 0, err
		}
		size += len(m.Body)
		if p.skip.remove(m) {
			p.skipped++
			continue
		}
		if m.Redelivered && p.doubtful.remove(m) {
			p.Seen, p.Handed, p.Taken = p.Seen-1, p.Handed-1, p.Taken-1
		} else if p.Seen+len(fresh) >= p.Total {
			continue // it came after the start
		}
		if fresh = append(fresh, m); p.opts.Select == nil || p.opts.Select(m) {
			batch = append(batch, m)
		}
	}
	p.hand(ctx, batch)
	p.note(fresh)
	for _, m := range messages[:n] {
		m.unload()
	}
	p.report()
	return n, p.ack(ctx, r, messages[:n])
}

// room returns the size of the next batch.
func (p *pass) room() int {
	room := batchSize
	if p.opts.Rate > 0 {
		room = int(min(max(p.opts.Rate/10, 1), batchSize))
	}
	if p.opts.Limit > 0 {
		room = min(room, p.opts.Limit-p.Handed)
	}
	return room
}

func (p *pass) hand(ctx context.Context, batch []*Message) {
	if len(batch) == 0 {
		return
	}
	if p.opts.Rate > 0 {
		const longest = 1 << 62
		p.next = time.Now().Add(time.Duration(min(float64(len(batch))/p.opts.Rate*float64(time.Second), longest)))
	}
	p.Handed += len(batch)
	p.failure = p.handle(ctx, batch)
}

func (p *pass) note(fresh []*Message) {
	if len(fresh) > 0 && p.since.IsZero() {
		p.since = time.Now()
	}
	p.Seen += len(fresh)
	for _, m := range fresh {
		if m.taken {
			p.Taken++
			p.recent = append(p.recent, fingerprint(m))
		} else {
			p.left[fingerprint(m)]++
		}
	}
	p.recent = p.recent[max(0, len(p.recent)-4*batchSize):]
}

// doubt notes that the latest acks may not have arrived.
func (p *pass) doubt() {
	for _, id := range p.recent {
		p.doubtful[id]++
	}
}

func (p *pass) checkHold() error {
	for _, r := range p.rounds {
		if r.ch.IsClosed() {
			return fmt.Errorf("the broker took messages back: %w", amqp.ErrClosed)
		}
	}
	// A queue with a delivery limit is fetched in rounds that are short enough.
	if !p.limited && !p.since.IsZero() && time.Since(p.since) > p.opts.Hold && time.Since(p.rounds[0].opened) > p.opts.Hold {
		return errAgain
	}
	return nil
}
