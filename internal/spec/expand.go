package spec

import (
	"maps"

	"github.com/warren/warren/internal/route"
)

// Expand gathers parts and turns them into plain declarations. Its error is a Problems.
func Expand(parts ...Part) (*Plan, error) {
	set, problems := Gather(parts...)
	if len(problems) > 0 {
		return nil, problems
	}
	return set.Plan(), nil
}

// Plan turns the set into plain declarations. It leaves out a mechanism that is invalid.
func (s Set) Plan() *Plan {
	x := expander{Plan: &Plan{}, ladders: map[string]bool{}}
	seesRoute := s.seeRoutes()
	for _, e := range s.Exchanges {
		x.userExchange(e, seesRoute[e.Name])
	}
	for _, q := range s.Queues {
		origin := Origin{Role: User, Owner: route.Dest{Queue: true, Name: q.Name}, Where: q.Where}
		x.queue(origin, q)
		x.bindings(origin, q.Bindings)
	}
	// warren's pieces come second, so that a user's own description of a dead-letter queue wins.
	for _, e := range s.Exchanges {
		x.attach(Part{Exchange: e}.Target(), e.Where)
	}
	for _, q := range s.Queues {
		target := Part{Queue: q}.Target()
		if q.Work {
			x.queue(Origin{Role: Dead, Owner: target.Dest, Where: q.Where}, q.DeadLetters())
		}
		x.attach(target, q.Where)
	}
	return x.Plan
}

type expander struct {
	*Plan
	ladders map[string]bool
}

func (x expander) userExchange(e *Exchange, seesRoute bool) {
	if e.Name == "" {
		return
	}
	origin := Origin{Role: User, Owner: route.Dest{Name: e.Name}, Where: e.Where}
	args := e.Args
	if e.Delay.Kind != route.None && !e.Existing && !e.Has(ArgAlternate) && e.Type != route.PluginType {
		args = map[string]any{ArgAlternate: x.alternate(origin)}
		maps.Copy(args, e.Args)
	}
	x.add(Piece{
		Origin: origin, Dest: origin.Owner, Type: e.Type, Args: args,
		Durable: !e.Transient, AutoDelete: e.AutoDelete, Internal: e.Internal, Existing: e.Existing, SeesRoute: seesRoute,
	})
	x.bindings(origin, e.Bindings)
}

func (x expander) queue(origin Origin, q *Queue) {
	x.add(Piece{
		Origin: origin, Dest: route.Dest{Queue: true, Name: q.Name}, Args: q.Arguments(),
		Durable: !q.Transient, AutoDelete: q.AutoDelete, Exclusive: q.Exclusive, Existing: q.Existing, ServerNamed: q.ServerNamed,
	})
}

func (x expander) bindings(origin Origin, bindings []Binding) {
	for _, b := range bindings {
		origin.Where = b.Where
		x.link(Link{Origin: origin, Source: b.Source, To: origin.Owner, Key: b.Key, Args: b.Args})
	}
}
