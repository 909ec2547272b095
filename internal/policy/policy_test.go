package policy_test

import (
	"net/url"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/warren/warren/internal/policy"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/warrentest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheBrokerPicksTheSamePolicy(t *testing.T) {
	t.Parallel()
	broker := warrentest.New(t)
	u, err := url.Parse(broker.ManagementURL)
	require.NoError(t, err)
	password, _ := u.User.Password()
	api, err := rabbithole.NewClient(broker.ManagementURL, u.User.Username(), password)
	require.NoError(t, err)

	policies := []policy.Policy{
		{Name: "base", Pattern: ".*", ApplyTo: "all", Definition: map[string]any{"max-length-bytes": 9000}},
		{Name: "limit", Pattern: "a$", ApplyTo: "queues", Priority: 1, Definition: map[string]any{"delivery-limit": 3}},
		{Name: "lazy", Pattern: "b$", ApplyTo: "queues", Priority: 2, Definition: map[string]any{"queue-mode": "lazy"}},
		{Name: "age", Pattern: "b$", ApplyTo: "queues", Priority: 3, Definition: map[string]any{"max-age": "1D"}},
		{Name: "exchanges", Pattern: ".*", ApplyTo: "exchanges", Priority: 4, Definition: map[string]any{"alternate-exchange": "x"}},
	}
	for _, p := range policies {
		res, err := api.PutPolicy(broker.Vhost, p.Name, rabbithole.Policy{Pattern: p.Pattern, ApplyTo: p.ApplyTo, Priority: p.Priority, Definition: p.Definition})
		require.NoError(t, err)
		res.Body.Close()
	}
	for _, kind := range []string{spec.Classic, spec.Quorum} {
		for _, name := range []string{kind + ".a", kind + ".b"} {
			args := map[string]any{spec.ArgType: kind}
			res, err := api.DeclareQueue(broker.Vhost, name, rabbithole.QueueSettings{Type: kind, Durable: true, Arguments: args})
			require.NoError(t, err)
			res.Body.Close()
			live, err := api.GetQueueWithParameters(broker.Vhost, name, url.Values{"disable_stats": {"true"}})
			require.NoError(t, err)
			rule, tied := policy.Compile(policies).For(spec.Piece{Dest: route.Dest{Queue: true, Name: name}, Args: args})
			require.Equal(t, live.Policy, rule.Name, name)
			require.Nil(t, tied)
		}
	}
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
