package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
)

const longestName = 255

// BuiltInTypes lists the exchange types that every broker has.
var BuiltInTypes = []string{"direct", "fanout", "topic", "headers"}

type failFunc func(format string, args ...any)

func (g *gatherer) validateCommon(subject route.Dest, c *Common) failFunc {
	fail := func(format string, args ...any) { g.report(subject, c.Where, format, args...) }
	switch {
	case len(c.Name) > longestName:
		fail("the name has %d bytes: AMQP allows %d", len(c.Name), longestName)
	case strings.ContainsAny(c.Name, "\r\n"):
		fail("the name has a line break, which the broker would strip: remove it")
	case route.Own(c.Name) && !c.Existing:
		fail("warren reserves this name for its own pieces: choose another")
	}
	if err := c.Delay.Validate(); err != nil {
		for line := range strings.SplitSeq(err.Error(), "\n") {
			fail("%s", line)
		}
	}
	for _, b := range c.Bindings {
		failBinding := func(format string, args ...any) { g.report(subject, b.Where, format, args...) }
		switch {
		case b.Source == "":
			failBinding("the default exchange cannot be bound: name another, or publish straight to the queue")
		case g.exchanges[b.Source] == nil && !BuiltIn(b.Source):
			failBinding("it is bound to the exchange %q, which is not described: add it, as existing if someone else declares it", b.Source)
		case len(b.Key) > longestName:
			failBinding("a binding key has %d bytes: AMQP allows %d", len(b.Key), longestName)
		case route.HasReserved(b.Key):
			failBinding("binding key %q has a word that begins with %s, which warren reserves: choose another", b.Key, route.Reserved)
		}
		if match, ok := b.Args["x-match"]; ok && !oneOf(match, "all", "any", "all-with-x", "any-with-x") {
			failBinding("x-match is %v: use all, any, all-with-x or any-with-x", match)
		}
	}
	return fail
}

func (g *gatherer) validateExchange(e *Exchange, seesRoute bool) {
	fail := g.validateCommon(route.Dest{Name: e.Name}, &e.Common)
	if e.Name == "" && (len(e.Bindings) > 0 || e.Delay.Kind != route.None || e.Type != "") {
		fail("an exchange needs a name; the default exchange cannot be declared, bound or delayed, but a queue can")
	}
	if e.Type == "" && !e.Existing || len(e.Type) > longestName {
		fail("it needs a type: direct, fanout, topic, headers, or a plugin's")
	}
	routesAs := e.Type
	if e.Type == route.PluginType {
		routesAs, _ = e.Args[ArgDelayedType].(string)
		if routesAs == "" && !e.Existing {
			fail("its type needs the argument %s; or give it an ordinary type and delay it with the plugin", ArgDelayedType)
		}
		if e.Has(ArgAlternate) {
			fail("the plugin would hand each delayed message to the alternate exchange at once: remove the alternate")
		}
	}
	if e.Delay.Kind != route.None && e.Internal {
		fail("an internal exchange takes no publishes, so it cannot be delayed")
	}
	if routesAs != "" && seesRoute {
		if err := CheckBehindLadder(routesAs); err != nil {
			fail("%v", err)
		}
	}
}

func (g *gatherer) validateQueue(q *Queue) {
	fail := g.validateCommon(route.Dest{Queue: true, Name: q.Name}, &q.Common)
	switch {
	case q.Name == "":
		fail("a queue needs a name; topology.ServerNamedQueue lets the broker pick one")
	case strings.HasPrefix(q.Name, "amq.") && !q.Existing:
		fail("the broker reserves names that begin with amq.: choose another")
	case q.Work && len(q.Name+route.DeadSuffix) > longestName:
		fail("the name leaves no room for %s: shorten it", route.DeadSuffix)
	}
	if (q.Work || q.Delay.Kind != route.None) && (q.Exclusive || q.AutoDelete || q.Kind() == Stream) {
		fail("an exclusive or auto-delete queue may be gone before a wait ends, and a stream cannot take a message back: " +
			"use a lasting queue for delays and retry")
	}
	validateArguments(q, fail)

	kind := q.Kind()
	if kind != "" && !oneOf(kind, Quorum, Classic, Stream) {
		fail("type %q: use quorum, classic or stream", kind)
	}
	if oneOf(kind, Quorum, Stream) && (q.Transient || q.AutoDelete || q.Exclusive) {
		fail("a %s queue cannot be transient, auto-delete or exclusive: make it classic", kind)
	}
	if kind == Quorum && q.Args[ArgOverflow] == RejectPublishDead && !q.Exact {
		fail("a quorum queue treats %s as %s: use %s, or make it classic", RejectPublishDead, DropHead, RejectPublish)
	}
}

func validateArguments(q *Queue, fail failFunc) {
	for _, arg := range slices.Sorted(maps.Keys(q.Args)) {
		if fix := CheckValue(arg, q.Args[arg]); fix != "" {
			fail("%s is %.80s: %s", arg, fmt.Sprintf("%#v", q.Args[arg]), fix)
		}
		if Refuses(q.Kind(), arg) {
			fail("a %s queue refuses %s: remove it, or change the type", q.Kind(), arg)
		}
	}
	if q.Has(ArgDeadKey) && !q.Has(ArgDeadExchange) {
		fail("it has a dead-letter key but no dead-letter exchange: add one")
	}
}

func oneOf(value any, choices ...string) bool {
	text, ok := value.(string)
	return ok && slices.Contains(choices, text)
}
