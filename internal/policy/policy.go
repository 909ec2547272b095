// Package policy knows which broker policy applies to an exchange or queue, what it then does,
// and whether that breaks one of warren's own pieces.
package policy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warren/warren/internal/spec"
)

// Policy is a user policy or an operator policy. It converts to and from file.Policy.
type Policy struct {
	Name       string
	Pattern    string
	ApplyTo    string
	Priority   int
	Definition map[string]any
	Where      string
}

// Rule is a policy with its pattern compiled.
type Rule struct {
	Policy
	match func(name string) (bool, error)
	// Err says why the pattern cannot be used. Such a rule matches nothing from then on.
	Err error
}

// Rules are the policies of one kind in one vhost, from the highest priority down.
// They are not safe for concurrent use.
type Rules []*Rule

// Compile prepares policies for matching. Check each rule's Err after use.
func Compile(policies []Policy) Rules {
	rules := make(Rules, len(policies))
	for i, p := range policies {
		rules[i] = &Rule{Policy: p}
		rules[i].match, rules[i].Err = compile(p.Pattern)
	}
	slices.SortStableFunc(rules, func(a, b *Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	return rules
}

// Matches reports whether the rule's pattern and apply-to cover the piece.
func (r *Rule) Matches(p spec.Piece) bool {
	if r.Err != nil || !r.covers(p) {
		return false
	}
	ok, err := r.match(p.Name)
	r.Err = err
	return ok
}

func (r *Rule) covers(p spec.Piece) bool {
	switch r.ApplyTo {
	case "", "all":
		return true
	case "exchanges":
		return !p.Queue
	case "queues":
		return p.Queue
	}
	return p.Queue && r.ApplyTo == applyTo[Kind(p)]
}

var applyTo = map[string]string{spec.Classic: "classic_queues", spec.Quorum: "quorum_queues", spec.Stream: "streams"}

// For returns the one rule that applies to the piece, or nil. The broker picks any of several
// with the same priority, so tied is another that it may pick instead.
func (rs Rules) For(p spec.Piece) (rule, tied *Rule) {
	for _, r := range rs {
		switch {
		case rule != nil && r.Priority < rule.Priority:
			return rule, nil
		case !r.Matches(p) || Unsupported(p, r.Definition) != "":
		case rule != nil:
			return rule, r
		default:
			rule = r
		}
	}
	return rule, nil
}

// Kind returns a queue's type. One that is left to the broker counts as classic, the stock default.
func Kind(p spec.Piece) string {
	kind, _ := p.Args[spec.ArgType].(string)
	return cmp.Or(kind, spec.Classic)
}

var (
	classicOnly = []string{
		"max-priority", "queue-mode", "queue-master-locator",
		"ha-mode", "ha-params", "ha-sync-mode", "ha-promote-on-shutdown", "ha-promote-on-failure",
	}
	quorumOnly  = []string{"delivery-limit", "dead-letter-strategy", "max-in-memory-length", "max-in-memory-bytes", "target-group-size"}
	streamOnly  = []string{"max-age", "stream-max-segment-size-bytes", "initial-cluster-size"}
	notOnStream = []string{"expires", "message-ttl", "dead-letter-exchange", "dead-letter-routing-key", "max-length", "overflow"}
	unsupported = map[string][]string{
		spec.Classic: slices.Concat(quorumOnly, streamOnly),
		spec.Quorum:  slices.Concat(classicOnly, streamOnly),
		spec.Stream:  slices.Concat(classicOnly, quorumOnly, notOnStream),
	}
)

// Unsupported returns a key for which the broker skips the whole policy on this queue, if any.
func Unsupported(p spec.Piece, definition map[string]any) string {
	first := ""
	for key := range definition {
		if p.Queue && (first == "" || key < first) && slices.Contains(unsupported[Kind(p)], key) {
			first = key
		}
	}
	return first
}

// Effective returns the arguments that the piece behaves by under a policy's definition.
func Effective(p spec.Piece, definition map[string]any) map[string]any {
	args := map[string]any{}
	maps.Copy(args, p.Args)
	for key, value := range definition {
		arg := "x-" + key
		if !p.Queue {
			arg = key
		}
		own, set := args[arg]
		mine, _ := number(own)
		switch theirs, numeric := number(value); {
		case numeric && (!set || theirs >= 0 && (theirs < mine || mine < 0)):
			args[arg] = theirs
		case !numeric && (!set || arg == spec.ArgOverflow && Kind(p) == spec.Quorum):
			args[arg] = value
		}
	}
	return args
}
