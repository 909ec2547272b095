package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

const (
	// settling lets messages that are being routed arrive, and a binding reach the other nodes.
	settling = 250 * time.Millisecond
	// statsPatience is how long the statistics may take to show an empty queue.
	statsPatience = 20 * time.Second
	// shortLife is a TTL that could end before anyone has started the consumers again.
	shortLife = time.Minute
)

func settle(ctx context.Context) error {
	link.Sleep(ctx, settling)
	return context.Cause(ctx)
}

// vet finds what can be known to stand in the way before anything changes.
func (m *migration) vet(ctx context.Context) error {
	if err := m.findObstacle(ctx); err != nil {
		return fmt.Errorf("%s cannot be migrated: %w", m.want.Dest, err)
	}
	return nil
}

func (m *migration) findObstacle(ctx context.Context) error {
	if e := policyError(m.api.vhost, m.diff.rules.breaks(m.pieces())); e != nil {
		return fmt.Errorf("its messages would not be safe in the temporary queues: %w", e)
	}
	old, exists := m.diff.live.objects[m.want.Dest]
	if !exists {
		return nil
	}
	if conflict, err := m.conflicts(ctx, m.want); !conflict && !old.Exclusive {
		return err // the new queue is in place, and may have its consumers
	}
	const room = 4 // for the lock, the trial, the backlog and the arrivals
	switch d := m.diff; {
	case old.Exclusive || bool(old.AutoDelete) || old.Type == spec.Stream:
		return errors.New("the messages of an exclusive or auto-delete queue, or of a stream, cannot be moved safely: declare a new name")
	case m.want.Exclusive:
		return errors.New("an exclusive queue would go with this connection, and its messages too: declare a new name")
	case d.QueueLimit.Known && d.Queues.N+room > d.QueueLimit.N && !d.live.has(m.queue(backlog).Dest):
		return fmt.Errorf("it takes %d temporary queues, and the vhost has %s of %s: raise the limit", room, d.Queues, d.QueueLimit)
	}
	now, err := m.count(ctx, old.Name)
	if err != nil {
		return err
	}
	if now.Consumers > 0 {
		return consumed(now)
	}
	stats, err := m.api.queue(old.Name)
	if err != nil {
		return err
	}
	if stats.Messages.N != int64(now.Messages) {
		stats.Bytes = Count{} // out of date
	}
	_, unsealable := m.sealable()
	return errors.Join(unsealable, m.fits(int64(now.Messages), stats.Bytes.N), m.lasts(old, now.Messages), m.feeders(ctx))
}

func consumed(q link.Counts) error {
	return obstaclef("it has %s: stop them first; publishers that go through an exchange can keep running", counted(q.Consumers, "consumer"))
}

// fits checks that the new queue has room for the old one's messages.
func (m *migration) fits(messages, bytes int64) error {
	args := m.diff.rules.effective(m.want)
	for arg, n := range map[string]int64{spec.ArgMaxLength: messages, spec.ArgMaxBytes: bytes} {
		if limit, set := wire.AsInteger(args[arg]); set && n > limit {
			return obstaclef("its messages come to %d, and the new %s is %d: consume them first, or raise the limit", n, arg, limit)
		}
	}
	return nil
}

// lasts checks that the new queue would not delete the messages as soon as it has them.
func (m *migration) lasts(old object, messages int) error {
	before, after := m.diff.live.rules(nil).effective(old.piece(m.want.Dest)), m.diff.rules.effective(m.want)
	for _, arg := range []string{spec.ArgTTL, spec.ArgExpires} {
		ms, set := wire.AsInteger(after[arg])
		if !set || messages == 0 {
			continue
		}
		life := time.Duration(ms) * time.Millisecond
		was, had := wire.AsInteger(before[arg])
		dropped := arg == spec.ArgExpires || after[spec.ArgDeadExchange] == nil
		if dropped && life < shortLife && (!had || ms < was) {
			return fmt.Errorf("the new %s of %s would delete its %s before a consumer is back: consume them first", arg, route.Label(life), counted(messages, "message"))
		}
		m.diff.Notes = append(m.diff.Notes, fmt.Sprintf("%s: the %s of %s starts anew with the migration, so start the consumers in time", m.want.Dest, arg, route.Label(life)))
	}
	return nil
}

// feeders checks that no queue can dead-letter straight to this one while it is gone. One that
// dead-letters at least once holds its messages meanwhile.
func (m *migration) feeders(ctx context.Context) error {
	for _, dest := range m.diff.live.sorted() {
		if !dest.Queue || route.Own(dest.Name) {
			continue
		}
		args := m.diff.rules.effective(m.diff.live.objects[dest].piece(dest))
		if args[spec.ArgDeadExchange] != "" || args[spec.ArgDeadKey] != m.want.Name ||
			args[spec.ArgDeadStrategy] == spec.AtLeastOnce && args[spec.ArgOverflow] == spec.RejectPublish {
			continue
		}
		if q, err := m.count(ctx, dest.Name); err != nil {
			return err
		} else if q.Messages+q.Consumers > 0 {
			return fmt.Errorf("%s dead-letters straight to it, and would lose messages while it is replaced: "+
				"let that queue run empty and stop its consumers first", dest)
		}
	}
	return nil
}

// count asks until it has a sure answer.
func (c *Client) count(ctx context.Context, queue string) (link.Counts, error) {
	for range 60 {
		if q, err := c.conn.Link().Count(ctx, queue); q.Sure || err != nil {
			return q, err
		}
	}
	return link.Counts{}, fmt.Errorf("queue %q answers too slowly to be counted: try again when the broker is less busy", queue)
}

// idle checks that the old queue has no consumer, and no more than so many messages.
func (m *migration) idle(ctx context.Context, most int) error {
	q, err := m.count(ctx, m.want.Name)
	switch {
	case err != nil:
		return err
	case q.Consumers > 0:
		return consumed(q)
	case q.Messages > most:
		return errStillFed
	}
	return nil
}

var errStillFed = obstaclef("messages still reach it through the default exchange, which cannot be diverted: stop what publishes straight to it, and run this again")

// awaitQuiet watches the diverted queue until it has stopped growing.
func (m *migration) awaitQuiet(ctx context.Context) error {
	for range 6 {
		q, err := m.count(ctx, m.want.Name)
		if err != nil {
			return err
		}
		err = steps(ctx, settle, settle, func(ctx context.Context) error { return m.idle(ctx, q.Messages) })
		if !errors.Is(err, errStillFed) {
			return err
		}
	}
	return errStillFed
}

// awaitSettled waits until the statistics show the drained queue empty. Only they count the
// messages that a client has fetched and not settled, and dead letters that the queue still holds.
// Those from before the queue was diverted prove nothing.
func (m *migration) awaitSettled(ctx context.Context, diverted time.Time) error {
	deadline := time.Now().Add(m.patience)
	link.Sleep(ctx, time.Until(diverted.Add(m.renewal)))
	for {
		stats, err := m.api.queue(m.want.Name)
		if err == nil {
			err = steps(ctx, settle, func(ctx context.Context) error { return m.idle(ctx, 0) })
		}
		if err != nil || stats.Messages == known(0) && slices.Contains([]string{"running", "idle"}, stats.State) {
			return err
		}
		if time.Now().After(deadline) {
			return obstaclef("the broker does not show it as empty (unacknowledged: %s, held dead letters: %s, state: %s): "+
				"have its clients settle what they fetched, see `warren doctor`, and check that the management API collects statistics", stats.Unacked, stats.held(), stats.State)
		}
	}
}
