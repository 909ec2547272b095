// Package declare makes a plan real on a broker, and again after a reconnect.
package declare

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// Declarer declares over the consuming link, which owns exclusive queues and which alarms do not block.
type Declarer struct {
	link *link.Link
	log  *slog.Logger

	mu       sync.Mutex
	declared spec.Plan

	naming sync.Mutex
	names  sync.Map // a server-named queue's handle, to its givenName
}

type givenName struct {
	name    string
	session *link.Session
}

// New returns a Declarer that has declared nothing.
func New(l *link.Link, log *slog.Logger) *Declarer { return &Declarer{link: l, log: log} }

// QueueName returns the broker's name for a queue, which differs only for a server-named one.
func (d *Declarer) QueueName(name string) string {
	if given, ok := d.names.Load(name); ok {
		return given.(givenName).name
	}
	return name
}

// Declared reports whether Replay declares dest.
func (d *Declarer) Declared(dest route.Dest) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.declared.Pieces, func(p spec.Piece) bool { return p.Dest == dest && !p.Existing })
}

// Declare finds every conflict first, changes nothing if there is one, and remembers the plan for Replay.
func (d *Declarer) Declare(ctx context.Context, plan *spec.Plan) error {
	return d.link.Retry(ctx, func(s *link.Session) error {
		r := run{Declarer: d, session: s}
		missing, err := r.check(ctx, plan)
		if err == nil {
			err = r.apply(ctx, missing, plan.Links)
		}
		if err != nil {
			return err
		}
		d.mu.Lock()
		d.declared.Merge(plan)
		d.mu.Unlock()
		if s.Lost() { // the next session's replay may have missed this plan
			return amqp.ErrClosed
		}
		return nil
	})
}

// Conflicts reports the user's pieces that exist with other settings, each as a *Conflict, and those
// marked as existing that do not. It declares again what exists, which changes nothing.
func (d *Declarer) Conflicts(ctx context.Context, plan *spec.Plan) error {
	return d.link.Retry(ctx, func(s *link.Session) error {
		_, err := run{Declarer: d, session: s}.check(ctx, plan)
		return err
	})
}

// check returns the pieces that are still to be declared.
func (r run) check(ctx context.Context, plan *spec.Plan) ([]spec.Piece, error) {
	var present sync.Map
	theirs := filter(plan.Pieces, func(p spec.Piece) bool { return (p.Role == spec.User || p.Role == spec.Dead) && !p.ServerNamed })
	err := each(ctx, r, theirs, func(line *link.Line, p spec.Piece) error {
		exists, err := line.Exists(p.Queue, p.Name)
		switch {
		case fault.Code(err) == amqp.AccessRefused:
			return nil // declaring or binding will say so, if it matters
		case err != nil:
			return err
		case !exists && p.Existing:
			return Absent(p.Dest)
		case !exists && p.Type == route.PluginType && p.Args[spec.ArgDelayedType] == "topic" && r.session.Version >= 402:
			return fmt.Errorf("%s: from RabbitMQ 4.2 the plugin's own topic routing can drop every message: declare an ordinary "+
				"topic exchange, delayed with delay.Ladder() or delay.Plugin() (`delay: ladder` or `delay: plugin` in a file)", p.Dest)
		case p.Existing && p.SeesRoute && !spec.BuiltIn(p.Name):
			return checkLiveType(line, p)
		case !exists || p.Existing:
			return nil
		}
		present.Store(p.Dest, true)
		return r.declare(ctx, line, p)
	})
	return filter(plan.Pieces, func(p spec.Piece) bool {
		_, ok := present.Load(p.Dest)
		return !ok
	}), err
}

// Missing returns the pieces that the broker does not have. It takes those that the account may
// not ask about to be there.
func (d *Declarer) Missing(ctx context.Context, pieces []spec.Piece) (missing []spec.Piece, err error) {
	err = d.link.Retry(ctx, func(s *link.Session) error {
		missing, err = run{Declarer: d, session: s}.missing(ctx, pieces)
		return err
	})
	return missing, err
}

func (r run) missing(ctx context.Context, pieces []spec.Piece) ([]spec.Piece, error) {
	var absent sync.Map
	var count atomic.Int64
	err := each(ctx, r, pieces, func(line *link.Line, p spec.Piece) error {
		exists, err := line.Exists(p.Queue, r.QueueName(p.Name))
		if fault.Code(err) == amqp.AccessRefused {
			return nil
		}
		if err == nil && !exists {
			absent.Store(p.Dest, true)
			count.Add(1)
		}
		return err
	})
	if err != nil || count.Load() == 0 {
		return nil, err
	}
	return filter(pieces, func(p spec.Piece) bool {
		_, ok := absent.Load(p.Dest)
		return ok
	}), nil
}

// Replay declares again on s whatever was declared before. A piece that an operator has changed
// meanwhile is logged and used as it is. Exclusive queues are declared only on their owner's session.
func (d *Declarer) Replay(ctx context.Context, s *link.Session, owner bool) {
	d.mu.Lock()
	pieces, links := slices.Clone(d.declared.Pieces), slices.Clone(d.declared.Links)
	d.mu.Unlock()
	r := run{Declarer: d, session: s, lenient: true}

	// Pointers are declared last, so where they have lasted, so have the ladder's hundreds of pieces.
	gone, err := r.missing(ctx, filter(pieces, func(p spec.Piece) bool { return p.Role == spec.Pointer }))
	skipped := map[route.Dest]bool{}
	pieces = filter(pieces, func(p spec.Piece) bool {
		skipped[p.Dest] = p.Exclusive && !owner
		return !skipped[p.Dest] && (len(gone) > 0 || p.Role != spec.Ladder && p.Role != spec.Pointer)
	})
	links = filter(links, func(l spec.Link) bool { return !skipped[l.To] && (len(gone) > 0 || l.Role != spec.Ladder) })

	if err = errors.Join(err, r.apply(ctx, pieces, links)); err != nil && ctx.Err() == nil && !s.Lost() {
		d.log.Warn("could not declare everything again; using what the broker has", "error", err)
	}
}
