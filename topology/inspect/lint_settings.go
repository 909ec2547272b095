package inspect

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/internal/spell"
)

// stray finds what a word processor, a web page or an unfilled template leaves in a name or key.
var stray = regexp.MustCompile(`^[\pZ“”„‘’]|\pZ$|[\p{Cc}\x{a0}\x{200b}\x{feff}]|\$\{|\{\{`)

const (
	strayText = "with a curly quote, a stray or invisible character, or a placeholder that is taken as it stands"
	strayFix  = "type it again, or fill in the template first"
)

func (l *linter) name(n *node) {
	if !n.Existing && stray.MatchString(n.Name) {
		l.report(Warning, "name", n.Where, fmt.Sprintf("%s has a name %s", n.Dest, strayText), strayFix)
	}
}

func (l *linter) bindings(n *node) {
	for _, e := range n.in {
		if text, fix := e.mistake(); text != "" && e.Role == spec.User {
			l.report(Warning, "binding", e.Where, fmt.Sprintf("the binding from %s to %s %s", e.from.Dest, n.Dest, text), fix)
		}
	}
	if n.Queue {
		return
	}
	switch alternate := l.alternate(n); {
	case alternate != nil && alternate.missing:
		l.report(Error, "binding", n.Where, fmt.Sprintf("the alternate of %s is %s, which is not described", n.Dest, alternate.Dest),
			"add it, as existing if someone else declares it")
	case n.Existing || len(n.out) > 0 || alternate != nil && alternate.Role == spec.User:
	case len(n.in) > 0 || n.delay.Kind != route.None:
		l.report(Warning, "binding", n.Where, fmt.Sprintf("messages are led to %s, but nothing is bound to it", n.Dest),
			"bind a queue to it, unless consumers bind their own")
	}
}

// mistake says why a binding does not match what it seems to.
func (e *edge) mistake() (text, fix string) {
	wild := func(word string) bool { return word == "*" || word == "#" }
	halfWild := func(word string) bool { return !wild(word) && strings.ContainsAny(word, "*#") }
	counted, ignored := 0, 0
	for name := range e.Args {
		if counts(e.Args, name) {
			counted++
		} else if name != "x-match" {
			ignored++
		}
	}
	switch kind := e.from.routesAs(); {
	case stray.MatchString(e.Key):
		return fmt.Sprintf("has the key %+q, %s", e.Key, strayText), strayFix
	case kind == "direct" && slices.ContainsFunc(e.words, wild):
		return fmt.Sprintf("has the key %q, but a direct exchange knows no wildcards", e.Key), "make the exchange a topic exchange, or list the keys"
	case kind == "topic" && slices.ContainsFunc(e.words, halfWild):
		return fmt.Sprintf("has the key %q, but * and # are wildcards only as whole words", e.Key), "set them between dots"
	case kind == "topic" && strings.Count(e.Key, "#") > 2:
		return "has more than two #, which RabbitMQ 4.3 refuses", "use fewer"
	case kind == "headers" && ignored > 0:
		return "ignores its headers that begin with x-", "match all-with-x or any-with-x"
	case kind == "headers" && counted == 0 && !matchHeaders(e.Args, nil):
		return "asks for any of no headers, so it never matches", "list headers"
	case kind == "headers" && counted == 0 && e.Key != "":
		return "has a key, which a headers exchange ignores, so it matches every message", "list headers, or drop the key"
	case kind != "headers" && slices.Contains(spec.BuiltInTypes, kind) && counted > 0:
		return fmt.Sprintf("lists headers, which a %s exchange ignores", kind), "remove them, or use a headers exchange"
	}
	return "", ""
}

