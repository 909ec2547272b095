package file

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
)

// Write writes a topology and policies as YAML in warren's format, which reads back to the same
// declarations. It writes nothing if the topology is invalid. The policies of a [File] are written
// only if they are passed.
func Write(w io.Writer, p topology.Part, policies ...Policy) error {
	root, err := document(p, policies)
	if err != nil {
		return err
	}
	out := yaml.NewEncoder(w)
	out.SetIndent(2)
	return errors.Join(out.Encode(root), out.Close())
}

// WriteJSON is [Write] for JSON, which cannot hold an argument that is a time or raw bytes.
func WriteJSON(w io.Writer, p topology.Part, policies ...Policy) error {
	root, err := document(p, policies)
	if err != nil {
		return err
	}
	var compact, indented bytes.Buffer
	if err := appendJSON(&compact, root); err != nil {
		return err
	}
	if err := json.Indent(&indented, compact.Bytes(), "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintf(w, "%s\n", bytes.TrimSpace(indented.Bytes()))
	return err
}

func document(p topology.Part, policies []Policy) (*yaml.Node, error) {
	set, problems := spec.Gather(box.Open(topology.Group(p)))
	if len(problems) > 0 {
		return nil, problems
	}
	var e encoder
	var exchanges, queues, rules []*yaml.Node
	for _, x := range set.Exchanges {
		if x.Name != "" {
			exchanges = append(exchanges, e.exchange(x))
		}
	}
	for _, q := range set.Queues {
		queues = append(queues, e.queue(q))
	}
	for _, policy := range policies {
		rules = append(rules, e.policy(policy))
	}
	root := e.mapping(0)
	root.list("exchanges", exchanges)
	root.list("queues", queues)
	root.list("policies", rules)
	return root.Node, errors.Join(e.errs...)
}

func (e *encoder) exchange(x *spec.Exchange) *yaml.Node {
	e.subject = route.Dest{Name: x.Name}.String()
	m, args := e.head(&x.Common, x.Type), maps.Clone(x.Args)
	m.flag("internal", x.Internal)
	if name, ok := take[string](args, spec.ArgAlternate); ok {
		m.set("alternate", name)
	}
	if x.Delay.Kind != route.None {
		m.set("delay", e.mechanism(x.Delay))
	}
	return e.tail(m, args, x.Bindings)
}

func (e *encoder) queue(q *spec.Queue) *yaml.Node {
	e.subject = route.Dest{Queue: true, Name: q.Name}.String()
	args := maps.Clone(q.Args)
	kind, _ := take[string](args, spec.ArgType)
	m := e.head(&q.Common, cmp.Or(kind, q.Type))
	m.flag("exclusive", q.Exclusive)
	m.flag("server_named", q.ServerNamed)
	m.flag("exact", q.Exact)
	m.flag("work", q.Work)
	if q.Work && !q.Delay.Equal(route.FullLadder) || !q.Work && q.Delay.Kind != route.None {
		m.set("delay", e.mechanism(q.Delay))
	}
	for _, s := range durationArgs {
		if n, ok := wire.AsInteger(args[s.arg]); ok {
			m.set(s.field, route.Label(time.Duration(n)*time.Millisecond))
			delete(args, s.arg)
		}
	}
	for _, s := range numberArgs {
		if n, ok := wire.AsInteger(args[s.arg]); ok {
			m.set(s.field, n)
			delete(args, s.arg)
		}
	}
	if overflow, ok := take[string](args, spec.ArgOverflow); ok {
		m.set("overflow", overflow)
	}
	if args[spec.ArgSingleActive] == true {
		m.flag("single_active_consumer", true)
		delete(args, spec.ArgSingleActive)
	}
	if exchange, ok := take[string](args, spec.ArgDeadExchange); ok {
		dead := e.mapping(yaml.FlowStyle)
		if key, keyed := take[string](args, spec.ArgDeadKey); keyed && exchange == "" {
			dead.set("queue", key)
		} else if dead.set("exchange", exchange); keyed {
			dead.set("key", key)
		}
		m.set("dead_letter", dead.Node)
	}
	return e.tail(m, args, q.Bindings)
}

func (e *encoder) head(c *spec.Common, kind string) mapping {
	m := e.mapping(0)
	m.set("name", c.Name)
	if kind != "" {
		m.set("type", kind)
	}
	m.flag("existing", c.Existing)
	m.flag("transient", c.Transient)
	m.flag("auto_delete", c.AutoDelete)
	return m
}

func (e *encoder) tail(m mapping, args map[string]any, bindings []spec.Binding) *yaml.Node {
	if len(args) > 0 {
		m.set("arguments", args)
	}
	var entries []*yaml.Node
	for len(bindings) > 0 {
		first, keys := bindings[0], []any{}
		for len(bindings) > 0 && (len(keys) == 0 || bindings[0].Source == first.Source && reflect.DeepEqual(bindings[0].Args, first.Args)) {
			keys, bindings = append(keys, bindings[0].Key), bindings[1:]
		}
		entries = append(entries, e.binding(first, keys))
	}
	m.list("bindings", entries)
	return m.Node
}

func (e *encoder) binding(b spec.Binding, keys []any) *yaml.Node {
	m := e.mapping(yaml.FlowStyle)
	m.set("exchange", b.Source)
	if len(keys) > 1 {
		m.set("keys", keys)
	} else if b.Key != "" {
		m.set("key", b.Key)
	}
	args := maps.Clone(b.Args)
	if match, ok := take[string](args, argMatch); ok {
		m.set("match", match)
		m.set("headers", args)
	} else if len(args) > 0 {
		m.set("arguments", args)
	}
	return m.Node
}

func (e *encoder) mechanism(m route.Mechanism) *yaml.Node {
	for name, plain := range mechanisms {
		if m.Equal(plain) {
			return e.node(name)
		}
	}
	if m.Kind == route.Fixed {
		var delays []any
		for _, d := range m.Delays {
			delays = append(delays, route.Label(d))
		}
		return e.node(delays)
	}
	ladder := e.mapping(yaml.FlowStyle)
	if m.Name != "" {
		ladder.set("ladder", m.Name)
	}
	if m.Max != route.Longest {
		ladder.set("max", route.Label(m.Max))
	}
	if m.Step != route.Finest {
		ladder.set("step", route.Label(m.Step))
	}
	return ladder.Node
}

func (e *encoder) policy(p Policy) *yaml.Node {
	e.subject = fmt.Sprintf("policy %q", p.Name)
	m := e.mapping(0)
	m.set("name", p.Name)
	m.set("pattern", p.Pattern)
	m.set("apply_to", cmp.Or(p.ApplyTo, "all"))
	if p.Priority != 0 {
		m.set("priority", int64(p.Priority))
	}
	definition, err := wire.Table(p.Definition)
	if err != nil {
		e.fail(err.Error())
	}
	for key := range definition {
		makeWhole(definition, key)
	}
	m.set("definition", definition)
	return m.Node
}

// take removes an argument if it is a T.
func take[T any](args map[string]any, name string) (T, bool) {
	value, ok := args[name].(T)
	if ok {
		delete(args, name)
	}
	return value, ok
}
