package admin

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// additions are the pieces and bindings that the broker lacks.
type additions struct {
	pieces []spec.Piece
	links  []spec.Link
}

// changes lists the user's own one by one, and warren's hundreds by ladder and by destination.
func (a additions) changes() []Change {
	type group struct {
		kind, name string
		owner      route.Dest
	}
	type tally struct{ queues, exchanges, bindings int }
	changes := []Change{} // in JSON, a list
	var order []group
	tallies := map[group]*tally{}
	tallyOf := func(o spec.Origin) *tally {
		g := group{"delay", o.Owner.Name, o.Owner}
		switch o.Role {
		case spec.Ladder:
			g = group{kind: "ladder", name: route.Prefix(o.Ladder) + "*"}
		case spec.Parked:
			g = group{kind: "queue", name: route.Parked}
		}
		if tallies[g] == nil {
			tallies[g], order = &tally{}, append(order, g)
		}
		return tallies[g]
	}
	for _, p := range a.pieces {
		switch {
		case p.Role == spec.User || p.Role == spec.Dead:
			item := itemOf(p.Dest)
			if item.Detail = p.Type; p.Queue {
				item.Detail, _ = p.Args[spec.ArgType].(string)
			}
			changes = append(changes, Change{Action: Create, Item: item})
		case p.Queue:
			tallyOf(p.Origin).queues++
		default:
			tallyOf(p.Origin).exchanges++
		}
	}
	for _, l := range a.links {
		if l.Role == spec.User {
			changes = append(changes, Change{Action: Create, Item: linkItem(l)})
		} else {
			tallyOf(l.Origin).bindings++
		}
	}
	for _, g := range order {
		var parts []string
		for i, n := range []int{tallies[g].queues, tallies[g].exchanges, tallies[g].bindings} {
			if n > 0 {
				parts = append(parts, counted(n, []string{"queue", "exchange", "binding"}[i]))
			}
		}
		changes = append(changes, Change{Action: Create, Item: Item{g.kind, g.name, strings.Join(parts, ", ")}})
	}
	return changes
}

func itemOf(dest route.Dest) Item {
	if dest.Queue {
		return Item{Kind: "queue", Name: dest.Name}
	}
	return Item{Kind: "exchange", Name: dest.Name}
}

func linkItem(l spec.Link) Item {
	item := Item{"binding", l.Source + " -> " + l.To.Name, fmt.Sprintf("key %q", l.Key)}
	if len(l.Args) > 0 {
		item.Detail += " " + canonical(l.Args)
	}
	return item
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