var (
	exchangeArguments = []string{spec.ArgAlternate, spec.ArgDelayedType, "hash-header", "hash-property"}
	// lateArguments come with RabbitMQ 4.3, for one type. Earlier brokers take them on any.
	lateArguments = map[string]string{
		"x-consumer-timeout": spec.Quorum, "x-consumer-disconnected-timeout": spec.Quorum, "x-stream-filter-size-bytes": spec.Stream,
		"x-delayed-retry-type": spec.Quorum, "x-delayed-retry-min": spec.Quorum, "x-delayed-retry-max": spec.Quorum,
	}
	queueArguments = append(slices.Sorted(maps.Keys(lateArguments)),
		spec.ArgType, spec.ArgTTL, spec.ArgExpires, spec.ArgMaxLength, spec.ArgMaxBytes, spec.ArgOverflow, spec.ArgDeadExchange,
		spec.ArgDeadKey, spec.ArgDeadStrategy, spec.ArgDeliveryLimit, spec.ArgMaxPriority, spec.ArgSingleActive,
		"x-queue-mode", "x-queue-version", "x-queue-master-locator", "x-queue-leader-locator", "x-max-age",
		"x-max-in-memory-length", "x-max-in-memory-bytes", "x-quorum-initial-group-size", "x-quorum-target-group-size",
		"x-initial-cluster-size", "x-stream-max-segment-size-bytes")
)

func (l *linter) arguments(n *node) {
	if n.Existing {
		return
	}
	warn := func(text, fix string) {
		l.report(Warning, "argument", n.Where, fmt.Sprintf("%s %s", n.Dest, text), fix)
	}
	known := exchangeArguments
	if n.Queue {
		known = queueArguments
	}
	for _, name := range slices.Sorted(maps.Keys(n.Args)) {
		switch owner := lateArguments[name]; {
		case !slices.Contains(known, name) && (n.Queue || slices.Contains(spec.BuiltInTypes, n.Type)):
			fix := "remove it, unless a plugin reads it"
			if near, ok := spell.Nearest(name, known); ok {
				fix = fmt.Sprintf("did you mean %q?", near)
			}
			warn(fmt.Sprintf("has the argument %q, which the broker ignores", name), fix)
		case !n.Queue:
		case spec.Refuses(n.kind(), name):
			if !n.has(spec.ArgType) { // with a type, the topology is invalid
				warn(fmt.Sprintf("has no type, and as a classic queue, the broker's default, it refuses %s", name), "state its type")
			}
		case owner != "" && owner != n.kind():
			warn(fmt.Sprintf("has %s, which RabbitMQ 4.3 refuses on a %s queue", name, n.kind()), "remove it, or make the type "+owner)
		case name == "x-queue-leader-locator" && n.kind() == spec.Classic:
			warn(fmt.Sprintf("has %s, which brokers before 4.0 refuse on a classic queue", name), "remove it, or make the type quorum")
		case name == "x-queue-mode", name == "x-queue-master-locator", strings.HasPrefix(name, "x-max-in-memory-"):
			warn(fmt.Sprintf("has %s, which current brokers ignore or refuse", name), "remove it")
		case name == "x-delayed-retry-type":
			warn("has delayed retry, which brokers before 4.3 ignore", "make it a work queue")
		}
	}
	if !n.Queue || n.kind() != spec.Quorum {
		return
	}
	if n.args[spec.ArgOverflow] == spec.RejectPublishDead {
		warn("is a quorum queue, which drops its oldest message for reject-publish-dlx", "use reject-publish")
	}
	if n.args[spec.ArgDeadStrategy] == spec.AtLeastOnce && (n.args[spec.ArgOverflow] != spec.RejectPublish || !n.has(spec.ArgDeadExchange)) {
		warn("ignores at-least-once dead lettering", "give it a dead-letter exchange, and the overflow reject-publish in its policy too")
	}
}

func (l *linter) restart(n *node) {
	warn := func(text, fix string) { l.report(Warning, "restart", n.Where, fmt.Sprintf("%s %s", n.Dest, text), fix) }
	if n.delay.Kind == route.Plugin {
		warn("is delayed by the plugin, which can lose messages in a crash and does not run on RabbitMQ 4.3", "use the ladder")
	}
	switch {
	case n.Existing || n.Exclusive:
	case n.Queue && !n.Durable:
		warn("is transient: a restart deletes it with its messages, and RabbitMQ 4.3 refuses it", "make it durable, with an expiry if it should not last")
	case !n.Durable:
		warn("is transient: a restart deletes it with its bindings, and what is sent to it is lost until it is declared again", "make it durable")
	case n.Queue && n.AutoDelete:
		warn("is auto-delete: it goes with its messages when its last consumer does, even for a restart", "use an expiry instead")
	case n.Queue && n.has(spec.ArgExpires) && (n.has(spec.ArgDeadExchange) || n.delay.Kind != route.None):
		warn("expires when unused, and its messages then go with it and are not dead-lettered", "remove the expiry")
	}
}
