// Package deadletter looks at, replays, exports and removes the messages that consumers gave up on,
// those that the broker dead-lettered, and the delayed messages that were parked.
//
// Each call covers only the messages that are in the queue when it starts, takes little memory however
// many they are, and outlasts a lost connection and the broker's consumer timeout. Whatever it does
// not remove stays, in order. A message is removed only after its copy is confirmed, so a crash can
// leave both, under one id, but never neither.
package deadletter

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/drain"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// Parked is the name of the queue for delayed messages that had no route when they were due,
// or that reached a consumer far ahead of that time.
const Parked = route.Parked

// ErrNoDeadQueue means that a queue exists, but is neither a work queue nor its dead queue.
var ErrNoDeadQueue = errors.New("it is not a work queue and has no dead queue")

// Queue is a queue of dead letters. One call hides its messages from another that runs meanwhile.
type Queue struct {
	conn *core.Conn
	name string
	home string // where replays go
	raw  bool
}

// Open finds the dead letters of a work queue. Both "orders" and "orders.dead" mean the queue
// orders.dead, and never the live one. It also takes [Parked].
func Open(ctx context.Context, conn *warren.Conn, name string) (*Queue, error) {
	q := &Queue{conn: (*core.Conn)(conn), name: name}
	if name == Parked {
		return q, q.mustExist(ctx)
	}
	// This comes first, since a live work queue's own name may end in .dead.
	found, err := q.exists(ctx, name+route.DeadSuffix)
	if err != nil {
		return nil, err
	}
	if found {
		q.name, q.home = name+route.DeadSuffix, name
		return q, nil
	}
	if err := q.mustExist(ctx); err != nil {
		return nil, err
	}
	if q.home, found = strings.CutSuffix(name, route.DeadSuffix); !found || q.home == "" {
		return nil, fmt.Errorf("queue %q: %w", name, ErrNoDeadQueue)
	}
	return q, nil
}

// OpenRaw takes any queue as it is named, such as the target of your own dead-letter exchange.
// Replays go to the queue replayTo, which may be empty if there will be none; messages that name
// another queue as the one they died in are not replayed.
//
// A quorum queue counts each look toward its delivery limit, and then deletes the message. So unless
// warren declared it without a limit, the messages that a call leaves there are replaced by confirmed
// copies, in order. Those keep their key, body and headers, but not their exchange or their age.
func OpenRaw(ctx context.Context, conn *warren.Conn, name, replayTo string) (*Queue, error) {
	q := &Queue{conn: (*core.Conn)(conn), name: name, home: replayTo, raw: name != Parked}
	if replayTo != "" && (replayTo == name || name == Parked || route.Own(replayTo)) {
		return nil, fmt.Errorf("cannot replay %q to %q: name the queue in which the messages failed", name, replayTo)
	}
	return q, q.mustExist(ctx)
}

// Name returns the name of the queue that holds the dead letters.
func (q *Queue) Name() string { return q.name }

func (q *Queue) exists(ctx context.Context, name string) (found bool, err error) {
	if name == "" || len(name) > 255 {
		return false, nil
	}
	answer := make(chan bool, 1)
	err = q.conn.Link().Retry(ctx, func(s *link.Session) error {
		return s.Do(ctx, func(line *link.Line) error {
			found, err := line.Exists(true, name)
			if err == nil {
				answer <- found
			}
			return err
		})
	})
	if err != nil {
		return false, fmt.Errorf("look for queue %q: %w", name, err)
	}
	return <-answer, nil
}

func (q *Queue) mustExist(ctx context.Context) error {
	found, err := q.exists(ctx, q.name)
	if err == nil && !found {
		err = fmt.Errorf("vhost %q has no queue %q", q.conn.Vhost(), q.name)
	}
	return err
}

// Options adjust a call. The zero value covers every message, as fast as it can.
type Options struct {
	Filter
	// Limit is the most messages to cover, of those that match.
	Limit int
	// Rate is the most messages to cover in a second.
	Rate float64
	// DryRun counts what a replay or a purge would cover, and changes nothing.
	DryRun bool
	// Progress is told from time to time how many of the queue's messages have been gone through.
	Progress func(done, total int)
}

// Result counts a call's messages. It is valid beside an error too.
type Result struct {
	// Total were in the queue at the start, and Matched of them were covered.
	Total   int `json:"total"`
	Matched int `json:"matched"`
	// Removed were replayed or purged.
	Removed int `json:"removed"`
	// Failed could not be replayed, and are still in the queue.
	Failed int `json:"failed"`
	// Missing counts the lines of an export whose original was not in the queue, and Restored those
	// of them that were sent all the same.
	Missing  int `json:"missing,omitempty"`
	Restored int `json:"restored,omitempty"`
}

// entry is a message in hand.
type entry struct {
	wire.Message
	take func()
}

// walk hands over the messages that match the filter and also, if it is given, wanted.
func (q *Queue) walk(ctx context.Context, opts Options, wanted func(*wire.Message) bool, handle func([]entry) error) (Result, error) {
	matches, err := q.matcher(opts.Filter)
	if err != nil {
		return Result{}, err
	}
	var batch []entry
	walk := drain.Options{Limit: opts.Limit, Rate: opts.Rate, Select: func(d *drain.Message) bool {
		m := q.read(d)
		selected := (wanted == nil || wanted(&m)) && matches(&m)
		if selected {
			batch = append(batch, entry{m, d.Take})
		}
		return selected
	}}
	if opts.DryRun {
		walk.Rate = 0
	}
	if opts.Progress != nil {
		walk.Progress = func(t drain.Tally) { opts.Progress(t.Seen, t.Total) }
	}
	tally, err := drain.Walk(ctx, q.conn, q.name, walk, func(context.Context, []*drain.Message) error {
		defer func() { batch = nil }()
		return handle(batch)
	})
	return Result{Total: tally.Total, Matched: tally.Handed, Removed: tally.Taken}, err
}

// read sees through the dead-letter exchange to where the message was first published.
func (q *Queue) read(d *drain.Message) wire.Message {
	m := d.Read()
	if m.Dead != nil && q.name != Parked {
		m.Exchange, m.Key = m.Dead.Exchange, m.Dead.Key
	}
	return m
}

// Each calls f with each matching message, oldest first, and removes none. An error from f ends it.
func (q *Queue) Each(ctx context.Context, opts Options, f func(Letter) error) (Result, error) {
	return q.walk(ctx, opts, nil, func(batch []entry) error {
		for i := range batch {
			if err := f(q.letter(&batch[i].Message)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Purge removes the matching messages for good.
func (q *Queue) Purge(ctx context.Context, opts Options) (Result, error) {
	return q.walk(ctx, opts, nil, func(batch []entry) error {
		for _, e := range batch {
			if !opts.DryRun {
				e.take()
			}
		}
		return nil
	})
}
