package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

type part = box.Of[spec.Part]

// Export is a vhost as a topology, ready for [file.Write].
type Export struct {
	Topology topology.Part
	Policies []file.Policy
	// Skipped says what is left out, such as the queues that belong to one connection.
	Skipped []string
}

// Export describes the vhost so that it plans to no change. warren's own pieces are folded back
// into the delays and work queues that they serve. A ladder's maximum is that of its longest queue.
func (c *Client) Export(ctx context.Context) (*Export, error) {
	a, err := c.api(ctx)
	if err != nil {
		return nil, err
	}
	l, err := a.snapshot(shapes)
	if err != nil {
		return nil, err
	}
	e := &Export{Topology: box.Make[part](l.fold()), Policies: l.policies}
	var fleeting []string
	for _, dest := range l.sorted() {
		if dest.Queue && l.objects[dest].fleeting() {
			fleeting = append(fleeting, dest.Name)
		}
	}
	if len(fleeting) > 0 {
		e.Skipped = append(e.Skipped, fmt.Sprintf("exclusive and server-named queues (%s)", some(fleeting)))
	}
	for _, p := range l.operator {
		e.Skipped = append(e.Skipped, fmt.Sprintf("operator policy %q", p.Name))
	}
	if unfinished := l.migrating(); len(unfinished) > 0 {
		return nil, fmt.Errorf("a migration is unfinished, so queues and bindings may be absent (%s): finish it with `warren apply --migrate`", some(unfinished))
	}
	return e, nil
}

// migrating lists the queues whose migration is under way or cut short.
func (l *live) migrating() (queues []string) {
	for _, dest := range l.sorted() {
		if name, ok := strings.CutPrefix(dest.Name, route.Migration(backlog, "")); ok && dest.Queue {
			queues = append(queues, name)
		}
	}
	return queues
}

// fold is the reverse of the expansion.
func (l *live) fold() spec.Part {
	delays := l.delays()
	bound := map[route.Dest][]spec.Binding{}
	for _, b := range l.bindings {
		if !b.own() {
			to := b.link().To
			bound[to] = append(bound[to], spec.Binding{Source: b.Source, Key: b.Key, Args: b.Arguments})
		}
	}
	var all spec.Part
	implied := map[string]spec.Piece{}
	for _, dest := range l.sorted() { // a work queue comes before its dead-letter queue
		o := l.objects[dest]
		if route.Own(dest.Name) || dest.Queue && o.fleeting() {
			continue
		}
		via, exit := delays.of(dest)
		common := spec.Common{
			Name: o.Name, Type: o.Type, Transient: !o.Durable, AutoDelete: bool(o.AutoDelete),
			Args: maps.Clone(o.Arguments), Delay: via, Bindings: bound[dest],
		}
		plain := via.Kind == route.None && len(common.Bindings) == 0
		if !dest.Queue {
			if !plain || !spec.BuiltIn(dest.Name) {
				all.Group = append(all.Group, spec.Part{Exchange: l.foldExchange(common, o)})
			}
			continue
		}
		if dead, ok := implied[dest.Name]; ok && plain && len(differences(settings(o.piece(dest)), settings(dead))) == 0 {
			continue
		}
		q := l.foldQueue(common, o, exit)
		if dead := q.DeadLetters(); q.Work {
			implied[dead.Name] = spec.Piece{Durable: true, Args: dead.Arguments()}
		}
		all.Group = append(all.Group, spec.Part{Queue: q})
	}
	return all
}

func (l *live) foldExchange(c spec.Common, o object) *spec.Exchange {
	e := &spec.Exchange{Common: c, Internal: o.Internal}
	own := route.Alternate(e.Name)
	if o.text(spec.ArgAlternate) == own {
		delete(e.Args, spec.ArgAlternate)
	}
	// warren gives every exchange that it creates and delays an alternate.
	adopted := e.Delay.Kind != route.None && o.text(spec.ArgAlternate) == "" && !l.has(route.Dest{Name: own}) && e.Type != route.PluginType
	e.Existing = adopted || spec.BuiltIn(e.Name)
	return e
}

// foldQueue leaves out the arguments that warren would add anyway, or else marks the queue as exact.
func (l *live) foldQueue(c spec.Common, o object, exit route.Exit) *spec.Queue {
	q := &spec.Queue{Common: c}
	delete(q.Args, spec.ArgType)
	dead := q.Name + route.DeadSuffix
	q.Work = q.Delay.Kind != route.None && (l.has(queueNamed(dead)) || o.text(spec.ArgDeadKey) == dead)
	// Only a queue that warren did not declare gets an exit queue that it has no need of.
	q.Existing = exit == route.ToBoundedQueue && spec.Part{Queue: q}.Target().Exit != exit

	actual := o.piece(queueNamed(q.Name)).Args
	same := func(q *spec.Queue) bool { return len(differences(actual, q.Arguments())) == 0 }
	if q.Exact = !same(q); q.Exact || q.Existing {
		return q
	}
	for _, defaults := range [][]string{{spec.ArgDeadStrategy}, {spec.ArgOverflow}, {spec.ArgDeliveryLimit}, {spec.ArgDeadExchange, spec.ArgDeadKey}} {
		shorter := *q
		shorter.Args = maps.Clone(q.Args)
		maps.DeleteFunc(shorter.Args, func(name string, _ any) bool { return slices.Contains(defaults, name) })
		if same(&shorter) {
			q = &shorter
		}
	}
	if q.Type == spec.Quorum {
		q.Type = ""
	}
	return q
}

// expected returns what the vhost should hold, going by the delays and work queues that it shows.
func (l *live) expected() *spec.Plan {
	set, _ := spec.Gather(l.fold()) // what the broker has taken is valid enough to expand
	return set.Plan()
}

// own lists warren's pieces on the broker, also those whose destination is gone.
func (l *live) own() (pieces []spec.Piece) {
	expected := l.expected()
	for _, dest := range l.sorted() {
		p := l.objects[dest].piece(dest)
		switch known, ok := expected.Piece(dest); {
		case ok:
			p.Origin = known.Origin
		case p.Exclusive || !route.Own(dest.Name):
		case dest.Name == route.Parked || dest.Name == route.ParkingGate || strings.HasPrefix(dest.Name, route.Migrating):
			p.Origin = spec.Origin{Role: spec.Parked}
		default:
			p.Origin = spec.Origin{Role: spec.Exit}
		}
		if p.Role != spec.User {
			pieces = append(pieces, p)
		}
	}
	return pieces
}
