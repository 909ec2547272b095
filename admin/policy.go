package admin

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/file"
)

// Break is a policy that breaks some of warren's delay, dead or parked queues.
type Break struct {
	Policy string `json:"policy"`
	// Operator marks an operator policy, which no other policy can override.
	Operator bool `json:"operator,omitempty"`
	// Key is the key of its definition that does the harm, such as message-ttl.
	Key string `json:"key"`
	// Effect completes "the policy ...".
	Effect string `json:"effect"`
	// Names lists the queues, or exchanges, that it breaks.
	Names []string `json:"names"`

	priority int
}

func (b Break) String() string {
	kind := "policy"
	if b.Operator {
		kind = "operator policy"
	}
	return fmt.Sprintf("%s %q sets %s, which %s: %s", kind, b.Policy, b.Key, b.Effect, some(b.Names))
}

// PolicyError means that policies would break warren's own queues. Find it with [errors.As].
type PolicyError struct {
	Breaks []Break `json:"breaks"`
	// Override is a policy that keeps the others off those queues. It is nil if only operator
	// policies are at fault.
	Override *file.Policy `json:"override,omitempty"`

	vhost string
}

func (e *PolicyError) Error() string {
	var lines []string
	for _, b := range e.Breaks {
		lines = append(lines, b.String())
	}
	return strings.Join(lines, "\n") + "\n" + e.fix()
}

func (e *PolicyError) fix() string {
	var ways []string
	if slices.ContainsFunc(e.Breaks, func(b Break) bool { return b.Operator }) {
		ways = append(ways, "Nothing overrides an operator policy: have its pattern narrowed, so that it leaves these queues out.")
	}
	if e.Override != nil {
		ways = append(ways, "Narrow the policy's pattern, or override it for warren's queues. "+recipe(e.vhost, *e.Override))
	}
	return strings.Join(ways, "\n")
}

// recipe writes a policy as an entry for a file, and as a command.
func recipe(vhost string, p file.Policy) string {
	return fmt.Sprintf("Add this to the file:\n\npolicies:\n  - {name: %s, pattern: %s, apply_to: %s, priority: %d, definition: %s}\n\nor run:\n\n%s\n",
		canonical(p.Name), canonical(p.Pattern), p.ApplyTo, p.Priority, canonical(p.Definition), setPolicy(vhost, p))
}

func setPolicy(vhost string, p file.Policy) string {
	return fmt.Sprintf("rabbitmqctl set_policy --vhost=%s --apply-to=%s --priority=%d %s %s %s",
		quoted(vhost), p.ApplyTo, p.Priority, quoted(p.Name), quoted(p.Pattern), quoted(canonical(p.Definition)))
}

// quoted makes text one word of a shell's command.
func quoted(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// some lists the first few names.
func some(names []string) string {
	const most = 4
	if len(names) > most+1 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

// rules are the policies that hold in a vhost. They are not safe for concurrent use.
type rules struct{ user, operator policy.Rules }

func compile(policies []file.Policy) policy.Rules {
	converted := make([]policy.Policy, len(policies))
	for i, p := range policies {
		converted[i] = policy.Policy(p)
	}
	return policy.Compile(converted)
}

// rules returns those that hold once the wanted policies are set.
func (l *live) rules(wanted []file.Policy) rules {
	kept := slices.DeleteFunc(slices.Clone(l.policies), func(p file.Policy) bool {
		return slices.ContainsFunc(wanted, func(w file.Policy) bool { return w.Name == p.Name })
	})
	return rules{compile(append(kept, wanted...)), compile(l.operator)}
}

// effective returns the arguments that a piece behaves by.
func (r rules) effective(p spec.Piece) map[string]any {
	for _, rs := range []policy.Rules{r.user, r.operator} {
		if rule, _ := rs.For(p); rule != nil {
			p.Args = policy.Effective(p, rule.Definition)
		}
	}
	return p.Args
}

// breaks lists what the policies break of pieces, one entry for each policy and harm.
func (r rules) breaks(pieces []spec.Piece) []Break {
	var all []Break
	note := func(p spec.Piece, rule *policy.Rule, operator bool) {
		if rule == nil {
			return
		}
		for _, fault := range policy.Faults(p, rule.Definition) {
			i := slices.IndexFunc(all, func(b Break) bool {
				return b.Policy == rule.Name && b.Operator == operator && b.Key == fault.Key && b.Effect == fault.Effect
			})
			if i < 0 {
				i, all = len(all), append(all, Break{Policy: rule.Name, Operator: operator, Key: fault.Key, Effect: fault.Effect, priority: rule.Priority})
			}
			all[i].Names = append(all[i].Names, p.Name)
		}
	}
	for _, p := range pieces {
		for i, rs := range []policy.Rules{r.user, r.operator} {
			if p.Role != spec.User {
				rule, tied := rs.For(p)
				note(p, rule, i == 1)
				note(p, tied, i == 1)
			}
		}
	}
	return all
}

// unchecked says which policies could not be matched against names.
func (r rules) unchecked() (notes []string) {
	for _, rule := range slices.Concat(r.user, r.operator) {
		if rule.Err != nil {
			notes = append(notes, fmt.Sprintf("policy %q was not checked: %v", rule.Name, rule.Err))
		}
	}
	return notes
}

// policyError returns nil if nothing is broken.
func policyError(vhost string, breaks []Break) *PolicyError {
	if len(breaks) == 0 {
		return nil
	}
	e := &PolicyError{Breaks: breaks, vhost: vhost}
	for _, b := range breaks {
		if !b.Operator && (e.Override == nil || b.priority >= e.Override.Priority) {
			e.Override = new(file.Policy(policy.Shield(b.priority)))
		}
	}
	return e
}

// policies lists those of a kind: policies or operator-policies.
func (a *api) policies(kind string) ([]file.Policy, error) {
	listed, err := get[[]struct {
		Name, Pattern string
		ApplyTo       string `json:"apply-to"`
		Priority      int
		Definition    table
	}](a, kind, "", url.Values{})
	policies := make([]file.Policy, len(listed))
	for i, p := range listed {
		policies[i] = file.Policy{Name: p.Name, Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition}
	}
	slices.SortFunc(policies, func(x, y file.Policy) int { return cmp.Compare(x.Name, y.Name) })
	return policies, err
}

// setPolicies goes from the highest priority down, so that an override is there before what it overrides.
func (a *api) setPolicies(policies []file.Policy) error {
	byPriority := func(x, y file.Policy) int { return cmp.Compare(y.Priority, x.Priority) }
	for _, p := range slices.SortedStableFunc(slices.Values(policies), byPriority) {
		err := closed(a.PutPolicy(a.vhost, p.Name, rabbithole.Policy{
			Vhost: a.vhost, Name: p.Name, Pattern: p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"), Priority: p.Priority, Definition: p.Definition,
		}))
		if err != nil {
			return a.failed(fmt.Sprintf("set policy %q", p.Name), err)
		}
	}
	return nil
}

func policySettings(p file.Policy) map[string]any {
	settings := map[string]any{"pattern": p.Pattern, "apply-to": cmp.Or(p.ApplyTo, "all"), "priority": p.Priority}
	maps.Copy(settings, p.Definition)
	return settings
}
