package inspect

import (
	"reflect"
	"slices"
	"strings"

	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

// probe is a message to route, of which some things may be unknown.
type probe struct {
	keys    []string
	headers map[string]any
	// anyHeaders lets each of the user's bindings on headers match.
	anyHeaders bool
}

// trail is the way to an exchange or queue, from its end.
type trail struct {
	at   *node
	by   *edge // nil at the start, after an alternate and after the default exchange
	back *trail
}

// reached is where a message gets in one routing.
type reached struct {
	queues []*trail
	// open lists exchanges that may lead further than the topology shows.
	open []*node
}

// reach routes as the broker does: it visits each exchange once, gives each queue one copy, and
// tries an alternate only for an exchange that itself matches no binding.
func (m *model) reach(exchange string, p probe) reached {
	var r reached
	m.walks++
	pending := []*trail{{at: m.exchange(exchange)}}
	pending[0].at.walk = m.walks
	visit := func(n *node, by *edge, back *trail) {
		if n == nil || n.walk == m.walks {
			return
		}
		if n.walk = m.walks; n.Queue {
			r.queues = append(r.queues, &trail{n, by, back})
		} else {
			pending = append(pending, &trail{n, by, back})
		}
	}
	if exchange == "" {
		for _, key := range p.keys {
			visit(m.queue(key), nil, pending[0])
		}
		return r
	}
	for i := 0; i < len(pending); i++ {
		t := pending[i]
		kind := t.at.routesAs()
		if t.at.Existing && !t.at.missing || !t.at.missing && !slices.Contains(spec.BuiltInTypes, kind) {
			r.open = append(r.open, t.at)
		}
		matched := t.at.matching(p)
		for _, e := range matched {
			visit(e.to, e, t)
		}
		if len(matched) == 0 || p.anyHeaders && kind == "headers" {
			visit(m.alternate(t.at), nil, t)
		}
	}
	return r
}

// takes reports whether a binding on headers matches.
func (e *edge) takes(p probe) bool {
	return p.anyHeaders && e.Role == spec.User || matchHeaders(e.Args, p.headers)
}

// words splits a key. The empty key has no words, rather than one empty word.
func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// counts reports whether a headers binding looks at the header of that name.
func counts(args map[string]any, name string) bool {
	mode, _ := args["x-match"].(string)
	return name != "x-match" && (!strings.HasPrefix(name, "x-") || strings.HasSuffix(mode, "-with-x"))
}

func matchHeaders(args, headers map[string]any) bool {
	mode, _ := args["x-match"].(string)
	oneIsEnough := strings.HasPrefix(mode, "any")
	for name, want := range args {
		got, present := headers[name]
		if counts(args, name) && (present && (want == nil || sameValue(want, got))) == oneIsEnough {
			return oneIsEnough
		}
	}
	return !oneIsEnough
}

func sameValue(a, b any) bool {
	if x, ok := wire.AsInteger(a); ok {
		y, ok := wire.AsInteger(b)
		return ok && x == y
	}
	return reflect.DeepEqual(a, b)
}
