package file

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/internal/spell"
)

// contents is a File in the making.
type contents struct {
	spec.Part
	policies    []Policy
	policyLines map[string]int
}

func (c *contents) file(name string) *File {
	return &File{part: box.Make[part](c.Part), Name: name, Policies: c.policies}
}

// entry is an exchange or a queue in the making.
type entry struct {
	spec.Queue
	internal bool
}

func (e *entry) exchange() *spec.Exchange {
	return &spec.Exchange{Common: e.Common, Internal: e.internal}
}

// native reads warren's own format.
func (d *decoder) native(top object) *File {
	top.fields = slices.DeleteFunc(top.fields, func(f field) bool { return strings.HasPrefix(f.name, "x-") }) // a home for anchors
	var c contents
	topFields.read(d, top, &c)
	return c.file(d.name)
}

var topFields = fields[contents]{
	"$schema": func(d *decoder, f field, _ *contents) { d.text(f) },
	"exchanges": func(d *decoder, f field, c *contents) {
		for _, item := range d.list(f) {
			e := d.entry(d.object(item.node, "an exchange"), item.line, exchangeFields)
			c.Group = append(c.Group, spec.Part{Exchange: e.exchange()})
		}
	},
	"queues": func(d *decoder, f field, c *contents) {
		for _, item := range d.list(f) {
			o := d.object(item.node, "a queue")
			e := d.entry(o, item.line, queueFields)
			if e.Work && !o.has("delay") {
				e.Delay = route.FullLadder
			}
			c.Group = append(c.Group, spec.Part{Queue: &e.Queue})
		}
	},
	"policies": func(d *decoder, f field, c *contents) {
		for _, item := range d.list(f) {
			d.policy(d.object(item.node, "a policy"), item.line, c)
		}
	},
}

func (d *decoder) entry(o object, line int, fs fields[entry]) *entry {
	e := &entry{}
	e.Where = d.where(line)
	fs.read(d, o, e, "name")
	d.either(o, "durable", "transient")
	for _, s := range slices.Concat(durationArgs, numberArgs) {
		makeWhole(e.Args, s.arg)
	}
	if kind, ok := e.Args[spec.ArgType]; ok && e.Type != "" && kind != e.Type {
		d.fail(line, fmt.Sprintf("the type is %q, but the argument %s differs", e.Type, spec.ArgType), "keep one")
	}
	return e
}

// setArg refuses an argument that is set both by its field and under "arguments".
func (d *decoder) setArg(f field, args *map[string]any, name string, value any) {
	if _, twice := (*args)[name]; twice {
		d.fail(f.line, fmt.Sprintf("%q sets the argument %.80q, which another field has set", f.name, name), "keep one")
	}
	if *args == nil {
		*args = map[string]any{}
	}
	(*args)[name] = value
}

func (d *decoder) setArgs(f field, args *map[string]any) {
	table := d.table(f)
	for _, name := range slices.Sorted(maps.Keys(table)) {
		d.setArg(f, args, name, table[name])
	}
}

func withCommon(own fields[entry]) fields[entry] {
	maps.Copy(own, fields[entry]{
		"name":        func(d *decoder, f field, e *entry) { e.Name = d.text(f) },
		"existing":    func(d *decoder, f field, e *entry) { e.Existing = d.flag(f) },
		"durable":     func(d *decoder, f field, e *entry) { e.Transient = !d.flag(f) },
		"transient":   func(d *decoder, f field, e *entry) { e.Transient = d.flag(f) },
		"auto_delete": func(d *decoder, f field, e *entry) { e.AutoDelete = d.flag(f) },
		"arguments":   func(d *decoder, f field, e *entry) { d.setArgs(f, &e.Args) },
		"delay":       func(d *decoder, f field, e *entry) { e.Delay = d.mechanism(f) },
		"bindings": func(d *decoder, f field, e *entry) {
			for _, item := range d.list(f) {
				e.Bindings = append(e.Bindings, d.bindings(item)...)
			}
		},
	})
	return own
}

