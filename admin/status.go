package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// Status is what waits in a vhost. The counts are the broker's statistics, which are a few seconds
// old and absent for a new queue. A total is unknown if one of its parts is.
type Status struct {
	Vhost string `json:"vhost"`
	// Queues lists the users' queues by name. A dead-letter queue shows as its work queue's Dead.
	Queues []QueueStatus `json:"queues"`
	// Delays lists the ladders, and each destination's exit, chain or plugin exchange.
	Delays []DelayStatus `json:"delays"`

	// Pending counts the delayed messages and retries that are not due yet.
	Pending Count `json:"pending"`
	// Held counts those that are due, and that their destination has not taken.
	Held Count `json:"held"`
	// Parked counts those that were due and had no route, or that reached a consumer far too early.
	Parked Count `json:"parked"`
	// Dead counts the messages in dead-letter queues.
	Dead Count `json:"dead"`
}

// QueueStatus is the state of one queue.
type QueueStatus struct {
	Name      string `json:"name"`
	Type      string `json:"type"`
	Ready     Count  `json:"ready"`
	Unacked   Count  `json:"unacked"`
	Consumers Count  `json:"consumers"`
	// Held counts the queue's own dead letters that nothing has taken yet.
	Held Count `json:"held"`
	// Dead is the depth of the queue's dead-letter queue, and nil if it has none.
	Dead *Count `json:"dead,omitempty"`
}

// DelayStatus is the state of one place where delayed messages wait.
type DelayStatus struct {
	// Kind is ladder, exit, fixed or plugin. An exit leads from a ladder to one destination.
	Kind string `json:"kind"`
	// Name is the prefix of a ladder's queues, or else the name of the queue or exchange.
	Name    string `json:"name"`
	Pending Count  `json:"pending"`
	Held    Count  `json:"held"`
}

// Status counts what waits. It takes one request for each 500 queues or exchanges.
func (c *Client) Status(ctx context.Context) (*Status, error) {
	a, err := c.api(ctx)
	if err != nil {
		return nil, err
	}
	var queues, exchanges []object
	var both errgroup.Group
	both.Go(func() (err error) { queues, err = a.objects("queues", counts); return err })
	both.Go(func() (err error) { exchanges, err = a.objects("exchanges", shapes); return err })
	if err := both.Wait(); err != nil {
		return nil, err
	}
	s := summarize(queues, exchanges)
	s.Vhost = a.vhost
	return s, nil
}

func summarize(queues, exchanges []object) *Status {
	s := &Status{Queues: []QueueStatus{}, Delays: []DelayStatus{}, Pending: known(0), Held: known(0), Parked: known(0), Dead: known(0)}
	slices.SortFunc(queues, func(x, y object) int { return strings.Compare(x.Name, y.Name) })
	rows, places := map[string]int{}, map[string]int{}
	wait := func(kind, name string, pending, held Count) {
		s.Pending, s.Held = s.Pending.plus(pending), s.Held.plus(held)
		if i, ok := places[name]; ok && kind == "ladder" {
			s.Delays[i].Pending, s.Delays[i].Held = s.Delays[i].Pending.plus(pending), s.Delays[i].Held.plus(held)
			return
		}
		places[name], s.Delays = len(s.Delays), append(s.Delays, DelayStatus{kind, name, pending, held})
	}
	for _, q := range queues {
		work, isDead := strings.CutSuffix(q.Name, route.DeadSuffix)
		row, hasWork := rows[work]
		kind, ladder, _ := classify(queueNamed(q.Name))
		switch {
		case q.Name == route.Parked:
			s.Parked = q.Messages
		case q.waits() && kind == route.Ladder:
			wait("ladder", route.Prefix(ladder)+"*", q.Ready.plus(q.Unacked), q.held())
		case q.waits() && kind == route.Fixed:
			wait("fixed", q.Name, q.Ready.plus(q.Unacked), q.held())
		case q.waits():
			wait("exit", q.Name, known(0), q.Messages) // all that has left the ladder is due
		case isDead && hasWork:
			s.Queues[row].Dead, s.Dead = new(q.Messages), s.Dead.plus(q.Messages)
		default:
			rows[q.Name] = len(s.Queues)
			s.Queues = append(s.Queues, QueueStatus{
				Name: q.Name, Type: cmp.Or(q.Type, spec.Classic), Ready: q.Ready, Unacked: q.Unacked, Consumers: q.Consumers, Held: q.held(),
			})
		}
	}
	for _, e := range exchanges {
		if e.Type == route.PluginType {
			wait("plugin", e.Name, e.Delayed, known(0))
		}
	}
	return s
}
