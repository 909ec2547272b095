package file

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// The entries of a definitions file.
var (
	definedExchange = exchangeFields.only("name", "type", "durable", "auto_delete", "internal", "arguments")
	definedQueue    = func() fields[entry] {
		fs := queueFields.only("name", "durable", "auto_delete", "arguments")
		fs["type"] = func(d *decoder, f field, e *entry) {
			// Some brokers export the name of the type's module, such as rabbit_quorum_queue.
			e.Type = strings.TrimSuffix(strings.TrimPrefix(d.text(f), "rabbit_"), "_queue")
		}
		return fs
	}()
	definedBinding = fields[spec.Link]{
		"source":           func(d *decoder, f field, l *spec.Link) { l.Source = d.text(f) },
		"destination":      func(d *decoder, f field, l *spec.Link) { l.To.Name = d.text(f) },
		"destination_type": func(d *decoder, f field, l *spec.Link) { l.To.Queue = d.choice(f, "queue", "exchange") == "queue" },
		"routing_key":      func(d *decoder, f field, l *spec.Link) { l.Key = d.text(f) },
		"arguments":        func(d *decoder, f field, l *spec.Link) { l.Args = d.table(f) },
	}
)

func (fs fields[T]) only(names ...string) fields[T] {
	picked := fields[T]{}
	for _, name := range names {
		picked[name] = fs[name]
	}
	return picked
}

func (im *importer) exchange(o object, vhost string, line int) {
	if e := im.entry(o, line, definedExchange).exchange(); e.Name != "" {
		im.add(vhost, spec.Part{Exchange: e}, &e.Common)
	}
}

func (im *importer) queue(o object, vhost string, line int) {
	q := &im.entry(o, line, definedQueue).Queue
	q.Exact = true
	if kind := im.defaultTypes[vhost]; kind != "undefined" && !q.Has(spec.ArgType) && !q.Transient && !q.AutoDelete {
		q.Type = cmp.Or(q.Type, kind)
	}
	im.add(vhost, spec.Part{Queue: q}, &q.Common)
}

func (im *importer) add(vhost string, p spec.Part, c *spec.Common) {
	if route.Own(c.Name) {
		im.ownPieces++
		return
	}
	v := im.vhost(vhost)
	v.Group = append(v.Group, p)
	v.described[p.Target().Dest] = c
}

func (im *importer) binding(o object, vhost string, line int) {
	var l spec.Link
	definedBinding.read(im.decoder, o, &l, "source", "destination", "destination_type")
	if route.Own(l.Source) || route.Own(l.To.Name) {
		im.ownPieces++
		return
	}
	if l.Source == "" && l.To.Queue && l.Key == l.To.Name {
		return // every queue has this binding
	}
	v := im.vhost(vhost)
	if v.described[l.To] == nil && !l.To.Queue && spec.BuiltIn(l.To.Name) {
		e := &spec.Exchange{Common: spec.Common{Name: l.To.Name, Existing: true, Where: im.where(line)}}
		im.add(vhost, spec.Part{Exchange: e}, &e.Common)
	}
	if to := v.described[l.To]; to != nil {
		to.Bindings = append(to.Bindings, spec.Binding{Source: l.Source, Key: l.Key, Args: l.Args, Where: im.where(line)})
		return
	}
	v.Problems = append(v.Problems, spec.Problem{Subject: l.To, Where: im.where(line), Text: fmt.Sprintf(
		"a binding from the exchange %q with the key %q leads to it, but it is not described: add it, or remove the binding", l.Source, l.Key)})
}
