package drain

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
)

const (
	firstWindow = 32
	widest      = 2048
	// mostRounds stays below the 2,047 channels that a connection has.
	mostRounds = 1500
	// quiet is how long a round waits for a delivery before it asks whether the queue has any.
	quiet = time.Second
	// mostQuiet is how often in a row the queue may have messages and yet deliver none.
	mostQuiet = 30
)

// round is one channel and the messages that were fetched on it.
type round struct {
	ch       *amqp.Channel
	opened   time.Time
	messages []*Message
	held     int
	acked    uint64 // every tag up to this one is acknowledged
	returned bool   // a quorum queue had taken its last message back before
}

func (p *pass) open(ctx context.Context) (*round, error) {
	ch, err := p.session.Channel(ctx)
	if err != nil {
		return nil, err
	}
	r := &round{ch: ch, opened: time.Now()}
	p.rounds = append(p.rounds, r)
	p.spill.reset()
	return r, nil
}

func (p *pass) add(r *round, d amqp.Delivery) error {
	d.Acknowledger = nil
	m := &Message{Delivery: d}
	r.messages, r.held, r.returned = append(r.messages, m), r.held+1, wasReturned(m)
	return p.spill.store(m)
}

// wanted returns the size of the next round.
func (p *pass) wanted(atLeast int) int {
	passed := p.Seen - p.Taken
	rest := p.Total - p.Seen
	if !p.limited {
		rest += max(passed-p.skipped, 0) * min(len(p.skip), 1)
	}
	n := p.window
	if p.opts.Limit > 0 {
		n = min(n, max(p.opts.Limit-p.Handed, passed, 1))
	}
	if p.opts.Rate > 0 && p.limited {
		n = int(min(float64(n), max(p.opts.Rate*p.opts.Hold.Seconds()/8, 1)))
	}
	return p.fit(n, max(rest, atLeast, 1))
}

// fit bounds a round by the rest of the queue, and widens it where the channels would run out.
func (p *pass) fit(n, rest int) int {
	if len(p.rounds) > mostRounds/10 {
		n = max(n, rest/max(mostRounds-len(p.rounds), 1)+1)
	}
	return min(n, rest, math.MaxUint16)
}

// fetch returns a round of up to n messages, and of none only if the queue has none.
func (p *pass) fetch(ctx context.Context, n int) (*round, error) {
	r, err := p.open(ctx)
	if err != nil {
		return nil, err
	}
	const tag = "warren-drain"
	var deliveries <-chan amqp.Delivery
	err = p.session.Call(ctx, func() (err error) {
		if err = r.ch.Qos(n, 0, false); err == nil {
			deliveries, err = r.ch.Consume(p.queue, tag, false, false, false, false, nil)
		}
		return err
	})
	if err == nil {
		err = p.receive(ctx, r, deliveries, n)
	}
	if err == nil {
		err = p.session.Call(ctx, func() error { return r.ch.Cancel(tag, false) })
	}
	if err != nil {
		return nil, err
	}
	for d := range deliveries {
		if err := p.add(r, d); err != nil {
			return nil, err
		}
	}
	if len(r.messages) == 0 {
		r, _, err = p.get(ctx)
		return r, err
	}
	p.window = min(max(len(r.messages)*batchBytes/(p.spill.size+1), 1), 8*p.window, widest)
	return r, nil
}

