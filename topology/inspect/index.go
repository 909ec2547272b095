package inspect

import "slices"

// index finds the bindings of a direct or topic exchange that match a key, without trying each.
// It is a trie of their words, as on the broker.
type index struct {
	next map[string]*index
	// hash marks the node after a #, which takes any further words.
	hash bool
	// ends holds places in the exchange's list of bindings.
	ends []int
	step int
}

func (x *index) add(words []string, place int) {
	for _, word := range words {
		if x.next == nil {
			x.next = map[string]*index{}
		}
		if x.next[word] == nil {
			x.next[word] = &index{hash: word == "#"}
		}
		x = x.next[word]
	}
	x.ends = append(x.ends, place)
}

func (x *index) exact(key []string) []int {
	for _, word := range key {
		if x = x.next[word]; x == nil {
			return nil
		}
	}
	return x.ends
}

// topic follows all patterns side by side, and enters a node at most once for each word, however
// many # lead to it. The root's step counts the words of all calls.
func (x *index) topic(key []string) []int {
	var now, next []*index
	enter := func(n *index) {
		for ; n != nil && (n == x || n.step != x.step); n = n.next["#"] {
			n.step, next = x.step, append(next, n)
		}
	}
	x.step++
	enter(x)
	for _, word := range key {
		now, next = next, now[:0]
		x.step++
		for _, n := range now {
			if n.hash {
				enter(n)
			}
			enter(n.next[word])
			enter(n.next["*"])
		}
	}
	var places []int
	for _, n := range next {
		places = append(places, n.ends...)
	}
	return places
}

// matching returns the bindings of an exchange that match, in the order in which they are described.
func (n *node) matching(p probe) []*edge {
	kind := n.routesAs()
	switch kind {
	case "fanout":
		return n.out
	case "headers":
		return slices.DeleteFunc(slices.Clone(n.out), func(e *edge) bool { return !e.takes(p) })
	case "direct", "topic":
	default:
		return nil
	}
	if n.index == nil {
		n.index = &index{}
		for place, e := range n.out {
			n.index.add(e.words, place)
		}
	}
	find := n.index.topic
	if kind == "direct" {
		find = n.index.exact
	}
	var places []int
	for _, key := range p.keys {
		places = append(places, find(words(key))...)
	}
	slices.Sort(places)
	edges := make([]*edge, len(places))
	for i, place := range places {
		edges[i] = n.out[place]
	}
	return edges
}
