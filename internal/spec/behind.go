package spec

import (
	"fmt"
	"slices"

	"github.com/warren/warren/internal/route"
)

// CheckBehindLadder reports why an exchange of the given type cannot take messages from a ladder.
// The broker's own types ignore the ladder's keys; a consistent-hash exchange hashes them too.
func CheckBehindLadder(kind string) error {
	if slices.Contains(BuiltInTypes, kind) || kind == route.PluginType {
		return nil
	}
	return fmt.Errorf("messages reach it through a delay ladder, and an exchange of type %s may route on the ladder's own keys, "+
		"to the wrong queues: use a fixed chain, or hash on a header and state the argument hash-header", kind)
}

// seeRoutes returns the exchanges that route on keys and that a ladder's keys reach: those that it
// delays, and all that these lead to.
func (s Set) seeRoutes() map[string]bool {
	next := map[string][]string{}
	var todo []string
	for _, e := range s.Exchanges {
		if e.Delay.Kind == route.Ladder {
			todo = append(todo, e.Name)
		}
		if alternate, ok := e.Args[ArgAlternate].(string); ok {
			next[e.Name] = append(next[e.Name], alternate)
		}
		for _, b := range e.Bindings {
			next[b.Source] = append(next[b.Source], e.Name)
		}
	}
	reached := map[string]bool{}
	for ; len(todo) > 0; todo = todo[1:] {
		if !reached[todo[0]] {
			reached[todo[0]] = true
			todo = append(todo, next[todo[0]]...)
		}
	}
	for _, e := range s.Exchanges {
		if e.Has("hash-header") || e.Has("hash-property") {
			delete(reached, e.Name)
		}
	}
	return reached
}