func (p *pass) receive(ctx context.Context, r *round, deliveries <-chan amqp.Delivery, n int) error {
	idle := time.NewTimer(quiet)
	defer idle.Stop()
	for silences := 0; len(r.messages) < n; idle.Reset(quiet) {
		select {
		case d, open := <-deliveries:
			if !open {
				return amqp.ErrClosed
			}
			if err := p.add(r, d); err != nil {
				return err
			}
			silences = 0
		case <-idle.C:
			// The answer comes over the same channel, and so behind deliveries that are on their way.
			ready, err := p.readyOn(ctx, r.ch)
			if silences++; err != nil || ready == 0 && silences > 1 {
				return err
			}
			if silences == mostQuiet {
				return errors.New("it has messages but delivers none: if it has a single active consumer, stop that first")
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// get returns a round of one message or none, and how many were ready. Unlike a passive declare,
// it is answered by the queue itself.
func (p *pass) get(ctx context.Context) (*round, int, error) {
	r, err := p.open(ctx)
	if err != nil {
		return nil, 0, err
	}
	var d amqp.Delivery
	var found bool
	err = p.session.Call(ctx, func() (err error) {
		d, found, err = r.ch.Get(p.queue, false)
		return err
	})
	if fault.Code(err) == amqp.ResourceLocked { // a quorum queue with a single active consumer has no get
		p.rounds = p.rounds[:len(p.rounds)-1]
		ready, err := p.ready(ctx)
		return &round{}, ready, err
	}
	if err != nil || !found {
		return r, 0, err
	}
	return r, 1 + int(d.MessageCount), p.add(r, d)
}

func (p *pass) ready(ctx context.Context) (int, error) {
	ch, err := p.session.Channel(ctx)
	if err != nil {
		return 0, err
	}
	defer p.close(ctx, ch)
	return p.readyOn(ctx, ch)
}

func (p *pass) readyOn(ctx context.Context, ch *amqp.Channel) (int, error) {
	var q amqp.Queue
	err := p.session.Call(ctx, func() (err error) {
		q, err = ch.QueueDeclarePassive(p.queue, false, false, false, false, nil)
		return err
	})
	if err != nil {
		return 0, err
	}
	return q.Messages, nil
}

// ack removes those of messages that are taken, even if ctx has ended: their copies exist.
func (p *pass) ack(ctx context.Context, r *round, messages []*Message) error {
	var singles []uint64
	before := r.acked
	for _, m := range messages {
		switch {
		case !m.taken:
			continue
		case m.DeliveryTag == r.acked+1:
			r.acked++
		default:
			singles = append(singles, m.DeliveryTag)
		}
		r.held--
	}
	through := r.acked
	if through == before && len(singles) == 0 {
		return nil
	}
	ctx, cancel := link.Outlast(ctx, grace)
	defer cancel()
	return p.session.Call(ctx, func() (err error) {
		if through > before {
			err = r.ch.Ack(through, true)
		}
		for i := 0; i < len(singles) && err == nil; i++ {
			err = r.ch.Ack(singles[i], false)
		}
		if err != nil {
			return err
		}
		return r.ch.Qos(1, 0, false) // an ack has no answer, but this has
	})
}

// tidy closes the rounds before r that hold nothing. A channel may sit on acks while the queue is
// busy and drops them if it is closed; by the end of the next round it has passed them on.
func (p *pass) tidy(ctx context.Context, r *round) error {
	p.rounds = slices.DeleteFunc(p.rounds, func(old *round) bool {
		done := old != r && old.held == 0
		if done {
			p.close(ctx, old.ch)
		}
		return done
	})
	return context.Cause(ctx)
}

// release gives back what the pass holds, in order, and returns once it is ready again.
func (p *pass) release(ctx context.Context) {
	ctx, cancel := link.Outlast(ctx, grace)
	defer cancel()
	if !p.limited && slices.ContainsFunc(p.rounds, func(r *round) bool { return r.held > 0 }) {
		p.gatherReturned(ctx)
	}
	for _, r := range p.rounds {
		if r.held == 0 || r.ch.IsClosed() {
			p.close(ctx, r.ch)
			continue
		}
		// Closing keeps the order within a round, which a nack does not on every version.
		before, err := p.readyOn(ctx, r.ch)
		p.close(ctx, r.ch)
		for pause := time.Millisecond; err == nil && pause < quiet; pause *= 2 {
			var now int
			if now, err = p.ready(ctx); now > before || !link.Sleep(ctx, pause) {
				break
			}
		}
	}
	p.dropBack(ctx)
}

// gatherReturned fetches the messages that a quorum queue has taken back before. It keeps those in
// a line of their own, ahead of all others, and what this pass gives back would join its end.
func (p *pass) gatherReturned(ctx context.Context) {
	r, rest, err := p.get(ctx)
	for err == nil && r.returned && rest > r.held {
		rest -= r.held
		r.messages = nil
		r, err = p.fetch(ctx, p.fit(p.window, rest))
	}
}

func (p *pass) close(ctx context.Context, ch *amqp.Channel) {
	ctx, cancel := link.Outlast(ctx, grace)
	defer cancel()
	_ = p.session.Call(ctx, ch.Close) // a channel that cannot be closed goes with its connection
}
