package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

// delays tells from the names in a vhost how its destinations are delayed.
type delays struct {
	*live
	// ladders holds each ladder with its maximum, by the name of its start.
	ladders map[string]route.Mechanism
	// fixed lists the delays that any chain has, ascending.
	fixed []time.Duration
}

func (l *live) delays() delays {
	d := delays{live: l, ladders: map[string]route.Mechanism{}}
	for dest := range l.objects {
		switch kind, ladder, wait := classify(dest); kind {
		case route.Ladder:
			m := d.ladders[route.Start(ladder)]
			if wait == route.FullLadder.Rungs()[route.Levels[0].Digits-1].TTL {
				wait = route.Longest
			}
			d.ladders[route.Start(ladder)] = route.Mechanism{Kind: route.Ladder, Name: ladder, Max: max(m.Max, wait)}
		case route.Fixed:
			d.fixed = append(d.fixed, wait)
		case route.None, route.Plugin:
		}
	}
	slices.Sort(d.fixed)
	d.fixed = slices.Compact(d.fixed)
	return d
}

// classify reads the name of a piece in which messages wait: a ladder's queue, or a chain's queue or exchange.
func classify(dest route.Dest) (kind route.Kind, ladder string, wait time.Duration) {
	ladder, rest, own := strings.Cut(dest.Name, route.Prefix(""))
	if !own || !route.Own(dest.Name) {
		return route.None, "", 0
	}
	ladder = strings.TrimSuffix(ladder, ".")
	_, rest, _ = strings.Cut(rest, ".")
	label, _, _ := strings.Cut(rest, ".")
	wait, err := delay.ParseDuration(label)
	switch {
	case err != nil:
	case dest == queueNamed(route.Wait(ladder, wait)):
		return route.Ladder, ladder, wait
	case strings.HasPrefix(dest.Name, route.Chain(wait, route.Dest{})), strings.HasPrefix(dest.Name, route.Chain(wait, queueNamed(""))):
		return route.Fixed, "", wait
	}
	return route.None, "", 0
}

// of returns a destination's mechanism. Where a switch has left several, it picks as a publisher does.
func (d delays) of(dest route.Dest) (route.Mechanism, route.Exit) {
	exits := []route.Exit{route.ToExchange}
	if dest.Queue {
		exits = []route.Exit{route.ToQueue, route.ToBoundedQueue}
		if o := d.objects[dest]; o.Type != spec.Quorum || (&spec.Queue{Common: spec.Common{Args: o.Arguments}}).Bounded() {
			slices.Reverse(exits) // a migration may have left both
		}
	}
	for _, exit := range exits {
		for _, step := range route.Steps {
			pointer := d.objects[route.Dest{Name: route.Pointer("", step, exit, dest.Name)}]
			if m, ok := d.ladders[pointer.text(spec.ArgAlternate)]; ok {
				m.Step, m.Max = step, max(m.Max, step)
				return m, exit
			}
		}
	}
	chain := slices.DeleteFunc(slices.Clone(d.fixed), func(wait time.Duration) bool { return !d.has(route.Dest{Name: route.Chain(wait, dest)}) })
	switch {
	case len(chain) > 0:
		return route.Mechanism{Kind: route.Fixed, Delays: chain}, ""
	case d.has(route.Dest{Name: route.PluginFront(dest)}):
		return route.Mechanism{Kind: route.Plugin}, ""
	}
	return route.Mechanism{}, ""
}

// waits reports whether o is one of warren's queues in which messages wait, or wait to leave.
func (o object) waits() bool {
	_, ttl := wire.AsInteger(o.Arguments[spec.ArgTTL])
	return ttl && route.Own(o.Name) && !strings.HasPrefix(o.Name, route.Migrating)
}
