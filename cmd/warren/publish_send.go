package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// outlet takes messages to the broker or, in a dry run, to standard output.
type outlet struct {
	*publishFlags
	conn   *warren.Conn // nil in a dry run
	stdout io.Writer
	// ctx is that of all messages. It outlives a signal, so that those under way are confirmed.
	ctx  context.Context
	stop context.CancelCauseFunc

	exchanges map[string]firstTry
}

// firstTry is what the first message to an exchange has shown. Each message to a missing exchange
// costs the channel, and has others sent again, so the next ones take its word for a while.
type firstTry struct {
	missing error
	at      time.Time
}

const (
	mostExchanges = 4096
	missingFor    = time.Second
	notFound      = 404
)

func (a *app) openOutlet(ctx context.Context, f *publishFlags) (o *outlet, err error) {
	o = &outlet{publishFlags: f, stdout: a.stdout, exchanges: map[string]firstTry{}}
	if !f.dryRun {
		if o.conn, err = a.dial(ctx); err != nil {
			return nil, err
		}
	}
	o.ctx, o.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	return o, nil
}

func (o *outlet) close() {
	if o.stop(nil); o.conn != nil {
		_ = o.conn.Close()
	}
}

// known is an outcome that needs no waiting for.
func known(err error) func() error { return func() error { return err } }

// send starts a message on its way, and returns a function that waits for its outcome.
func (o *outlet) send(m *messageLine, body []byte) (outcome func() error) {
	to, err := m.destination()
	if err != nil {
		return known(err)
	}
	options, err := m.options()
	if err != nil {
		return known(err)
	}
	if o.dryRun {
		return known(m.print(o.stdout, body))
	}
	if o.mayDrop {
		options = append(options, publisher.MayDrop())
	}
	publish := func() func() error {
		defer o.watch()()
		confirmation := publisher.New[[]byte](o.conn, to).PublishAsync(o.ctx, m.Key, body, options...)
		return func() error {
			defer o.watch()()
			return confirmation.Wait()
		}
	}
	if exchange, ok := to.(topology.ExchangeSpec); ok {
		return o.tryFirst(exchange.Name(), publish)
	}
	return publish()
}

// tryFirst waits for the outcome of the first message to an exchange; see firstTry.
func (o *outlet) tryFirst(exchange string, publish func() (outcome func() error)) (outcome func() error) {
	switch try, tried := o.exchanges[exchange]; {
	case tried && try.missing == nil:
		return publish()
	case tried && time.Since(try.at) < missingFor:
		return known(try.missing)
	case len(o.exchanges) == mostExchanges:
		clear(o.exchanges)
	}
	err := publish()()
	try := firstTry{at: time.Now()}
	if broker, ok := errors.AsType[*warren.BrokerError](err); ok && broker.Code == notFound {
		try.missing = err
	}
	o.exchanges[exchange] = try
	return known(err)
}

// watch ends all publishing unless its result is called within the timeout.
func (o *outlet) watch() (finished func() bool) {
	if o.timeout == 0 {
		return func() bool { return true }
	}
	return time.AfterFunc(o.timeout, func() {
		o.stop(fmt.Errorf("no confirm within %s (--timeout)", delay.FormatDuration(o.timeout)))
	}).Stop
}

func (l *messageLine) destination() (topology.Destination, error) {
	switch {
	case l.Queue != "":
		return topology.Queue(l.Queue).Existing(), nil
	case l.Exchange == nil:
		return nil, errors.New(`no destination: give "exchange" or "queue", or a default with --exchange or --queue`)
	case *l.Exchange != "":
		return topology.ExistingExchange(*l.Exchange), nil
	case l.Key == "":
		return nil, errors.New("the default exchange needs a queue's name as the key")
	}
	return topology.Queue(l.Key).Existing(), nil // which, unlike the default exchange, can have a delay
}

func (l *messageLine) options() ([]publisher.Option, error) {
	if l.After != "" && l.At != "" {
		return nil, errors.New("after and at are both given: keep one")
	}
	p := warren.Properties{
		Headers: l.Headers, ContentEncoding: l.ContentEncoding, Transient: l.Transient, Priority: l.Priority,
		CorrelationID: l.CorrelationID, ReplyTo: l.ReplyTo, MessageID: l.ID, Type: l.Type, UserID: l.UserID, AppID: l.AppID,
	}
	if l.ContentType != nil {
		p.ContentType = *l.ContentType
	}
	var after time.Duration
	var at time.Time
	err := errors.Join(
		parseField(&after, "after", l.After, delay.ParseDuration),
		parseField(&at, "at", l.At, parseTime),
		parseField(&p.Expiration, "expiration", l.Expiration, delay.ParseDuration),
		parseField(&p.Timestamp, "timestamp", l.Timestamp, parseTime),
	)
	when := publisher.After(after)
	if l.At != "" {
		when = publisher.At(at)
	}
	return []publisher.Option{publisher.Properties(p), publisher.IdempotencyKey(l.IdempotencyKey), when}, err
}

// parseField reads a field that may be empty.
func parseField[T any](into *T, name, text string, parse func(string) (T, error)) (err error) {
	if text == "" {
		return nil
	}
	if *into, err = parse(text); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
