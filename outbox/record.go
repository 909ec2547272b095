package outbox

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/wire"
)

// gather is how long outcomes collect before they are written, so that they share a transaction.
const gather = 10 * time.Millisecond

var errNoAnswer = errors.New("the broker did not answer in time")

// outcome is how the sending of a row ended. attempts does not count this one.
type outcome struct {
	id       int64
	attempts int
	err      error
}

func (o outcome) with(err error) outcome {
	o.err = err
	return o
}

// flight is the rows that a relay has claimed and not yet recorded.
type flight struct {
	wake chan struct{}

	mu       sync.Mutex
	held     map[int64]struct{}
	outcomes []outcome
}

// hold adds the rows and returns them, but for those that it had: their lease ran out in its hands.
func (f *flight) hold(batch []claimed) []claimed {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(batch, func(row claimed) bool {
		_, had := f.held[row.id]
		f.held[row.id] = struct{}{}
		return had
	})
}

func (f *flight) size() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.held)
}

func (f *flight) ids() []int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.held))
}

func (f *flight) report(o outcome) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.outcomes = append(f.outcomes, o)
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// reported returns the outcomes so far. They stay until they are dropped.
func (f *flight) reported() []outcome {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.outcomes
}

// drop forgets the first n outcomes, and their rows.
func (f *flight) drop(n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, o := range f.outcomes[:n] {
		delete(f.held, o.id)
	}
	f.outcomes = f.outcomes[n:]
}

// recordAll writes outcomes and renews leases until fed is closed and no row is held, or ctx ends.
func (r *relay) recordAll(ctx context.Context, fed <-chan struct{}) (err error) {
	renewal := time.NewTicker(lease / 4)
	defer renewal.Stop()
	for fed != nil || r.flight.size() > 0 {
		var renew []int64
		select {
		case <-fed:
			fed = nil
		case <-r.flight.wake:
			link.Sleep(ctx, gather)
		case <-renewal.C:
			renew = r.flight.ids()
		case <-ctx.Done():
			return errors.Join(errors.New("the database did not record the last outcomes in time"), err)
		}
		if outcomes := r.flight.reported(); len(outcomes)+len(renew) > 0 {
			err = r.recordOnce(ctx, outcomes, renew)
			r.note(ctx, err)
		}
	}
	return nil
}

func (r *relay) recordOnce(ctx context.Context, outcomes []outcome, renew []int64) error {
	c := r.judge(outcomes)
	c.renewed = renew
	ctx, cancel := context.WithTimeout(ctx, databasePatience)
	defer cancel()
	if err := r.record(ctx, c); err != nil {
		return err
	}
	r.flight.drop(len(outcomes))
	if r.confirmed += len(c.confirmed); r.progress != nil && len(c.confirmed) > 0 {
		r.progress(r.confirmed)
	}
	for s, ids := range c.setBack {
		if s.state == Failed {
			r.failed += len(ids)
			r.log.Error("gave up on outbox rows", "rows", len(ids), "first", ids[0], "attempts", s.attempts, "error", s.reason)
		} else if s.attempts == 1 {
			r.log.Warn("outbox rows could not be sent, and will be tried again", "rows", len(ids), "first", ids[0], "error", s.reason)
		}
	}
	return nil
}

// judge decides what becomes of each row.
func (r *relay) judge(outcomes []outcome) changes {
	c := changes{setBack: map[setback][]int64{}}
	waits := map[int]time.Duration{} // by attempt, so that rows which failed alike share a statement
	for _, o := range outcomes {
		s := setback{state: Failed, attempts: o.attempts + 1}
		switch {
		case o.err == nil:
			c.confirmed = append(c.confirmed, o.id)
			continue
		case errors.Is(o.err, fault.ErrInvalid):
		case r.spool != "" || interrupted(o.err) && !r.unanswered(o.err):
			if !interrupted(o.err) || r.spool != "" && errors.Is(o.err, errNoAnswer) {
				r.stop(o.err) // to go on would put the rest of the spool ahead of this row
			}
			c.released = append(c.released, o.id)
			continue
		case interrupted(o.err):
			s = setback{state: Pending, attempts: o.attempts, wait: sendPatience}
		default:
			if wait, again := r.cfg.Retry.Next(s.attempts); again {
				if _, known := waits[s.attempts]; !known {
					waits[s.attempts] = wait
				}
				s.state, s.wait = Pending, waits[s.attempts]
			}
		}
		s.reason = strings.ReplaceAll(wire.ErrorText(o.err), "\x00", "") // PostgreSQL's text has no NUL
		c.setBack[s] = append(c.setBack[s], o.id)
	}
	return c
}

// interrupted reports whether err is no verdict of the broker's on the message.
func interrupted(err error) bool {
	return errors.Is(err, errNoAnswer) || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) ||
		errors.Is(err, fault.ErrClosed)
}

// unanswered reports whether a broker that is up has left a message unconfirmed, as it does when
// a queue has lost its majority. Such a row steps aside for the others.
func (r *relay) unanswered(err error) bool {
	return errors.Is(err, errNoAnswer) && errors.Is(err, fault.ErrUnknown) && r.conn.CanPublish()
}
