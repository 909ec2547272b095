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
	// fixed lists the delays that any chain has, ascending.
	fixed []time.Duration
	// joined holds the source and destination of each of warren's own bindings.
	joined map[[2]string]bool
	// ladders remembers what ladder has worked out, by the name of the step's first queue.
	ladders map[string]route.Mechanism
}

func (l *live) delays() delays {
	d := delays{live: l, joined: map[[2]string]bool{}, ladders: map[string]route.Mechanism{}}
	for dest := range l.objects {
		if kind, _, wait := classify(dest); kind == route.Fixed {
			d.fixed = append(d.fixed, wait)
		}
	}
	slices.Sort(d.fixed)
	d.fixed = slices.Compact(d.fixed)
	for _, b := range l.bindings {
		if b.own() {
			d.joined[[2]string{b.Source, b.Destination}] = true
		}
	}
	return d
}

// ladder finds how far up a ladder goes for one step. Destinations with different steps and maxima
// share its queues, so that is its longest queue whose level leads down to the step's.
func (d delays) ladder(name string, step time.Duration) route.Mechanism {
	if m, ok := d.ladders[route.Wait(name, step)]; ok {
		return m
	}
	m := route.Mechanism{Kind: route.Ladder, Name: name, Step: step, Max: route.Longest}
	rungs, longest := m.Rungs(), step
	for _, rung := range rungs {
		leadsDown := rung.Unit == step || slices.ContainsFunc(rungs, func(low route.Hop) bool {
			return low.Unit == step && d.joined[[2]string{route.After(name, rung.Unit), route.Wait(name, low.TTL)}]
		})
		if leadsDown && d.has(queueNamed(route.Wait(name, rung.TTL))) {
			longest = max(longest, rung.TTL)
		}
	}
	if top := route.Levels[0]; longest < top.Unit*time.Duration(top.Digits) {
		m.Max = longest
	}
	d.ladders[route.Wait(name, step)] = m
	return m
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
			if name, ok := strings.CutSuffix(pointer.text(spec.ArgAlternate), route.Start("")); ok {
				return d.ladder(strings.TrimSuffix(name, "."), step), exit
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
