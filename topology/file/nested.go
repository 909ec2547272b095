package file

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/internal/spell"
)

const argMatch = "x-match"

// binding is one entry of "bindings", which may list several keys.
type binding struct {
	spec.Binding
	keys []field
}

var bindingFields = fields[binding]{
	"exchange":  func(d *decoder, f field, b *binding) { b.Source = d.text(f) },
	"headers":   func(d *decoder, f field, b *binding) { d.setArgs(f, &b.Args) },
	"arguments": func(d *decoder, f field, b *binding) { d.setArgs(f, &b.Args) },
	"match": func(d *decoder, f field, b *binding) {
		d.setArg(f, &b.Args, argMatch, d.choice(f, "all", "any", "all-with-x", "any-with-x"))
	},
	"key": func(d *decoder, f field, b *binding) {
		if f.node.Kind == yaml.SequenceNode {
			d.wrong(f, `call the field "keys"`)
			return
		}
		b.Key = d.text(f)
	},
	"keys": func(d *decoder, f field, b *binding) {
		if b.keys = d.list(f); len(b.keys) == 0 && (isNull(f.node) || f.node.Kind == yaml.SequenceNode) {
			d.fail(f.line, `"keys" is empty`, "list a key, or leave the field out to bind the empty key")
		}
	},
}

func (d *decoder) bindings(item field) []spec.Binding {
	o := d.object(item.node, "a binding")
	b := binding{Binding: spec.Binding{Where: d.where(item.line)}}
	bindingFields.read(d, o, &b, "exchange")
	d.either(o, "key", "keys")
	if _, matches := b.Args[argMatch]; o.has("headers") && !matches {
		d.setArg(item, &b.Args, argMatch, "all")
	}
	if b.keys == nil {
		return []spec.Binding{b.Binding}
	}
	if len(b.keys)*len(b.Args) > maxAliased {
		d.fail(item.line, fmt.Sprintf("the keys and arguments of a binding expand to more than %d values", maxAliased), "list fewer")
	}
	bindings := make([]spec.Binding, len(b.keys))
	for i, key := range b.keys {
		bindings[i] = spec.Binding{Source: b.Source, Key: d.text(key), Args: b.Args, Where: d.where(key.line)}
	}
	return bindings
}

var ladderFields = fields[route.Mechanism]{
	"max":  func(d *decoder, f field, m *route.Mechanism) { m.Max = d.duration(f) },
	"step": func(d *decoder, f field, m *route.Mechanism) { m.Step = d.duration(f) },
	"ladder": func(d *decoder, f field, m *route.Mechanism) {
		if !isNull(f.node) {
			m.Name = d.text(f)
		}
	},
}

var mechanisms = map[string]route.Mechanism{"ladder": route.FullLadder, "plugin": {Kind: route.Plugin}, "none": {}}

func (d *decoder) mechanism(f field) route.Mechanism {
	switch f.node.Kind {
	case yaml.MappingNode:
		m := route.FullLadder
		ladderFields.read(d, d.object(f.node, `"delay"`), &m)
		return m
	case yaml.SequenceNode:
		m := route.Mechanism{Kind: route.Fixed}
		for _, item := range d.list(f) {
			m.Delays = append(m.Delays, d.duration(item))
		}
		slices.Sort(m.Delays)
		m.Delays = slices.Compact(m.Delays)
		return m
	}
	m, ok := mechanisms[f.node.Value]
	if !ok {
		fix := "write ladder, plugin, a list such as [30m, 7d], or {ladder: NAME, max: 2h, step: 1s}"
		if near, ok := spell.Nearest(f.node.Value, []string{"ladder", "plugin"}); ok {
			fix = fmt.Sprintf("did you mean %q?", near)
		}
		d.wrong(f, fix)
	}
	return m
}

var policyFields = fields[Policy]{
	"name":     func(d *decoder, f field, p *Policy) { p.Name = d.text(f) },
	"pattern":  func(d *decoder, f field, p *Policy) { p.Pattern = d.text(f) },
	"priority": func(d *decoder, f field, p *Policy) { p.Priority = int(d.number(f)) },
	"apply_to": readApplyTo,
	"apply-to": readApplyTo, // the broker's spelling
	"definition": func(d *decoder, f field, p *Policy) {
		p.Definition = d.table(f)
		for key := range p.Definition {
			makeWhole(p.Definition, key)
		}
		for _, key := range []string{"message-ttl", "expires"} {
			if text, ok := p.Definition[key].(string); ok {
				duration, err := delay.ParseDuration(text)
				if p.Definition[key] = route.Millis(duration); err != nil {
					d.fail(f.line, fmt.Sprintf("%q is %.80q", key, text), "write milliseconds without quotes, or a duration such as 30m")
				}
			}
		}
	},
}

func readApplyTo(d *decoder, f field, p *Policy) {
	p.ApplyTo = d.choice(f, "all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams")
}

func (d *decoder) policy(o object, line int, c *contents) {
	p := Policy{ApplyTo: "all", Where: d.where(line)}
	policyFields.read(d, o, &p, "name", "pattern", "definition")
	d.either(o, "apply_to", "apply-to")
	if name, ok := o.get("name"); ok && strings.TrimSpace(p.Name) == "" {
		d.wrong(name, "give the policy a name")
	}
	if c.policyLines == nil {
		c.policyLines = map[string]int{}
	}
	if first, twice := c.policyLines[p.Name]; twice && p.Name != "" {
		d.fail(line, fmt.Sprintf("policy %.80q is described twice, first on line %d", p.Name, first), "keep one, or rename it")
	}
	c.policyLines[p.Name] = line
	c.policies = append(c.policies, p)
}
