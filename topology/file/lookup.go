package file

import (
	"fmt"
	"maps"
	"slices"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/internal/spell"
)

// Exchange returns one of the file's exchanges, to publish to. It fails if the topology is invalid.
func (f *File) Exchange(name string) (topology.ExchangeSpec, error) {
	p, err := f.find(route.Dest{Name: name})
	return box.Make[topology.ExchangeSpec](p), err
}

// Queue returns one of the file's queues, or the dead-letter queue of one of its work queues, to
// consume from or publish to. It fails if the topology is invalid.
func (f *File) Queue(name string) (topology.QueueSpec, error) {
	p, err := f.find(route.Dest{Queue: true, Name: name})
	return box.Make[topology.QueueSpec](p), err
}

// find returns a part that carries all that it refers to, as one from the builders does.
func (f *File) find(dest route.Dest) (spec.Part, error) {
	set, problems := spec.Gather(box.Open(f))
	if len(problems) > 0 {
		return spec.Part{}, problems
	}
	parts := map[route.Dest]spec.Part{}
	for _, e := range set.Exchanges {
		parts[route.Dest{Name: e.Name}] = spec.Part{Exchange: e}
	}
	for _, q := range set.Queues {
		parts[route.Dest{Queue: true, Name: q.Name}] = spec.Part{Queue: q}
		if dead := (route.Dest{Queue: true, Name: q.Name + route.DeadSuffix}); q.Work && parts[dead].Queue == nil {
			parts[dead] = spec.Part{Queue: q.DeadLetters()}
		}
	}
	for _, e := range set.Exchanges {
		link(&e.Common, parts)
	}
	for _, q := range set.Queues {
		link(&q.Common, parts)
	}
	if p, ok := parts[dest]; ok {
		return p, nil
	}
	var names []string
	for other := range maps.Keys(parts) {
		if other.Queue == dest.Queue {
			names = append(names, other.Name)
		}
	}
	slices.Sort(names)
	if near, ok := spell.Nearest(dest.Name, names); ok {
		return spec.Part{}, fmt.Errorf("%s has no %s: did you mean %q?", f.Name, dest, near)
	}
	return spec.Part{}, fmt.Errorf("%s has no %s: add it to the file", f.Name, dest)
}

func link(c *spec.Common, parts map[route.Dest]spec.Part) {
	for _, b := range c.Bindings {
		c.Uses = append(c.Uses, parts[route.Dest{Name: b.Source}])
	}
	for _, arg := range []string{spec.ArgAlternate, spec.ArgDeadExchange} {
		if name, ok := c.Args[arg].(string); ok {
			c.Uses = append(c.Uses, parts[route.Dest{Name: name}])
		}
	}
	if key, ok := c.Args[spec.ArgDeadKey].(string); ok && c.Args[spec.ArgDeadExchange] == "" {
		c.Uses = append(c.Uses, parts[route.Dest{Queue: true, Name: key}])
	}
}
