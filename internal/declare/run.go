package declare

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

const (
	// lines is how many requests are under way at once. Each waits for a disk or a quorum.
	lines = 8
	// raceTries covers the moment in which another process has made a piece that cannot be used yet.
	raceTries  = 8
	mostErrors = 20
	// conflictText bounds the broker's own words about a conflict.
	conflictText = 190
)

// run is one pass over a plan, on one session.
type run struct {
	*Declarer
	session *link.Session
	// lenient carries on past errors and changes nothing that exists, as befits a replay.
	lenient bool
}

// each does one request for each item, several at a time, and joins their errors in order.
func each[T any](ctx context.Context, r run, items []T, request func(*link.Line, T) error) error {
	errs := make([]error, len(items))
	var next, failed atomic.Int64
	var workers sync.WaitGroup
	var lost atomic.Pointer[error]
	for range min(lines, (len(items)+1)/2) {
		workers.Go(func() {
			err := r.session.Do(ctx, func(line *link.Line) error {
				for ctx.Err() == nil && !r.session.Lost() && (r.lenient || failed.Load() < mostErrors) {
					i := int(next.Add(1)) - 1
					if i >= len(items) {
						return nil
					}
					if errs[i] = request(line, items[i]); errs[i] != nil {
						failed.Add(1)
					}
				}
				return ctx.Err()
			})
			if err != nil {
				lost.Store(&err)
			}
		})
	}
	workers.Wait()
	if err := lost.Load(); err != nil {
		return *err // requests may still be writing to errs
	}
	if err := errors.Join(errs...); err != nil || !r.session.Lost() {
		return err
	}
	return amqp.ErrClosed
}

// apply declares in an order in which a message never finds half a path.
func (r run) apply(ctx context.Context, pieces []spec.Piece, links []spec.Link) error {
	pick := func(keep func(spec.Piece) bool) func() error {
		return func() error {
			return each(ctx, r, filter(pieces, func(p spec.Piece) bool { return !p.Existing && keep(p) }),
				func(line *link.Line, p spec.Piece) error { return r.declare(ctx, line, p) })
		}
	}
	bind := func(entry bool) func() error {
		return func() error {
			return each(ctx, r, filter(links, func(l spec.Link) bool { return l.Entry == entry }),
				func(line *link.Line, l spec.Link) error { return r.bind(ctx, line, l) })
		}
	}
	var errs []error
	for _, phase := range []func() error{
		pick(func(p spec.Piece) bool { return !p.Queue && risky(p) }), // the likeliest to be refused
		pick(func(p spec.Piece) bool { return !p.Queue && !risky(p) && p.Role != spec.Pointer }),
		pick(func(p spec.Piece) bool { return p.Queue }),
		bind(false),
		bind(true),
		pick(func(p spec.Piece) bool { return p.Role == spec.Pointer }),
	} {
		if err := phase(); err != nil {
			if errs = append(errs, err); !r.lenient || ctx.Err() != nil || r.session.Lost() {
				break
			}
		}
	}
	return errors.Join(errs...)
}

// risky reports whether a broker may answer the declaration by closing the whole connection.
func risky(p spec.Piece) bool {
	if p.Queue {
		return !p.Durable && !p.Exclusive
	}
	return !slices.Contains(spec.BuiltInTypes, p.Type)
}

func (r run) declare(ctx context.Context, line *link.Line, p spec.Piece) error {
	if risky(p) {
		return r.link.Aside(ctx, r.session, func(aside *link.Line) error { return r.declareOn(ctx, aside, p) })
	}
	return r.declareOn(ctx, line, p)
}

func (r run) declareOn(ctx context.Context, line *link.Line, p spec.Piece) error {
	declare := func() error {
		request := func(ch *amqp.Channel) error { return r.request(ctx, ch, p) }
		if p.Exclusive || p.Role != spec.User && p.Role != spec.Dead && p.Role != spec.Pointer {
			return line.Call(request)
		}
		return line.About(p.Name, conflictText+len(p.Name), request) // the value may quote the name again
	}
	err := patiently(ctx, declare)
	conflict := asConflict(p, err)
	if conflict == nil {
		return explain(p, err)
	}
	if p.Role == spec.Pointer && !r.lenient { // the destination has moved to another ladder
		return explain(p, line.Call(func(ch *amqp.Channel) error {
			if err := ch.ExchangeDelete(p.Name, false, false); err != nil {
				return err
			}
			return r.request(ctx, ch, p)
		}))
	}
	arg, value, ok := harmless(p, conflict)
	if !ok {
		return conflict
	}
	args := map[string]any{arg: value}
	for name, v := range p.Args {
		if name != arg {
			args[name] = v
		}
	}
	maps.DeleteFunc(args, func(name string, v any) bool { return name == arg && v == nil })
	p.Args = args
	err = declare()
	if other := asConflict(p, err); other != nil && other.Field != conflict.Field {
		return other
	} else if other != nil {
		return conflict
	}
	return explain(p, err)
}

func (r run) request(ctx context.Context, ch *amqp.Channel, p spec.Piece) error {
	if !p.Queue {
		return ch.ExchangeDeclare(p.Name, p.Type, p.Durable, p.AutoDelete, p.Internal, false, p.Args)
	}
	if !p.ServerNamed {
		_, err := ch.QueueDeclare(p.Name, p.Durable, p.AutoDelete, p.Exclusive, false, p.Args)
		return err
	}
	r.naming.Lock()
	defer r.naming.Unlock()
	if given, ok := r.names.Load(p.Name); ok && given.(givenName).session == r.session {
		if _, err := r.session.Count(ctx, given.(givenName).name); fault.Code(err) != amqp.NotFound { // it may have been auto-deleted
			return err
		}
	}
	q, err := ch.QueueDeclare("", p.Durable, p.AutoDelete, p.Exclusive, false, p.Args)
	if err == nil {
		r.names.Store(p.Name, givenName{q.Name, r.session})
	}
	return err
}

func (r run) bind(ctx context.Context, line *link.Line, l spec.Link) error {
	request := func(ch *amqp.Channel) error {
		if l.To.Queue {
			return ch.QueueBind(r.QueueName(l.To.Name), l.Key, l.Source, false, l.Args)
		}
		return ch.ExchangeBind(l.To.Name, l.Key, l.Source, false, l.Args)
	}
	err := patiently(ctx, func() error { return line.Call(request) })
	if fault.Code(err) != 0 {
		return fmt.Errorf("bind %s to %s with key %q: %w", l.To, route.Dest{Name: l.Source}, l.Key, err)
	}
	return err
}

// patiently repeats a request that failed over a piece that is being made or removed just now.
func patiently(ctx context.Context, request func() error) error {
	return backoff.Retry(func() error {
		err := request()
		if code := fault.Code(err); code != amqp.NotFound && code != amqp.ResourceLocked {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(backoff.WithMaxRetries(link.Backoff(), raceTries), ctx))
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