var exchangeFields = withCommon(fields[entry]{
	"internal":  func(d *decoder, f field, e *entry) { e.internal = d.flag(f) },
	"alternate": func(d *decoder, f field, e *entry) { d.setArg(f, &e.Args, spec.ArgAlternate, d.text(f)) },
	"type": func(d *decoder, f field, e *entry) {
		e.Type = d.text(f)
		if near, ok := spell.Nearest(e.Type, spec.BuiltInTypes); ok && near != e.Type && !strings.HasPrefix(e.Type, "x-") {
			d.wrong(f, suggest(e.Type, spec.BuiltInTypes))
		}
	},
})

// The queue fields that stand for one argument each, in the order in which they are written.
var (
	durationArgs = []shorthand{{"ttl", spec.ArgTTL}, {"expires", spec.ArgExpires}}
	numberArgs   = []shorthand{
		{"max_length", spec.ArgMaxLength}, {"max_bytes", spec.ArgMaxBytes},
		{"delivery_limit", spec.ArgDeliveryLimit}, {"max_priority", spec.ArgMaxPriority},
	}
)

type shorthand struct{ field, arg string }

var queueFields = func() fields[entry] {
	fs := withCommon(fields[entry]{
		"type":         func(d *decoder, f field, e *entry) { e.Type = d.choice(f, spec.Quorum, spec.Classic, spec.Stream) },
		"work":         func(d *decoder, f field, e *entry) { e.Work = d.flag(f) },
		"exact":        func(d *decoder, f field, e *entry) { e.Exact = d.flag(f) },
		"exclusive":    func(d *decoder, f field, e *entry) { e.Exclusive = d.flag(f) },
		"server_named": func(d *decoder, f field, e *entry) { e.ServerNamed = d.flag(f) },
		"overflow": func(d *decoder, f field, e *entry) {
			d.setArg(f, &e.Args, spec.ArgOverflow, d.choice(f, spec.DropHead, spec.RejectPublish, spec.RejectPublishDead))
		},
		"single_active_consumer": func(d *decoder, f field, e *entry) {
			if d.flag(f) { // to the broker, false and absent are a conflict
				d.setArg(f, &e.Args, spec.ArgSingleActive, true)
			}
		},
		"dead_letter": func(d *decoder, f field, e *entry) {
			o := d.object(f.node, `"dead_letter"`)
			switch {
			case o.has("queue") && (o.has("exchange") || o.has("key")):
				d.fail(f.line, `"dead_letter" has a queue, and an exchange or key too`, "keep one or the other")
			case o.has("queue"):
				deadLetterFields.read(d, o, e)
			default:
				deadLetterFields.read(d, o, e, "exchange")
			}
		},
	})
	for _, s := range durationArgs {
		fs[s.field] = func(d *decoder, f field, e *entry) { d.setArg(f, &e.Args, s.arg, route.Millis(d.duration(f))) }
	}
	for _, s := range numberArgs {
		read := (*decoder).number
		if s.arg == spec.ArgMaxBytes {
			read = (*decoder).size
		}
		fs[s.field] = func(d *decoder, f field, e *entry) { d.setArg(f, &e.Args, s.arg, read(d, f)) }
	}
	return fs
}()

var deadLetterFields = fields[entry]{
	"exchange": func(d *decoder, f field, e *entry) { d.setArg(f, &e.Args, spec.ArgDeadExchange, d.text(f)) },
	"key":      func(d *decoder, f field, e *entry) { d.setArg(f, &e.Args, spec.ArgDeadKey, d.text(f)) },
	"queue": func(d *decoder, f field, e *entry) {
		d.setArg(f, &e.Args, spec.ArgDeadExchange, "")
		d.setArg(f, &e.Args, spec.ArgDeadKey, d.text(f))
	},
}
