// Package compose turns a typed body and publish options into an envelope, for everything that
// sends or stores a new message.
package compose

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// Draft is what publish options write to.
type Draft struct {
	wire.Envelope
	Codec Codec
	// Release gives a borrowed draft back, once nothing uses its envelope. It fits Send's then.
	Release func(error)

	buffer []byte // for a copy of the body
}

// keptBody is the largest buffer that stays with a released draft.
const keptBody = 16 << 10

var drafts sync.Pool

// Borrow returns a draft to Fill, which spares a fast publisher most of its garbage.
func Borrow() *Draft {
	if d, ok := drafts.Get().(*Draft); ok {
		return d
	}
	d := &Draft{}
	d.Release = func(error) {
		*d = Draft{Release: d.Release, buffer: d.buffer}
		if cap(d.buffer) > keptBody {
			d.buffer = nil
		}
		drafts.Put(d)
	}
	return d
}

// Apply applies options in turn, and skips nil ones.
func Apply[O ~func(*Draft)](d *Draft, options []O) {
	for _, apply := range options {
		if apply != nil {
			apply(d)
		}
	}
}

// Envelope applies each list of options in turn, encodes the body, and checks all that can be
// checked without a broker. The envelope is never nil; an error is a fault.ErrInvalid.
func Envelope[T any, O ~func(*Draft)](ctx context.Context, to wire.Target, key string, body T, options ...[]O) (*wire.Envelope, error) {
	return Fill(ctx, &Draft{}, to, key, body, options...)
}

// Fill is Envelope, in an empty draft of the caller's.
func Fill[T any, O ~func(*Draft)](ctx context.Context, d *Draft, to wire.Target, key string, body T, options ...[]O) (*wire.Envelope, error) {
	d.Target, d.Exchange, d.Key, d.ID = to, to.Name, key, wire.NewID()
	if to.Queue {
		d.Exchange, d.Key = "", to.Name
	}
	for _, list := range options {
		Apply(d, list)
	}
	err := d.check(ctx)
	if err == nil {
		var contentType string
		if d.Body, contentType, err = encode(d, body); err != nil {
			err = fmt.Errorf("encode the body: %w", err)
		} else if d.ContentType == "" {
			d.ContentType = contentType
		}
	}
	if err != nil {
		return &d.Envelope, fault.Invalid(err)
	}
	return &d.Envelope, nil
}

func (d *Draft) check(ctx context.Context) (err error) {
	if d.Headers, err = wire.Table(d.Headers); err != nil {
		return fmt.Errorf("header %w", err)
	}
	for name := range d.Headers {
		if wire.Reserved(name) {
			return fmt.Errorf("header %q belongs to warren or the broker: choose another name, or use After for a delay", name)
		}
	}
	if err := d.checkDelay(); err != nil {
		return err
	}
	if d.IdempotencyKey == "" {
		return nil
	}
	handled, _ := ctx.Value(handling{}).([]*wire.Message)
	if slices.ContainsFunc(handled, func(m *wire.Message) bool {
		return m.IdempotencyKey == d.IdempotencyKey && m.Exchange == d.Exchange && m.Key == d.Key && m.Type == d.Type
	}) {
		return fmt.Errorf("the message being handled has the same route and the idempotency key %q, so this one would be "+
			"dropped as its duplicate: give it a key of its own, or return retry.Postpone", d.IdempotencyKey)
	}
	return nil
}

func (d *Draft) checkDelay() error {
	if d.Delay <= 0 && d.Due.IsZero() {
		d.Delay = 0
		return nil
	}
	now, via := time.Now(), d.Target.Via
	if err := via.Validate(); err != nil {
		return err
	}
	if d.Delay > 0 {
		d.Due = now.Add(min(d.Delay, route.Longest))
		return via.Check(d.Delay)
	}
	if !d.Due.After(now) {
		d.Due = time.Time{}
		return nil
	}
	return via.Check(d.Due.Sub(now))
}

type handling struct{}

// Handling returns a context that tells Envelope which messages its holder is handling.
func Handling(ctx context.Context, ms ...*wire.Message) context.Context {
	return context.WithValue(ctx, handling{}, ms)
}
