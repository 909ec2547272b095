package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
)

// Graph draws a topology as a Mermaid flowchart, even one with errors. Exchanges are hexagons,
// queues cylinders, and each ladder, chain or plugin one rounded node. Bindings are solid arrows,
// delays and retries thick ones, and dead letters and alternates dotted ones.
func Graph(p topology.Part) (string, error) {
	m, err := oneVhost(p)
	if err != nil {
		return "", err
	}
	d := drawing{model: m, ids: map[string]string{}}
	users := m.users()
	for _, n := range users {
		d.id(n)
	}
	for _, n := range users {
		d.bindings(n)
		d.delays(n)
		if n.Queue {
			d.deadLetters(n)
		} else if alternate := m.alternate(n); alternate != nil && alternate.Role == spec.User {
			d.arrow(d.id(n), "-.->", d.id(alternate), "no route")
		}
	}
	return "flowchart LR\n" + d.shapes.String() + d.arrows.String(), nil
}

type drawing struct {
	*model
	ids            map[string]string
	shapes, arrows strings.Builder
}

// shape draws a node once. Names never become ids, so none can be taken for a keyword.
func (d *drawing) shape(key, form string, lines ...string) string {
	if d.ids[key] == "" {
		d.ids[key] = "n" + strconv.Itoa(len(d.ids))
		fmt.Fprintf(&d.shapes, "  %s"+form+"\n", d.ids[key], label(lines...))
	}
	return d.ids[key]
}

func (d *drawing) arrow(from, style, to string, lines ...string) {
	if text := label(lines...); text != `""` {
		style += "|" + text + "|"
	}
	fmt.Fprintf(&d.arrows, "  %s %s %s\n", from, style, to)
}

func (d *drawing) id(n *node) string {
	form, notes := "{{%s}}", []string{n.Type}
	if n.Queue {
		kind, _ := n.text(spec.ArgType)
		form, notes = "[(%s)]", []string{kind}
		if ttl, ok := n.ttl(); ok {
			notes = append(notes, "ttl "+ttl)
		}
		if n.has(spec.ArgMaxLength) {
			notes = append(notes, fmt.Sprint("max ", n.args[spec.ArgMaxLength]))
		}
	}
	switch {
	case n.missing:
		notes = append(notes, "not described")
	case n.Existing:
		notes = append(notes, "existing")
	case !n.Durable:
		notes = append(notes, "transient")
	}
	notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	return d.shape(n.Header(), form, cmp.Or(n.Name, "default exchange"), strings.Join(notes, ", "))
}

// bindings draws one arrow from each exchange that leads to n, with a line for each binding.
func (d *drawing) bindings(n *node) {
	var sources []*node
	lines := map[*node][]string{}
	for _, e := range n.in {
		if e.Role != spec.User {
			continue
		}
		if lines[e.from] == nil {
			sources = append(sources, e.from)
		}
		line := e.Key
		if e.from.routesAs() == "headers" {
			line = fmt.Sprint(cmp.Or[any](e.Args["x-match"], "all"), " of")
			for _, name := range slices.Sorted(maps.Keys(e.Args)) {
				if counts(e.Args, name) {
					line += fmt.Sprintf(" %s=%v", name, e.Args[name])
				}
			}
		}
		lines[e.from] = append(lines[e.from], line)
	}
	for _, source := range sources {
		d.arrow(d.id(source), "-->", d.id(n), lines[source]...)
	}
}

func (d *drawing) delays(n *node) {
	if n.delay.Kind == route.None {
		return
	}
	key, name := "delay "+n.Header(), n.delay.String()
	if n.delay.Kind == route.Ladder {
		key, name = "ladder "+n.delay.Name, strings.TrimSpace("delay ladder "+n.delay.Name)
	}
	wait := d.shape(key, "([%s])", name)
	if n.work {
		d.arrow(d.id(n), "==>", wait, "retry")
	}
	d.arrow(wait, "==>", d.id(n), "when due")
}

func (d *drawing) deadLetters(q *node) {
	dead := d.queue(q.Name + route.DeadSuffix)
	if q.work {
		d.arrow(d.id(q), "-.->", d.id(dead), "last failure")
	}
	h, ok := q.deadHop("")
	switch to := d.queue(h.key); {
	case !ok:
	case h.exchange == "" && to != nil:
		if !q.work || to != dead {
			d.arrow(d.id(q), "-.->", d.id(to), "dead letters")
		}
	default:
		d.arrow(d.id(q), "-.->", d.id(d.exchange(h.exchange)), "dead letters", h.key)
	}
}

// label quotes lines for Mermaid. All but letters, digits and a few harmless signs become entities,
// since Mermaid reads HTML, Markdown, icons and its own syntax inside quotes too.
func label(lines ...string) string {
	var out strings.Builder
	for _, line := range lines {
		if line != "" && out.Len() > 0 {
			out.WriteString("<br>")
		}
		afterWord, previous := false, rune(0)
		for i, r := range line {
			inWord := unicode.In(r, unicode.L, unicode.N, unicode.M)
			switch {
			// Mermaid skips a whole line that has "direction TB" anywhere, and its Markdown takes "1." for
			// a list and "www." for a link.
			case r == ' ' && strings.HasSuffix(line[:i], "direction"),
				r == '.' && (i == len(line)-1 || strings.HasSuffix(strings.ToLower(line[:i]), "www")):
				fmt.Fprintf(&out, "#%d;", r)
			case inWord, afterWord && strings.ContainsRune(" .,-_=", r), previous == ',' && r == ' ':
				out.WriteRune(r)
			case !unicode.IsPrint(r):
				fmt.Fprintf(&out, "U#43;%04X", r)
			default:
				fmt.Fprintf(&out, "#%d;", r)
			}
			afterWord, previous = inWord, r
		}
	}
	return `"` + out.String() + `"`
}
