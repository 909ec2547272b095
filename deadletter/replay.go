package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/wire"
)

// grace is how long copies that are on their way may still be confirmed after the context has ended.
const grace = 5 * time.Second

// Replay sends the matching messages back. A dead letter goes to the queue in which it failed and
// to no other, whatever its headers say, with fresh attempts and its first exchange and key. A
// parked message goes on to its destination, with the delay that it has left, if the destination
// can keep that.
//
// A message that cannot be sent stays, and the error tells of the first. If the work queue is
// missing or full, Replay stops.
func (q *Queue) Replay(ctx context.Context, opts Options) (Result, error) {
	r, err := q.newReplay(opts)
	if err != nil {
		return Result{}, err
	}
	return r.outcome(q.walk(ctx, opts, q.belongsHome, func(batch []entry) error { return r.send(ctx, batch) }))
}

func (q *Queue) belongsHome(m *wire.Message) bool {
	return !q.raw || m.Dead == nil || m.Dead.Queue == q.home
}

type replay struct {
	*Queue
	dryRun bool
	failed int
	first  error
}

func (q *Queue) newReplay(opts Options) (*replay, error) {
	if q.raw && q.home == "" {
		return nil, fmt.Errorf("queue %q belongs to no work queue, and a header can be forged: name the queue to replay to", q.name)
	}
	return &replay{Queue: q, dryRun: opts.DryRun}, nil
}

// send takes each message whose copy is confirmed. Its error ends the replay.
func (r *replay) send(ctx context.Context, batch []entry) (stop error) {
	// An interrupt that cut the wait for confirms short would leave both copy and original.
	sending, cancel := link.Outlast(ctx, grace)
	defer cancel()
	outcomes := make([]func() error, len(batch))
	for i := range batch {
		if e, err := r.envelope(batch[i].Message); err != nil {
			outcomes[i] = func() error { return err }
		} else if !r.dryRun {
			outcomes[i] = r.conn.Send(sending, e, nil).Wait
		}
	}
	for i, wait := range outcomes {
		if wait == nil {
			continue
		}
		err := wait()
		if err == nil {
			batch[i].take()
			continue
		}
		if errors.Is(err, send.ErrNotAttached) {
			err = fmt.Errorf("it is not due until %s, so replay it then, or give it a way to wait: %w", batch[i].Due.Format(time.RFC3339), err)
		}
		if r.fail(&batch[i], err); r.name != Parked && !errors.Is(err, fault.ErrInvalid) {
			stop = cmp.Or(stop, err)
		}
	}
	return stop
}

func (r *replay) envelope(m wire.Message) (*wire.Envelope, error) {
	m.Dead = nil
	if r.name != Parked {
		m.Retries, m.RetryQueue, m.Due = 0, "", time.Time{}
		return wire.CopyTo(r.home, m), nil
	}
	if m.To.Name == "" || route.Own(m.To.Name) {
		return nil, errors.New(`it names no destination: export it, set "to", and replay the export`)
	}
	return wire.Resume(m), nil
}

func (r *replay) fail(e *entry, err error) {
	if r.failed++; r.first == nil {
		r.first = fmt.Errorf("message %q: %w", e.ShownID(), err)
	}
}

func (r *replay) outcome(result Result, err error) (Result, error) {
	if result.Failed = r.failed; err == nil && r.first != nil {
		err = fmt.Errorf("%d could not be replayed; the first is %w", r.failed, r.first)
	}
	return result, err
}
