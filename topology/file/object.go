package file

import (
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/warren/warren/topology/internal/spell"
)

// field is a named value, with its alias resolved.
type field struct {
	name string
	line int
	node *yaml.Node
}

// object is a mapping, with its merge keys resolved.
type object struct {
	what   string
	line   int
	fields []field
}

func (o object) get(name string) (field, bool) {
	i := slices.IndexFunc(o.fields, func(f field) bool { return f.name == name })
	if i < 0 {
		return field{}, false
	}
	return o.fields[i], true
}

func (o object) has(name string) bool {
	_, ok := o.get(name)
	return ok
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// object reads a mapping. Erlang tools write an empty one as [], so that passes too.
func (d *decoder) object(n *yaml.Node, what string) object {
	o := object{what: what, line: n.Line}
	if n = resolve(n); !isNull(n) && (n.Kind != yaml.SequenceNode || len(n.Content) > 0) {
		d.collect(&o, n, map[string]bool{})
	}
	return o
}

// collect adds the fields of n that o lacks, and then those of the mappings that n merges.
func (d *decoder) collect(o *object, n *yaml.Node, taken map[string]bool) {
	if n.Kind != yaml.MappingNode {
		d.fail(n.Line, fmt.Sprintf("%s is %s", o.what, describe(n)), `write fields, each as "name: value"`)
		o.line = 0 // so that its fields are not reported missing as well
		return
	}
	var merged []*yaml.Node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := resolve(pair[0]), resolve(pair[1])
		first, twice := lines[key.Value]
		switch {
		case key.Kind != yaml.ScalarNode:
			d.fail(key.Line, "a field's name is "+describe(key), "write it as text; fill in a template before warren reads it")
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case twice:
			d.fail(key.Line, fmt.Sprintf("%.80q is set twice, first on line %d", key.Value, first), `keep one, or begin a new list entry with "- "`)
		default:
			if lines[key.Value] = key.Line; !taken[key.Value] {
				taken[key.Value] = true
				o.fields = append(o.fields, field{key.Value, key.Line, value})
			}
		}
	}
	for _, source := range merged {
		d.collect(o, resolve(source), taken)
	}
}

// list returns the entries of a list, under the list's name.
func (d *decoder) list(f field) []field {
	if f.node.Kind != yaml.SequenceNode {
		if !isNull(f.node) {
			d.wrong(f, `write a list: begin each entry with "- ", or put them in [ ]`)
		}
		return nil
	}
	entries := make([]field, len(f.node.Content))
	for i, n := range f.node.Content {
		entries[i] = field{f.name, n.Line, resolve(n)}
	}
	return entries
}

// fields says how to read each field of one kind of object into a T.
type fields[T any] map[string]func(d *decoder, f field, into *T)

func (fs fields[T]) names() []string { return slices.Sorted(maps.Keys(fs)) }

func (fs fields[T]) read(d *decoder, o object, into *T, required ...string) {
	for _, f := range o.fields {
		if read := fs[f.name]; read != nil {
			read(d, f, into)
		} else if len(d.problems) < mostProblems {
			d.fail(f.line, fmt.Sprintf("%s has no field %.80q", o.what, f.name), suggest(f.name, fs.names()))
			near, _ := spell.Nearest(f.name, fs.names())
			required = slices.DeleteFunc(required, func(name string) bool { return name == near })
		}
	}
	for _, name := range required {
		if o.line > 0 && !o.has(name) {
			d.fail(o.line, fmt.Sprintf("%s lacks the field %q", o.what, name), "add it")
		}
	}
}

// either reports an object that has two fields which exclude each other.
func (d *decoder) either(o object, a, b string) {
	if f, ok := o.get(b); ok && o.has(a) {
		d.fail(f.line, fmt.Sprintf("%s has both %q and %q", o.what, a, b), "keep one")
	}
}

func (d *decoder) where(line int) string { return fmt.Sprintf("%s:%d", d.name, line) }

func (d *decoder) wrong(f field, fix string) {
	d.fail(f.line, fmt.Sprintf("%.80q is %s", f.name, describe(f.node)), fix)
}

func describe(n *yaml.Node) string {
	switch {
	case n.Kind == yaml.MappingNode:
		return "a mapping"
	case n.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(n):
		return "without a value"
	}
	return fmt.Sprintf("%.80q", n.Value)
}
