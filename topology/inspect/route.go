package inspect

import (
	"fmt"
	"slices"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/internal/spell"
)

// Message is what routing looks at. The empty exchange is the default one, which routes to the
// queue that the key names. The headers CC and BCC may list more keys.
type Message struct {
	Exchange string         `json:"exchange"`
	Key      string         `json:"key"`
	Headers  map[string]any `json:"headers,omitempty"`
}

// Routing is where a message goes.
type Routing struct {
	// Queues each get one copy. With none, the broker returns the message as unroutable.
	Queues []Arrival `json:"queues"`
	// Notes say where a broker may do more than the topology shows.
	Notes []string `json:"notes,omitempty"`
}

// Arrival is a message's arrival in a queue.
type Arrival struct {
	Queue string `json:"queue"`
	// Path lists the exchanges on the way, from the first.
	Path []Step `json:"path"`
	// Then says what can become of the message. It is empty for a queue that has come up before,
	// and past the limits that a note then states.
	Then []Fate `json:"then,omitempty"`
}

// Step is one exchange on a path, and how the message leaves it.
type Step struct {
	Exchange string `json:"exchange"`
	// Key is the key of the binding that matched.
	Key string `json:"key"`
	// Alternate means that no binding matched, and the exchange's alternate took the message.
	Alternate bool `json:"alternate,omitempty"`
}

// Fate is what becomes of a message in a queue upon one event.
type Fate struct {
	// When is "fails", "expires" or "overflows".
	When string `json:"when"`
	// Text says what happens then, for people.
	Text string `json:"text"`
	// Queues are those that the message moves on to.
	Queues []Arrival `json:"queues,omitempty"`
}

// Route tells which queues a message reaches, and where it goes from each when it fails, expires
// or is pushed out. A delayed message reaches the same queues, later.
func Route(p topology.Part, message Message) (Routing, error) {
	m, err := oneVhost(p)
	if err != nil {
		return Routing{}, err
	}
	if err := m.takesPublishes(message.Exchange); err != nil {
		return Routing{}, err
	}
	headers, err := wire.Table(message.Headers)
	if err != nil {
		return Routing{}, fmt.Errorf("header %w", err)
	}
	keys := []string{message.Key}
	for _, name := range []string{"CC", "BCC"} {
		more, isList := headers[name].([]any)
		if !isList && headers[name] != nil {
			return Routing{}, fmt.Errorf("the broker refuses a %s header that is not a list: list the keys", name)
		}
		for _, key := range more {
			if key, ok := key.(string); ok {
				keys = append(keys, key)
			}
		}
	}
	t := tracer{model: m, told: map[visit]bool{}, noted: map[*node]bool{}}
	if len(m.problems) > 0 {
		t.notes = append(t.notes, "the topology has errors and cannot be declared as it is: lint it")
	}
	queues := t.follow(message.Exchange, probe{keys: keys, headers: headers}, nil)
	return Routing{Queues: queues, Notes: t.notes}, nil
}

func (m *model) takesPublishes(exchange string) error {
	switch x := m.exchange(exchange); {
	case x.Internal:
		return fmt.Errorf("%s is internal and takes no publishes: start at an exchange that is bound to it", x.Dest)
	case !x.missing:
		return nil
	}
	var names []string
	for _, n := range m.users() {
		if !n.Queue && !n.missing {
			names = append(names, n.Name)
		}
	}
	if near, ok := spell.Nearest(exchange, names); ok {
		return fmt.Errorf("the topology has no exchange %q: did you mean %q?", exchange, near)
	}
	return fmt.Errorf("the topology has no exchange %q: name one of its own, or the empty one to reach a queue by name", exchange)
}

type tracer struct {
	*model
	told  map[visit]bool
	noted map[*node]bool
	notes []string
	// depth counts the dead-letter hops to the queue at hand, and listed the queues after any hop.
	depth, listed int
}

// Past these limits, Route no longer says what can become of a message.
const (
	mostDepth  = 50
	mostListed = 10_000
)

var cutShort = fmt.Sprintf("dead letters are followed for %d hops and to %d queues: start at a later queue to see more", mostDepth, mostListed)

// visit is a queue and the way out of it, which decide all that follows.
type visit struct {
	queue *node
	hop   hop
	// unattended means that the message came by expiry or overflow, and may leave so, into a cycle.
	unattended bool
}

