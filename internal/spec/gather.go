package spec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// Set is a whole topology, with each exchange and queue once, in the order of first mention.
// All its arguments are in the wire's types.
type Set struct {
	Exchanges []*Exchange
	Queues    []*Queue
}

// Problem is one reason why a topology cannot be declared.
type Problem struct {
	Subject route.Dest
	Where   string
	Text    string
}

func (p Problem) Error() string {
	text := p.Text
	if p.Subject != (route.Dest{}) {
		text = fmt.Sprintf("%s: %s", p.Subject, text)
	}
	if p.Where == "" {
		return text
	}
	return p.Where + ": " + text
}

// Problems is everything that is wrong with a topology.
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return "invalid topology:\n  " + strings.Join(lines, "\n  ")
}

type gatherer struct {
	Set
	problems  Problems
	seen      map[*Common]bool
	exchanges map[string]*Exchange
	queues    map[string]*Queue
}

// Gather flattens parts and all that they use, merges repeated mentions, and validates the result.
// The set is complete even when there are problems.
func Gather(parts ...Part) (Set, Problems) {
	g := gatherer{seen: map[*Common]bool{}, exchanges: map[string]*Exchange{}, queues: map[string]*Queue{}}
	g.addAll(parts)
	seesRoute := g.seeRoutes()
	for _, e := range g.Exchanges {
		g.validateExchange(e, seesRoute[e.Name])
	}
	for _, q := range g.Queues {
		g.validateQueue(q)
	}
	return g.Set, g.problems
}

func (g *gatherer) addAll(parts []Part) {
	for _, p := range parts {
		g.problems = append(g.problems, p.Problems...)
		g.addAll(p.Group)
		if p.Exchange != nil && !g.seen[&p.Exchange.Common] {
			g.seen[&p.Exchange.Common] = true
			g.addAll(p.Exchange.Uses)
			g.addExchange(*p.Exchange)
		}
		if p.Queue != nil && !g.seen[&p.Queue.Common] {
			g.seen[&p.Queue.Common] = true
			g.addAll(p.Queue.Uses)
			g.addQueue(*p.Queue)
		}
	}
}

func (g *gatherer) addExchange(e Exchange) {
	subject := route.Dest{Name: e.Name}
	e.Existing = e.Existing || BuiltIn(e.Name)
	g.normalize(subject, &e.Common)
	first := g.exchanges[e.Name]
	if first == nil {
		g.exchanges[e.Name] = &e
		g.Exchanges = append(g.Exchanges, &e)
		return
	}
	if first.Existing && !e.Existing {
		*first, e = e, *first
	}
	g.merge(subject, &first.Common, &e.Common, first.Type == e.Type && first.Internal == e.Internal)
}

func (g *gatherer) addQueue(q Queue) {
	subject := route.Dest{Queue: true, Name: q.Name}
	g.normalize(subject, &q.Common)
	first := g.queues[q.Name]
	if first == nil {
		g.queues[q.Name] = &q
		g.Queues = append(g.Queues, &q)
		return
	}
	if first.Existing && !q.Existing {
		*first, q = q, *first
	}
	first.Work = first.Work || q.Work
	g.merge(subject, &first.Common, &q.Common, first.Kind() == q.Kind() && first.Exclusive == q.Exclusive && first.Exact == q.Exact)
}

func (g *gatherer) merge(subject route.Dest, first, again *Common, same bool) {
	same = same && first.Transient == again.Transient && first.AutoDelete == again.AutoDelete && reflect.DeepEqual(first.Args, again.Args)
	if first.Delay.Kind == route.None {
		first.Delay = again.Delay
	}
	if !same && !again.Existing || again.Delay.Kind != route.None && !first.Delay.Equal(again.Delay) {
		g.report(subject, again.Where, "it is described twice, with different settings: keep one description")
	}
	first.Bindings = append(first.Bindings, again.Bindings...)
}

// normalize gives c its own arguments and bindings, in the wire's types.
func (g *gatherer) normalize(subject route.Dest, c *Common) {
	convert := func(where string, args map[string]any) map[string]any {
		table, err := wire.Table(args)
		if err != nil {
			g.report(subject, where, "argument %v", err)
		}
		return table
	}
	c.Args, c.Uses, c.Bindings = convert(c.Where, c.Args), nil, slices.Clone(c.Bindings)
	for i := range c.Bindings {
		b := &c.Bindings[i]
		if b.Where == "" {
			b.Where = c.Where
		}
		b.Args = convert(b.Where, b.Args)
	}
}

func (g *gatherer) report(subject route.Dest, where, format string, args ...any) {
	g.problems = append(g.problems, Problem{subject, where, fmt.Sprintf(format, args...)})
}
