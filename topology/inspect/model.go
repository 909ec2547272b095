// Package inspect answers questions about a topology without a broker: what is wrong with it, what
// it looks like, and where a message goes.
//
// Each function takes any [topology.Part]. Given a [*file.File] itself, it also takes the file's
// policies into account.
package inspect

import (
	"fmt"
	"time"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

// model is a topology as a broker would hold it.
type model struct {
	problems spec.Problems
	rules    policy.Rules
	nodes    []*node
	byName   map[route.Dest]*node
	// walks numbers the calls of reach, which marks the nodes that it has seen.
	walks int
}

// node is an exchange or a queue.
type node struct {
	spec.Piece
	// args are the piece's arguments under its policy.
	args       map[string]any
	rule, tied *policy.Rule
	delay      route.Mechanism
	work       bool
	in, out    []*edge
	index      *index
	// missing means that something names it, but nothing describes it.
	missing bool
	walk    int
}

// edge is a binding.
type edge struct {
	spec.Link
	from, to *node
	words    []string
}

var builtInTypes = map[string]string{
	"": "direct", "amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic",
	"amq.headers": "headers", "amq.match": "headers", "amq.rabbitmq.trace": "topic",
}

func newModel(p topology.Part) *model {
	set, problems := spec.Gather(box.Open(topology.Group(p)))
	m := &model{problems: problems, byName: map[route.Dest]*node{}}
	if f, ok := p.(*file.File); ok {
		policies := make([]policy.Policy, len(f.Policies))
		for i, p := range f.Policies {
			policies[i] = policy.Policy(p)
		}
		m.rules = policy.Compile(policies)
	}
	plan := set.Plan()
	for _, piece := range plan.Pieces {
		m.add(piece)
	}
	for _, e := range set.Exchanges {
		m.exchange(e.Name).delay = spec.Part{Exchange: e}.Target().Via
	}
	for _, q := range set.Queues {
		n := m.queue(q.Name)
		n.delay, n.work = q.Delay, q.Work
	}
	for _, link := range plan.Links {
		if link.Source != "" && link.To.Name != "" {
			e := &edge{Link: link, from: m.exchange(link.Source), to: m.byName[link.To], words: words(link.Key)}
			e.from.out, e.to.in = append(e.from.out, e), append(e.to.in, e)
		}
	}
	return m
}

// oneVhost builds the model of a topology that must not span vhosts.
func oneVhost(p topology.Part) (*model, error) {
	if f, ok := p.(*file.File); ok && len(f.Vhosts) > 1 {
		return nil, topology.Validate(f)
	}
	return newModel(p), nil
}

func (m *model) add(piece spec.Piece) *node {
	if kind, ok := builtInTypes[piece.Name]; ok && !piece.Queue {
		piece.Type = kind
	}
	n := &node{Piece: piece, args: piece.Args}
	if n.rule, n.tied = m.rules.For(piece); n.rule != nil && n.Name != "" {
		n.args = policy.Effective(piece, n.rule.Definition)
	}
	m.nodes, m.byName[piece.Dest] = append(m.nodes, n), n
	return n
}

// exchange returns the exchange of that name, even one that is not described.
func (m *model) exchange(name string) *node {
	n := m.byName[route.Dest{Name: name}]
	if n == nil {
		n = m.add(spec.Piece{Origin: spec.Origin{Role: spec.User}, Dest: route.Dest{Name: name}, Existing: true, Durable: true})
		n.missing = !spec.BuiltIn(name)
	}
	return n
}

func (m *model) queue(name string) *node { return m.byName[route.Dest{Queue: true, Name: name}] }

// users lists the user's own exchanges and queues.
func (m *model) users() []*node {
	var users []*node
	for _, n := range m.nodes {
		if n.Role == spec.User && n.Name != "" {
			users = append(users, n)
		}
	}
	return users
}

func (n *node) text(arg string) (string, bool) {
	text, ok := n.args[arg].(string)
	return text, ok
}

func (n *node) has(arg string) bool {
	_, ok := n.args[arg]
	return ok
}

func (n *node) kind() string { return policy.Kind(n.Piece) }

// routesAs returns the type by which an exchange routes.
func (n *node) routesAs() string {
	if kind, _ := n.text(spec.ArgDelayedType); n.Type == route.PluginType {
		return kind
	}
	return n.Type
}

func (m *model) alternate(x *node) *node {
	if name, _ := x.text(spec.ArgAlternate); name != "" {
		return m.exchange(name)
	}
	return nil
}

// ttl returns the queue's message TTL, for people.
func (n *node) ttl() (string, bool) {
	ms, ok := wire.AsInteger(n.args[spec.ArgTTL])
	return route.Label(time.Duration(ms) * time.Millisecond), ok
}

func (n *node) bounded() bool { return n.has(spec.ArgMaxLength) || n.has(spec.ArgMaxBytes) }

// moves reports whether messages leave the queue by themselves.
func (n *node) moves() bool { return n.has(spec.ArgTTL) || n.sheds() }

// sheds reports whether the queue dead-letters, or else drops, messages when it is full.
func (n *node) sheds() bool { return n.bounded() && n.args[spec.ArgOverflow] != spec.RejectPublish }

// deliveryLimit returns after how many returns a queue gives up on a message. From RabbitMQ 4.0
// a quorum queue without a limit has one of 20.
func (n *node) deliveryLimit() (int64, bool) {
	limit, ok := wire.AsInteger(n.args[spec.ArgDeliveryLimit])
	if !ok {
		limit = 20
	}
	return limit, n.kind() == spec.Quorum && limit >= 0 && limit < spec.NoDeliveryLimit
}

// hop is a message's way out of a queue as a dead letter.
type hop struct{ exchange, key string }

// deadHop returns the hop of a message that has the given key.
func (n *node) deadHop(key string) (hop, bool) {
	if own, ok := n.text(spec.ArgDeadKey); ok {
		key = own
	}
	exchange, ok := n.text(spec.ArgDeadExchange)
	return hop{exchange, key}, ok
}

func (h hop) String() string {
	if h.exchange == "" {
		return fmt.Sprintf("queue %q", h.key)
	}
	return fmt.Sprintf("exchange %q with the key %q", h.exchange, h.key)
}