// follow routes a message. The broker keeps it out of the queues in barred, those that it has left
// since a consumer last rejected it.
func (t *tracer) follow(exchange string, p probe, barred []*node) []Arrival {
	r := t.reach(exchange, p)
	for _, x := range r.open {
		t.note(x)
	}
	trails := slices.DeleteFunc(r.queues, func(end *trail) bool { return slices.Contains(barred, end.at) })
	arrivals, fresh := make([]Arrival, len(trails)), make([]bool, len(trails))
	for i, end := range trails {
		h, _ := end.at.deadHop(p.keys[0])
		v := visit{end.at, h, len(barred) > 0 && end.at.moves() && end.at.has(spec.ArgDeadExchange)}
		arrivals[i], fresh[i] = Arrival{Queue: end.at.Name, Path: end.path()}, !t.told[v]
		t.told[v] = true
	}
	if t.depth > 0 {
		t.listed += len(trails)
	}
	t.depth++
	for i, end := range trails {
		switch {
		case !fresh[i]:
		case t.depth <= mostDepth && t.listed <= mostListed:
			arrivals[i].Then = t.fates(end.at, p, barred)
		case !slices.Contains(t.notes, cutShort):
			t.notes = append(t.notes, cutShort)
		}
	}
	t.depth--
	return arrivals
}

func (t *tracer) note(x *node) {
	switch kind := x.routesAs(); {
	case t.noted[x]:
	case kind == "":
		t.notes = append(t.notes, fmt.Sprintf("the type of %s is not stated, so its bindings are not followed: add the type", x.Dest))
	case !slices.Contains(spec.BuiltInTypes, kind):
		t.notes = append(t.notes, fmt.Sprintf("%s has the type %q, whose routing only the broker knows", x.Dest, kind))
	default:
		t.notes = append(t.notes, fmt.Sprintf("%s belongs to someone else, and may have more bindings", x.Dest))
	}
	t.noted[x] = true
}

func (t *trail) path() []Step {
	var steps []Step
	for ; t.back != nil; t = t.back {
		step := Step{Exchange: t.back.at.Name, Alternate: t.by == nil && !t.at.Queue}
		if t.by != nil {
			step.Key = t.by.Key
		} else if t.at.Queue {
			step.Key = t.at.Name
		}
		steps = append(steps, step)
	}
	slices.Reverse(steps)
	return steps
}

func (t *tracer) fates(q *node, p probe, barred []*node) []Fate {
	var fates []Fate
	switch {
	case q.Role != spec.User || q.kind() == spec.Stream:
		return nil
	case q.work:
		dead := q.Name + route.DeadSuffix
		fates = append(fates, Fate{
			When: "fails", Text: fmt.Sprintf("it waits (%s) and is tried again; after the last attempt it is kept in queue %q", q.delay, dead),
			Queues: []Arrival{{Queue: dead, Path: []Step{{Key: dead}}}},
		})
	case q.has(spec.ArgDeadExchange), q.Existing:
		fates = append(fates, t.deadLetter("fails", "once rejected, it", q, p, nil))
	default:
		text := "it goes back to the queue; a consumer that rejects it for good deletes it"
		if limit, limited := q.deliveryLimit(); limited {
			text += fmt.Sprintf(", and so does the broker after more than %d returns", limit)
		}
		fates = append(fates, Fate{When: "fails", Text: text})
	}
	barred = append(slices.Clip(barred), q)
	if ttl, ok := q.ttl(); ok {
		fates = append(fates, t.deadLetter("expires", "after "+ttl+" it", q, p, barred))
	}
	switch {
	case q.sheds() && q.args[spec.ArgOverflow] == spec.RejectPublishDead && q.kind() == spec.Classic:
		fates = append(fates, t.deadLetter("overflows", "the full queue refuses it, and it", q, p, barred))
	case q.sheds():
		fates = append(fates, t.deadLetter("overflows", "as the oldest in the full queue, it", q, p, barred))
	case q.bounded():
		fates = append(fates, Fate{When: "overflows", Text: "the full queue refuses it, and the publisher is told"})
	}
	return fates
}

func (t *tracer) deadLetter(when, lead string, q *node, p probe, barred []*node) Fate {
	h, ok := q.deadHop(p.keys[0])
	switch {
	case !ok && q.Existing:
		return Fate{When: when, Text: lead + " goes where the queue's owner has arranged"}
	case !ok:
		return Fate{When: when, Text: lead + " is deleted"}
	case q.has(spec.ArgDeadKey):
		p.keys = []string{h.key}
	}
	fate := Fate{When: when, Text: fmt.Sprintf("%s goes to %s", lead, h), Queues: t.follow(h.exchange, p, barred)}
	if len(fate.Queues) > 0 {
		return fate
	}
	switch r := t.reach(h.exchange, p); {
	case len(r.queues) > 0:
		fate.Text += ", which is a cycle, so it " + q.undeliverable()
	case len(r.open) == 0:
		fate.Text += ", but reaches no queue, so it " + q.undeliverable()
	}
	return fate
}

// undeliverable says what becomes of a dead letter that no queue takes.
func (n *node) undeliverable() string {
	if n.args[spec.ArgDeadStrategy] == spec.AtLeastOnce && n.args[spec.ArgOverflow] == spec.RejectPublish {
		return "is held where no consumer sees it"
	}
	return "is lost"
}
