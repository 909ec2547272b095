package admin

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
)

// migration replaces one queue. It keeps no state but the broker's, and each step is safe to
// repeat, so after a crash it simply starts again.
type migration struct {
	*Client
	scaffoldOf
	api  *api
	diff *diff
	want spec.Piece

	progress     func(queue string, moved, total int)
	moved, total int
	backlogBytes int64
	plugs        int
}

func (c *Client) migration(a *api, d *diff, want spec.Piece, opts Options) *migration {
	return &migration{Client: c, scaffoldOf: scaffoldOf(want.Name), api: a, diff: d, want: want, progress: opts.Progress}
}

// obstacle is a reason to keep the old queue.
type obstacle struct{ error }

func obstaclef(format string, args ...any) error { return obstacle{fmt.Errorf(format, args...)} }

type step func(context.Context) error

func steps(ctx context.Context, all ...step) error {
	for _, next := range all {
		if err := next(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *migration) run(ctx context.Context) error {
	if err := m.lock(ctx); err != nil {
		return fmt.Errorf("migrate %s: %w", m.want.Dest, err)
	}
	defer m.unlock(ctx)

	err := steps(ctx, m.erect, m.unseal, m.replace)
	blocked, kept := errors.AsType[obstacle](err)
	if kept {
		err = m.unseal(ctx)
	}
	if err == nil { // the way back is the same for the new queue and the old
		err = steps(ctx, m.refill, m.reconnect, m.dismantle)
	}
	switch {
	case err != nil:
		return fmt.Errorf("the migration of %s is unfinished: %w\nIts messages wait in %s and %s; run `warren apply --migrate` again to finish it",
			m.want.Dest, errors.Join(blocked.error, err), m.name(backlog), m.name(arrivals))
	case kept:
		return fmt.Errorf("%s was not replaced, and has its messages and bindings: %w", m.want.Dest, blocked.error)
	}
	return nil
}

// lock waits a little, since the broker takes a moment to notice that a process has died.
func (m *migration) lock(ctx context.Context) error {
	const tries = 12
	return backoff.Retry(func() error {
		err := m.call(ctx, func(ch *amqp.Channel) error {
			_, err := ch.QueueDeclare(m.name(lock), false, false, true, false, amqp.Table{spec.ArgType: spec.Classic})
			return err
		})
		if fault.Code(err) == amqp.ResourceLocked {
			return errors.New("another process is migrating it: let that finish")
		}
		return backoff.Permanent(err)
	}, backoff.WithContext(backoff.WithMaxRetries(backoff.NewConstantBackOff(settling), tries), ctx))
}

func (m *migration) unlock(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_ = m.remove(ctx, m.queue(lock)) // it goes with the connection at the latest
}

func (m *migration) declare(ctx context.Context, pieces []spec.Piece, links ...spec.Link) error {
	return m.declarer().Declare(ctx, &spec.Plan{Pieces: pieces, Links: links})
}

func (m *migration) remove(ctx context.Context, p spec.Piece) error {
	return m.call(ctx, func(ch *amqp.Channel) error {
		if !p.Queue {
			return ch.ExchangeDelete(p.Name, false, false)
		}
		_, err := ch.QueueDelete(p.Name, false, false, false)
		return err
	})
}

// erect declares the temporary pieces.
func (m *migration) erect(ctx context.Context) error {
	pieces := slices.DeleteFunc(m.pieces(), func(p spec.Piece) bool { return p.Name == m.name(trial) })
	for i, p := range pieces {
		if p.Dest != m.queue(arrivals).Dest {
			continue
		}
		// A message whose own expiration ends here goes where the queue would have sent it.
		effective := m.diff.rules.effective(m.want)
		for _, arg := range []string{spec.ArgDeadExchange, spec.ArgDeadKey} {
			if value, set := effective[arg]; set && effective[spec.ArgDeadExchange] != nil {
				p.Args[arg] = value
			}
		}
		pieces[i].Existing = m.diff.live.has(p.Dest) // an earlier run may have had another file
	}
	return m.declare(ctx, pieces, m.link(backlog, m.name(backlog)), m.link(arrivals, m.name(arrivals)))
}

// replace leaves the queue with its new settings, unless it meets an obstacle.
func (m *migration) replace(ctx context.Context) error {
	old, err := m.conflicts(ctx, m.want)
	if err == nil && old {
		err = steps(ctx, m.try, m.divert, m.empty, m.seal, m.lock, m.retire, m.unseal)
	}
	if err != nil {
		return err
	}
	return m.declare(ctx, []spec.Piece{m.want})
}

func (m *migration) try(ctx context.Context) error {
	p := m.want
	p.Name = m.name(trial)
	if err := m.remove(ctx, p); err != nil {
		return err
	}
	if err := m.declare(ctx, []spec.Piece{p}); fault.Code(err) != 0 {
		return obstaclef("the broker refuses the new settings: %w", err)
	} else if err != nil {
		return err
	}
	return m.remove(ctx, p)
}

// direct lists the queue's bindings, other than a migration's.
func (m *migration) direct() ([]binding, error) {
	all, err := m.api.bindings("queues", "/"+url.PathEscape(m.want.Name)+"/bindings")
	return slices.DeleteFunc(all, func(b binding) bool { return b.Source == m.name(gate) || b.Source == m.name(back) }), err
}

// divert hands the queue's bindings to the gate, and then shuts the gate. While both ways lead to
// the queue, the broker gives it one copy.
func (m *migration) divert(ctx context.Context) error {
	direct, err := m.direct()
	if err != nil {
		return err
	}
	if len(direct) > 0 {
		links := make([]spec.Link, len(direct))
		for i, b := range direct {
			links[i] = b.link()
			links[i].To = m.exchange(gate).Dest
		}
		err = steps(ctx, m.open, settle,
			func(ctx context.Context) error { return m.declare(ctx, nil, links...) }, settle,
			func(ctx context.Context) error { return m.unbind(ctx, m.api, direct) }, settle)
	}
	if err != nil {
		return err
	}
	return m.unbind(ctx, m.api, []binding{{Source: m.name(gate), Destination: m.want.Name}})
}

func (m *migration) open(ctx context.Context) error {
	return m.declare(ctx, nil, m.link(gate, m.want.Name))
}

// empty moves the old queue's messages to the backlog, and makes sure that no more come.
func (m *migration) empty(ctx context.Context) error {
	diverted := time.Now()
	if err := m.awaitQuiet(ctx); err != nil {
		return err
	}
	if err := m.expect(ctx, m.want.Name, m.want.Name, m.name(backlog), m.name(arrivals)); err != nil {
		return err
	}
	if err := m.drainAll(ctx, m.want.Name, backlog); err != nil {
		return err
	}
	if err := m.awaitSettled(ctx, diverted); err != nil {
		return err
	}
	n, err := m.count(ctx, m.name(backlog))
	if err != nil {
		return err
	}
	return m.fits(int64(n.Messages), m.backlogBytes)
}

// retire deletes the old queue, after a last look.
func (m *migration) retire(ctx context.Context) error {
	direct, err := m.direct()
	if err != nil {
		return err
	}
	if len(direct) > 0 {
		return obstaclef("it was bound to exchange %q meanwhile: stop the programs that declare it, and run this again", direct[0].Source)
	}
	if err := m.idle(ctx, m.plugs); err != nil {
		return err
	}
	// A quorum queue answers the conditions by closing the connection.
	classic := m.diff.live.objects[m.want.Dest].Type == spec.Classic
	lost := make(chan int, 1)
	s, err := m.conn.Link().Session(ctx) // and no second try, for which the last look would be too old
	if err != nil {
		return err
	}
	err = s.Do(ctx, func(line *link.Line) error {
		return line.Call(func(ch *amqp.Channel) error {
			n, err := ch.QueueDelete(m.want.Name, classic, classic, false)
			lost <- n
			return err
		})
	})
	if fault.Code(err) == amqp.PreconditionFailed {
		return obstaclef("it came into use at the last moment: stop its consumers and direct publishers, and run this again: %w", err)
	} else if err != nil {
		return err
	}
	if n := <-lost - m.plugs; n > 0 {
		return fmt.Errorf("%s reached it through the default exchange in the instant of its deletion, and went with it", counted(n, "message"))
	}
	return nil
}

// refill returns the backlog, and then the arrivals, until few enough are left to open the gate.
func (m *migration) refill(ctx context.Context) error {
	if err := m.declare(ctx, nil, m.link(back, m.want.Name)); err != nil {
		return err
	}
	if err := m.expect(ctx, m.name(backlog), m.name(arrivals)); err != nil {
		return err
	}
	if err := m.drainAll(ctx, m.name(backlog), back); err != nil {
		return err
	}
	for before := -1; ; {
		n, err := m.drain(ctx, m.name(arrivals), back)
		if err != nil {
			return err
		}
		if n == 0 || before >= 0 && n >= before { // publishers keep pace, so waiting gains no more order
			return m.open(ctx)
		}
		before = n
	}
}

// reconnect gives the queue its bindings back.
func (m *migration) reconnect(ctx context.Context) error {
	if _, err := m.drain(ctx, m.name(arrivals), back); err != nil { // at once, since newer messages are passing these
		return err
	}
	kept, err := m.api.bindings("exchanges", "/"+url.PathEscape(m.name(gate))+"/bindings/destination")
	if err != nil {
		return err
	}
	links := make([]spec.Link, len(kept))
	for i, b := range kept {
		links[i] = b.link()
		links[i].To = m.want.Dest
	}
	return m.declare(ctx, nil, links...)
}

// dismantle removes the temporary pieces, once nothing can be on its way to them.
func (m *migration) dismantle(ctx context.Context) error {
	err := steps(ctx, settle, func(ctx context.Context) error { return m.remove(ctx, m.exchange(gate)) }, settle)
	if err == nil {
		err = errors.Join(m.drainAll(ctx, m.name(backlog), back), m.drainAll(ctx, m.name(arrivals), back))
	}
	for _, p := range m.pieces() {
		if err == nil {
			err = m.remove(ctx, p)
		}
	}
	return err
}
