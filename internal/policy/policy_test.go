package policy_test

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func put(r *rig.Rig, p policy.Policy) {
	settings := rabbithole.Policy{Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition}
	r.Answered(r.Management().PutPolicy(r.Vhost, p.Name, settings))
}

// applied returns a queue's policy. Older brokers report it only with the statistics, which lag.
func applied(r *rig.Rig, queue string) string {
	live, err := r.Management().GetQueueWithParameters(r.Vhost, queue, url.Values{"disable_stats": {"true"}})
	if err == nil && live.Policy == "" {
		live, err = r.Management().GetQueue(r.Vhost, queue)
	}
	r.Must(err)
	return live.Policy
}

// agree checks that the broker picks the same policy for each queue. The policies come first, so no
// answer can be stale, and one renewal of the statistics serves for all.
func agree(t *testing.T, policies []policy.Policy, kinds map[string]string) {
	t.Parallel()
	r := rig.New(t)
	policies = append(policies, policy.Policy{Name: "base", Pattern: ".*", ApplyTo: "all", Definition: everywhere})
	for _, p := range policies {
		put(r, p)
	}
	ch := r.Channel()
	for name, kind := range kinds {
		_, err := ch.QueueDeclare(name, true, false, false, false, map[string]any{spec.ArgType: kind})
		require.NoError(t, err)
	}
	rules := policy.Compile(policies)
	for name, kind := range kinds {
		rule, tied := rules.For(spec.Piece{Dest: route.Dest{Queue: true, Name: name}, Args: map[string]any{spec.ArgType: kind}})
		require.Nil(t, tied)
		var got string
		await.Until(t, "a policy on "+name, func() bool {
			got = applied(r, name)
			return got != ""
		})
		require.Equal(t, got, rule.Name, name)
	}
}

var everywhere = map[string]any{"max-length-bytes": 9000}

func TestTheBrokerSkipsTheSamePoliciesForEachQueueType(t *testing.T) {
	policies := []policy.Policy{{Name: "exchanges", Pattern: ".*", ApplyTo: "exchanges", Priority: 2, Definition: everywhere}}
	kinds := map[string]string{}
	for key, value := range map[string]any{
		"alternate-exchange": "x", "dead-letter-exchange": "x", "dead-letter-routing-key": "k", "dead-letter-strategy": "at-most-once",
		"message-ttl": 1000, "expires": 3_600_000, "max-length": 5, "overflow": "reject-publish", "delivery-limit": 3, "queue-mode": "lazy",
		"queue-version": 2, "max-age": "1D", "stream-max-segment-size-bytes": 1_000_000, "initial-cluster-size": 1,
	} {
		policies = append(policies, policy.Policy{Name: key, Pattern: "^" + key + `\.`, ApplyTo: "queues", Priority: 1, Definition: map[string]any{key: value}})
		for _, kind := range []string{spec.Classic, spec.Quorum, spec.Stream} {
			kinds[key+"."+kind] = kind
		}
	}
	agree(t, policies, kinds)
}

func TestTheBrokerMatchesTheSameNames(t *testing.T) {
	t.Parallel()
	for i, pattern := range []string{`^(?!q\.s).*`, `(?<!ic)$(?<=[cm])`, `(?i)^(?=.*U.*U)Q\b`, `[(?!]|(?<=\.)(c|s)\w{5}$`} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			agree(t, []policy.Policy{{Name: "top", Pattern: pattern, ApplyTo: "all", Priority: 1, Definition: everywhere}},
				map[string]string{"q.classic": spec.Classic, "q.quorum": spec.Classic, "q.stream": spec.Classic})
		})
	}
}

func matches(pattern, name string) (bool, error) {
	rule := policy.Compile([]policy.Policy{{Pattern: pattern}})[0]
	return rule.Matches(spec.Piece{Dest: route.Dest{Name: name}}), rule.Err
}

func TestALookaheadMatchesAsItsPatternDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`\^?((a|B|\.|\[ab\]|\\\.|\(a\|b\*\)|\(\?i:b\.\))(\*|\+|\?|\*\?|\{2\})?|\\b|\|){0,5}\$?`).Draw(t, "pattern")
		name := rapid.StringMatching(`[abB.]{0,6}`).Draw(t, "name")
		got, err := matches("(?="+pattern+")", name)
		require.NoError(t, err)
		require.Equal(t, regexp.MustCompile(pattern).MatchString(name), got)
	})
}

func TestNoPatternRunsAway(t *testing.T) {
	name := strings.Repeat("a", 255)
	got, err := matches(`^(?!b)((a*)*)*b`, name)
	require.NoError(t, err)
	require.False(t, got)
	_, err = matches(`(?!b)`+strings.Repeat("(a*)*", 100)+"b", name)
	require.ErrorIs(t, err, policy.ErrUnchecked)
}

func TestATTLBreaksOnlyLongerWaitsAndTheShieldBreaksNone(t *testing.T) {
	plan, err := spec.Expand(spec.Part{Queue: &spec.Queue{Common: spec.Common{Name: "a", Delay: route.FullLadder}, Work: true}})
	require.NoError(t, err)
	shield := policy.Compile([]policy.Policy{policy.Shield(0)})[0]
	var broken []string
	for _, p := range plan.Pieces {
		if len(policy.Faults(p, map[string]any{"message-ttl": float64((2000 * route.Day).Milliseconds())})) > 0 {
			broken = append(broken, p.Name)
		}
		require.Equal(t, p.Role != spec.User, shield.Matches(p), p.Name)
		require.Empty(t, policy.Faults(p, shield.Definition), p.Name)
	}
	require.ElementsMatch(t, []string{"a.dead", route.Parked, route.Wait("", 3000*route.Day)}, broken)
}
