package inspect

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/internal/spell"
)

// policies reports each fault of a policy once, with the pieces that it hits.
func (l *linter) policies() {
	type fault struct {
		rule      *policy.Rule
		severity  Severity
		text, fix string
	}
	var faults []fault
	hit := map[fault][]*node{}
	add := func(f fault, n *node) {
		if hit[f] == nil {
			faults = append(faults, f)
		}
		hit[f] = append(hit[f], n)
	}
	for _, n := range l.nodes {
		if n.missing || n.Name == "" {
			continue
		}
		for _, rule := range []*policy.Rule{n.rule, n.tied} {
			if rule == nil {
				continue
			}
			for _, f := range policy.Faults(n.Piece, rule.Definition) {
				shield := policy.Shield(rule.Priority)
				add(fault{rule, Error, fmt.Sprintf("sets %s, which %s", f.Key, f.Effect), fmt.Sprintf(
					"narrow its pattern, or add the policy {name: %s, pattern: '%s', priority: %d, definition: {overflow: %s}}",
					shield.Name, shield.Pattern, shield.Priority, shield.Definition["overflow"])}, n)
			}
		}
		if n.tied != nil {
			add(fault{n.tied, Warning, fmt.Sprintf("has the priority of policy %q, and the broker applies only one of them", n.rule.Name),
				"give them different priorities, or merge them"}, n)
		}
		for _, rule := range l.rules {
			if rule == n.rule || n.Role != spec.User || n.Existing && !n.has(spec.ArgType) {
				break
			}
			if key := policy.Unsupported(n.Piece, rule.Definition); key != "" && rule.Matches(n.Piece) {
				add(fault{rule, Warning, fmt.Sprintf("sets %s, so the broker skips all of it on a %s queue", key, n.kind()),
					"write one policy for each type of queue"}, n)
			}
		}
	}
	for _, f := range faults {
		l.report(f.severity, "policy", f.rule.Where, fmt.Sprintf("policy %q %s (%s)", f.rule.Name, f.text, few(hit[f])), f.fix)
	}
	for _, rule := range l.rules {
		l.definition(rule)
	}
}

// policyKeys are those that the broker and its bundled plugins know, in some version.
var policyKeys = strings.Fields(`alternate-exchange consumer-disconnected-timeout consumer-timeout dead-letter-exchange
	dead-letter-routing-key dead-letter-strategy delayed-retry-max delayed-retry-min delayed-retry-type delivery-limit expires
	federation-upstream federation-upstream-pattern federation-upstream-set initial-cluster-size max-age max-in-memory-bytes
	max-in-memory-length max-length max-length-bytes message-ttl overflow queue-leader-locator queue-master-locator queue-mode
	queue-version routing-key shards-per-node stream-filter-size-bytes stream-max-segment-size-bytes target-group-size`)

// definition reports what the broker refuses in a policy, whatever it matches.
func (l *linter) definition(rule *policy.Rule) {
	report := func(severity Severity, text, fix string) {
		l.report(severity, "policy", rule.Where, fmt.Sprintf("policy %q %s", rule.Name, text), fix)
	}
	switch {
	case errors.Is(rule.Err, policy.ErrUnchecked):
		report(Warning, fmt.Sprintf("is not checked, as %v", rule.Err), `write a plainer one, such as ^orders\.`)
	case rule.Err != nil:
		report(Error, fmt.Sprintf("is refused, as %v", rule.Err), `write one such as ^orders\. or .*`)
	}
	if len(rule.Definition) == 0 {
		report(Error, "sets nothing, which the broker refuses", "add a key to its definition")
	}
	for _, key := range slices.Sorted(maps.Keys(rule.Definition)) {
		value := rule.Definition[key]
		if slices.Contains(policyKeys, key) {
			if fix := spec.CheckValue("x-"+key, value); fix != "" {
				report(Error, fmt.Sprintf("sets %s to %.80s, which the broker refuses", key, fmt.Sprintf("%#v", value)), fix)
			}
			continue
		}
		unknown := fmt.Sprintf("sets %.80q, which the broker refuses", key)
		switch near, misspelt := spell.Nearest(key, policyKeys); {
		case strings.HasPrefix(key, "ha-"):
			report(Warning, fmt.Sprintf("sets %.80q, but RabbitMQ 4.0 removed mirrored queues", key), "use quorum queues")
		case misspelt:
			report(Error, unknown, fmt.Sprintf("did you mean %q?", near))
		case slices.Contains(queueArguments, "x-"+strings.TrimPrefix(key, "x-")):
			report(Error, unknown, "set it on each queue, as an argument")
		default:
			report(Warning, unknown+" unless a plugin knows it", "remove it")
		}
	}
}
