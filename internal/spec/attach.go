package spec

import (
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// attach adds the pieces that delay messages for one destination.
func (x expander) attach(t wire.Target, where string) {
	if t.Via.Validate() != nil {
		return
	}
	origin := Origin{Owner: t.Dest, Ladder: t.Via.Name, Where: where}
	switch t.Via.Kind {
	case route.Ladder:
		x.ladder(t.Via)
		x.exits(origin, t)
	case route.Fixed:
		x.parking() // where a consumer puts a message whose wait a policy has cut far short
		into := x.into(origin)
		origin.Role = Chain
		for _, d := range t.Via.Delays {
			name := route.Chain(d, t.Dest)
			x.exchange(origin, name, "fanout", nil)
			x.link(Link{Origin: origin, Source: name, To: x.waitQueue(origin, name, d, into, nil), Entry: true})
		}
	case route.Plugin:
		if !t.SelfDelaying {
			// A fanout in front serves every type of destination; the plugin's own topic routing is broken on 4.2.
			origin.Role = Plugin
			x.exchange(origin, route.PluginFront(t.Dest), route.PluginType, map[string]any{ArgDelayedType: "fanout"})
			x.link(Link{Origin: origin, Source: route.PluginFront(t.Dest), To: t.Dest})
		}
	case route.None:
	}
}

func (x expander) ladder(m route.Mechanism) {
	if x.ladders[m.String()] {
		return
	}
	x.ladders[m.String()] = true
	origin := Origin{Role: Ladder, Ladder: m.Name}
	start, end := route.Start(m.Name), route.End(m.Name)
	x.exchange(origin, start, "topic", nil) // no alternate, so that a missing first level is an error at publish
	x.exchange(origin, end, "topic", x.parking())

	var above []time.Duration
	for _, rung := range m.Rungs() {
		after := route.After(m.Name, rung.Unit)
		if len(above) == 0 || above[len(above)-1] != rung.Unit {
			above = append(above, rung.Unit)
			x.exchange(origin, after, "topic", x.parking())
			x.link(Link{Origin: origin, Source: after, To: route.Dest{Name: end}, Key: route.Pattern(route.HopWord(rung.Unit, 0))})
		}
		queue := x.waitQueue(origin, route.Wait(m.Name, rung.TTL), rung.TTL, after, nil)
		x.link(Link{Origin: origin, Source: start, To: queue, Key: route.Pattern(route.HopWord(0, rung.TTL)), Entry: true})
		for _, unit := range above[:len(above)-1] {
			x.link(Link{Origin: origin, Source: route.After(m.Name, unit), To: queue, Key: route.Pattern(route.HopWord(unit, rung.TTL))})
		}
	}
}

// exits ends the ladder in a queue that always takes a message. 32 messages that cannot be
// delivered stop a queue's dead lettering, and this way it is only the destination's own queue.
func (x expander) exits(origin Origin, t wire.Target) {
	origin.Role = Exit
	leave := func(exit route.Exit, args map[string]any) {
		to := t.Dest
		if exit != route.ToQueue {
			to = x.waitQueue(origin, route.ExitQueue(t.Via.Name, exit, t.Name), 0, x.into(origin), args)
		}
		x.link(Link{Origin: origin, Source: route.End(t.Via.Name), To: to, Key: route.Pattern(route.ExitWord(exit, t.Name))})
	}
	leave(t.Exit, nil)
	if !t.Queue {
		// No padding can imitate a key without words, so this exit replaces all keys by the empty one.
		leave(route.ToExchangeNoKey, map[string]any{ArgDeadKey: ""})
	}

	// The second pointer is for senders that do not know the ladder's name.
	origin.Role = Pointer
	for _, ladder := range []string{t.Via.Name, ""} {
		x.exchange(origin, route.Pointer(ladder, t.Via.Step, t.Exit, t.Name), "direct", map[string]any{ArgAlternate: route.Start(t.Via.Name)})
	}
	x.exchange(origin, route.Ceiling(t.Via.Step, t.Via.Rungs()[0].TTL, t.Dest), "direct", nil)
}

// into returns the exchange to dead-letter to in order to reach the owner.
func (x expander) into(origin Origin) string {
	if !origin.Owner.Queue {
		return origin.Owner.Name
	}
	origin.Role, origin.Ladder = Exit, ""
	name := route.Into(origin.Owner.Name)
	x.exchange(origin, name, "fanout", x.parking())
	x.link(Link{Origin: origin, Source: name, To: origin.Owner})
	return name
}

// alternate adds an exchange that parks the owner's delayed messages, and still lets the broker
// return its immediate ones. It matches on a header, which every mechanism and every key has.
func (x expander) alternate(origin Origin) string {
	origin.Role = Alternate
	name := route.Alternate(origin.Owner.Name)
	x.parking()
	x.exchange(origin, name, "headers", nil)
	x.link(Link{Origin: origin, Source: name, To: route.Dest{Name: route.Parked}, Args: map[string]any{"x-match": "all", wire.HeaderTo: origin.Owner.Header()}})
	return name
}

// parking adds the parked queue, and returns the arguments of an exchange that falls back on it.
func (x expander) parking() map[string]any {
	origin := Origin{Role: Parked}
	x.exchange(origin, route.Parked, "fanout", nil)
	x.queue(origin, &Queue{Common: Common{Name: route.Parked}})
	x.exchange(origin, route.ParkingGate, "fanout", nil)
	x.link(Link{Origin: origin, Source: route.Parked, To: route.Dest{Name: route.ParkingGate}})
	x.link(Link{Origin: origin, Source: route.ParkingGate, To: route.Dest{Queue: true, Name: route.Parked}})
	return map[string]any{ArgAlternate: route.Parked}
}

func (x expander) exchange(origin Origin, name, kind string, args map[string]any) {
	x.add(Piece{Origin: origin, Dest: route.Dest{Name: name}, Type: kind, Durable: true, Args: args})
}

func (x expander) waitQueue(origin Origin, name string, ttl time.Duration, next string, args map[string]any) route.Dest {
	if args == nil {
		args = map[string]any{}
	}
	args[ArgTTL], args[ArgDeadExchange], args[ArgDeliveryLimit] = ttl.Milliseconds(), next, NoDeliveryLimit
	x.queue(origin, &Queue{Common: Common{Name: name, Args: args}})
	return route.Dest{Queue: true, Name: name}
}
