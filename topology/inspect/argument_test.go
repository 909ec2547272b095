package inspect_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/inspect"
)

func TestLintRefusesTheArgumentsThatTheBrokerRefuses(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	// The first value of each is a good one.
	values := map[string][]any{
		"x-message-ttl": {1000, -1, "5"}, "x-expires": {3_600_000, 0}, "x-max-length": {5, 1.5}, "x-max-length-bytes": {9000, -1},
		"x-overflow": {"reject-publish", "drop"}, "x-dead-letter-exchange": {"amq.fanout", 1}, "x-single-active-consumer": {true, "true"},
		"x-max-priority": {5, 256}, "x-queue-mode": {"lazy", "idle"}, "x-queue-version": {2, 3}, "x-queue-master-locator": {"client-local"},
		"x-delivery-limit": {5}, "x-dead-letter-strategy": {"at-most-once", "once"}, "x-max-in-memory-length": {5, -1},
		"x-max-in-memory-bytes": {5}, "x-quorum-initial-group-size": {1, 0}, "x-max-age": {"7D", "7d"},
		"x-stream-max-segment-size-bytes": {1_000_000}, "x-initial-cluster-size": {1, 0},
	}
	for _, kind := range []string{"classic", "quorum", "stream"} {
		// Queues cost the broker time, so all that lint lets pass goes on one.
		passed := amqp.Table{"x-queue-type": kind}
		for name, values := range values {
			for _, value := range values {
				q := topology.Queue("refused").Exact().Arg("x-queue-type", kind).Arg(name, value)
				if topology.Validate(q) == nil {
					require.NotContains(t, passed, name, "%v passes", value)
					passed[name] = value
					continue
				}
				require.NotZero(t, inspect.Lint(q).Errors())
				_, err := r.Channel().QueueDeclare(q.Name(), true, false, false, false, amqp.Table{"x-queue-type": kind, name: value})
				require.ErrorContains(t, err, "PRECONDITION_FAILED - invalid", fmt.Sprint(kind, " ", name, " ", value))
			}
		}
		_, err := r.Channel().QueueDeclare(kind, true, false, false, false, passed)
		require.NoError(t, err)
	}
}
