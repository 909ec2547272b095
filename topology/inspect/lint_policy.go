package inspect

import (
	"fmt"

	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/spec"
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
		if rule.Err != nil {
			l.report(Error, "policy", rule.Where, fmt.Sprintf("policy %q cannot be checked, as %v", rule.Name, rule.Err), "write a plainer one, such as ^orders\\.")
		}
		if len(rule.Definition) == 0 {
			l.report(Error, "policy", rule.Where, fmt.Sprintf("policy %q sets nothing, which the broker refuses", rule.Name), "add a key to its definition")
		}
	}
}
