package warrentest

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/drain"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

// room is a queue in which messages wait: a rung of a ladder, a fixed delay, or an exit.
type room struct {
	name   string
	ttl    time.Duration
	rung   bool
	ladder string
}

// rooms are a vhost's, in the order in which a message can pass through them.
type rooms struct {
	conn *core.Conn
	all  []room
}

// waiting is a message in a room.
type waiting struct {
	wire.Message
	room room
}

func (b *Broker) rooms(conn *core.Conn) (*rooms, error) {
	var queues []struct {
		Name      string
		Arguments map[string]any
	}
	if err := b.get("queues", "", url.Values{"disable_stats": {"true"}, "columns": {"name,arguments"}}, &queues); err != nil {
		return nil, err
	}
	rs := &rooms{conn: conn}
	for _, q := range queues {
		if millis, ok := q.Arguments[spec.ArgTTL].(float64); ok && route.Own(q.Name) {
			r := room{name: q.Name, ttl: time.Duration(millis) * time.Millisecond}
			r.ladder, r.rung = strings.CutSuffix(q.Name, route.Wait("", r.ttl))
			r.ladder = strings.TrimSuffix(r.ladder, ".")
			rs.all = append(rs.all, r)
		}
	}
	slices.SortFunc(rs.all, func(a, b room) int { return cmp.Compare(b.ttl, a.ttl) })
	return rs, nil
}

func (b *Broker) reachableRooms(conn *core.Conn) (*rooms, error) {
	var exchanges []struct{ Name, Type string }
	if err := b.get("exchanges", "", url.Values{"disable_stats": {"true"}}, &exchanges); err != nil {
		return nil, err
	}
	for _, e := range exchanges {
		if e.Type == route.PluginType {
			return nil, fmt.Errorf("exchange %q keeps its messages inside the delayed-message plugin, where they can be "+
				"neither listed nor moved: use delay.Ladder() in this test", e.Name)
		}
	}
	return b.rooms(conn)
}

// gather returns the waiting messages in due order, and removes them from the broker if take is set.
// A message between two rooms is in neither, so it looks at least twice.
func (rs *rooms) gather(ctx context.Context, take bool) (all []waiting, err error) {
	type identity struct {
		id  string
		to  route.Dest
		due int64
	}
	const mostSweeps = 5 // beyond which someone is still publishing
	known := map[identity]bool{}
	for sweeps, before := 1, 0; ; sweeps, before = sweeps+1, len(all) {
		var quiet string
		quiet, err = rs.sweep(ctx, take, func(w waiting) {
			if id := (identity{w.ID, w.To, w.Due.UnixMilli()}); take || !known[id] {
				known[id], all = true, append(all, w)
			}
		})
		if err != nil || sweeps == mostSweeps || sweeps > 1 && len(all) == before {
			break
		}
		if err = rs.letHopsLand(ctx, quiet); err != nil {
			break
		}
	}
	slices.SortStableFunc(all, func(a, b waiting) int { return a.Due.Compare(b.Due) })
	return all, err
}

// sweep visits the messages of each room once, and returns the name of the emptiest room.
func (rs *rooms) sweep(ctx context.Context, take bool, visit func(waiting)) (emptiest string, err error) {
	fewest := 0
	for _, r := range rs.all {
		q, err := rs.count(ctx, r.name)
		if err == nil && q.Messages > 0 {
			err = rs.empty(ctx, r, take, visit)
		}
		if err != nil {
			return "", err
		}
		if emptiest == "" || q.Messages < fewest {
			emptiest, fewest = r.name, q.Messages
		}
	}
	return emptiest, nil
}

func (rs *rooms) empty(ctx context.Context, r room, take bool, visit func(waiting)) error {
	_, err := drain.Walk(ctx, rs.conn, r.name, drain.Options{}, func(_ context.Context, batch []*drain.Message) error {
		for _, m := range batch {
			bare := *m
			bare.Expiration = "" // which is how a fixed chain keeps a shorter wait
			w := waiting{Message: bare.Read(), room: r}
			if w.To.Name == "" || w.Due.IsZero() || take && r.ttl == 0 {
				continue
			}
			if visit(w); take {
				m.Take()
			}
		}
		return nil
	})
	return err
}

// letHopsLand gives messages that have left a room the time to reach the next. No count shows them
// meanwhile. A hop is a few writes to the log that all quorum queues share, so waiting for more
// such writes than that keeps pace with a busy broker, which a fixed pause would not.
func (rs *rooms) letHopsLand(ctx context.Context, room string) error {
	const writes = 6
	for range writes {
		if !link.Sleep(ctx, 2*time.Millisecond) {
			return context.Cause(ctx)
		}
		if room == "" {
			continue
		}
		_, err := drain.Walk(ctx, rs.conn, room, drain.Options{Limit: 1}, func(context.Context, []*drain.Message) error { return nil })
		if err != nil {
			return err
		}
	}
	return nil
}

// count asks a queue until it has a sure answer.
func (rs *rooms) count(ctx context.Context, queue string) (link.Counts, error) {
	for {
		if q, err := rs.conn.Link().Count(ctx, queue); q.Sure || err != nil {
			return q, err
		}
	}
}
