package inspect

import (
	"fmt"
	"strings"

	"github.com/warren/warren/internal/spec"
)

// mostHops bounds the search for cycles, since queues that keep a message's key multiply the hops.
const mostHops = 100_000

func (l *linter) deadLetters(users []*node) {
	var sources []*node
	leads := map[hop]bool{}
	for _, q := range users {
		if _, ok := q.deadHop(""); ok && q.Queue {
			sources = append(sources, q)
			l.deadEnd(q, leads)
		} else if limit, limited := q.deliveryLimit(); limited && q.Queue && !q.Existing {
			l.report(Warning, "dead-end", q.Where, fmt.Sprintf("%s deletes a message that has come back more than %d times", q.Dest, limit),
				"give it a dead-letter exchange")
		}
	}
	c := cycleSearch{linter: l, reported: map[*node]bool{}}
	c.run(sources, (*node).moves, Error, "")
	c.run(sources, func(q *node) bool {
		_, limited := q.deliveryLimit()
		// The broker's default limit does not count, or every retry loop on rejections would be one.
		return limited && q.has(spec.ArgDeliveryLimit) || q.moves()
	}, Warning, " past a delivery limit")
}

// deadEnd reports dead letters that reach no queue. leads remembers the answer for each hop.
func (l *linter) deadEnd(q *node, leads map[hop]bool) {
	arrives := func(h hop) bool {
		if _, known := leads[h]; !known {
			r := l.reach(h.exchange, probe{keys: []string{h.key}, anyHeaders: true})
			leads[h] = len(r.queues)+len(r.open) > 0
		}
		return leads[h]
	}
	report := func(severity Severity, text, fix string) {
		l.report(severity, "dead-end", q.Where, fmt.Sprintf("%s dead-letters to %s, so each dead letter %s", q.Dest, text, q.undeliverable()), fix)
	}
	h, _ := q.deadHop("")
	x := l.exchange(h.exchange)
	switch keyed := q.has(spec.ArgDeadKey); {
	case x.missing:
		report(Error, x.String()+", which is not described", "add the exchange, as existing if someone else declares it")
	case keyed && arrives(h):
	case keyed && h.exchange == "":
		report(Error, h.String()+", which is not described", "add the queue, as existing if someone else declares it")
	case keyed:
		report(Error, h.String()+", which reaches no queue", "bind a queue with that key")
	case h.exchange != "" && len(x.out) == 0 && !arrives(h):
		report(Error, x.String()+", which has no bindings", "bind a queue to it")
	default:
		for _, in := range q.entrances() {
			if h.key = in.key; in.keyed && !arrives(h) {
				report(Warning, fmt.Sprintf("%s with each message's own key, but a key like %q reaches no queue", h.target(), h.key),
					"bind a queue for it, or set a dead-letter key")
				return
			}
		}
	}
}

// entrance is a message that a queue is there to take.
type entrance struct {
	key string
	// keyed means that the key is what brings it there, and headers is the binding whose headers do.
	keyed   bool
	headers *edge
}

// entrances has one message for each binding. A queue without any takes messages by its name.
func (n *node) entrances() []entrance {
	var all []entrance
	for _, e := range n.in {
		switch kind := e.from.routesAs(); {
		case e.Role != spec.User:
		case kind == "headers":
			all = append(all, entrance{key: e.Key, headers: e})
		default:
			all = append(all, entrance{key: e.Key, keyed: kind == "direct" || kind == "topic"})
		}
	}
	if all == nil {
		return []entrance{{key: n.Name, keyed: !n.Existing}}
	}
	return all
}

func (h hop) target() string {
	if h.exchange == "" {
		return "the default exchange"
	}
	return fmt.Sprintf("exchange %q", h.exchange)
}

// cycleSearch follows dead letters with their keys, so that queues which share a dead-letter
// exchange are no cycle unless a message can really go round.
type cycleSearch struct {
	*linter
	reported map[*node]bool

	moves    func(*node) bool
	severity Severity
	cause    string
	// depth holds, for a hop on the path, the length of the path at that hop; and -1 once it is done.
	depth map[letter]int
	path  []*node
}

// letter is a hop by a message that has the headers of a binding, if any.
type letter struct {
	hop
	headers *edge
}

// run searches among the queues that move messages on without a consumer's rejection.
func (c *cycleSearch) run(sources []*node, moves func(*node) bool, severity Severity, cause string) {
	c.moves, c.severity, c.cause, c.depth = moves, severity, cause, map[letter]int{}
	for _, q := range sources {
		for _, in := range q.entrances() {
			c.leave(q, in.key, in.headers)
		}
	}
	if len(c.depth) >= mostHops && severity == Warning {
		c.report(Warning, "cycle", sources[0].Where, fmt.Sprintf("the search for dead-letter cycles stopped after %d hops", mostHops),
			"set dead-letter keys, or split the file")
	}
}

func (c *cycleSearch) leave(q *node, key string, headers *edge) {
	out, ok := q.deadHop(key)
	h, p := letter{out, headers}, probe{keys: []string{out.key}}
	if headers != nil {
		p.headers = headers.Args
	}
	if !ok || q.Role != spec.User || !c.moves(q) || len(c.depth) >= mostHops {
		return
	}
	switch depth, seen := c.depth[h]; {
	case !seen:
		c.depth[h] = len(c.path) + 1
		c.path = append(c.path, q)
		for _, end := range c.reach(h.exchange, p).queues {
			c.leave(end.at, h.key, headers)
		}
		c.path, c.depth[h] = c.path[:len(c.path)-1], -1
	case depth > 0 && !c.reported[q]:
		c.found(append([]*node{q}, c.path[depth:]...))
	}
}

func (c *cycleSearch) found(cycle []*node) {
	const shown = 8
	var names []string
	for i, q := range cycle {
		if c.reported[q] = true; i < shown {
			names = append(names, fmt.Sprintf("%q", q.Name))
		} else if i == shown {
			names = append(names, "...")
		}
	}
	c.report(c.severity, "cycle", cycle[0].Where,
		fmt.Sprintf("dead letters%s go round in a cycle (%s -> %s), which the broker cuts: such a message %s",
			c.cause, strings.Join(names, " -> "), names[0], cycle[len(cycle)-1].undeliverable()),
		"end the path in a queue that keeps its messages; for retries, use a work queue")
}
