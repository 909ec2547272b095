package inspect_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/inspect"
)

// fate returns what Route says of a message in its first queue, after each of the events in turn.
func fate(t *testing.T, p topology.Part, m inspect.Message, events ...string) (f inspect.Fate) {
	routing, err := inspect.Route(p, m)
	require.NoError(t, err)
	f.Queues = routing.Queues
	for _, event := range events {
		then := f.Queues[0].Then
		i := slices.IndexFunc(then, func(f inspect.Fate) bool { return f.When == event })
		require.NotEqual(t, -1, i, "%s has no fate %s", f.Queues[0].Queue, event)
		f = then[i]
	}
	return f
}

func TestDeadLettersGoWhereRouteSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const sinks = `
exchanges: [{name: dead, type: topic, alternate: rest}, {name: rest, type: fanout}]
queues:
- {name: own, type: classic, bindings: [{exchange: dead, key: "src.#"}]}
- {name: set, type: classic, bindings: [{exchange: dead, key: "*.set"}]}
- {name: copy, type: classic, bindings: [{exchange: dead, key: cc}]}
- {name: rest, type: classic, bindings: [{exchange: rest}]}
`
	ch := r.Channel()
	for i, c := range []struct{ event, settings, want string }{
		{"fails", "type: classic, dead_letter: {exchange: dead}", "own copy"},
		{"fails", "dead_letter: {exchange: dead, key: is.set}", "set"},
		{"fails", "type: classic, dead_letter: {queue: copy}", "copy"},
		{"expires", "type: classic, ttl: 1ms, dead_letter: {exchange: dead, key: other}", "rest"},
		{"expires", "ttl: 1ms, dead_letter: {exchange: dead, key: src.set}", "own set"},
		{"expires", "type: classic, ttl: 1ms, dead_letter: {exchange: dead, key: is.set}, bindings: [{exchange: dead, key: is.set}]", "set"},
		{"overflows", "type: classic, max_length: 0, dead_letter: {exchange: dead}", "own copy"},
		{"overflows", "type: classic, max_length: 0, overflow: reject-publish-dlx, dead_letter: {queue: set}", "set"},
	} {
		name := fmt.Sprint("src.", i)
		f := read(t, fmt.Sprintf("%s- {name: %s, %s}", sinks, name, c.settings))
		r.Declare(f)
		m := inspect.Message{Key: name, Headers: map[string]any{"CC": []any{"cc"}}}
		require.NoError(t, ch.Publish("", name, false, false, amqp.Publishing{Headers: m.Headers, Body: []byte(name)}))
		take := func(queue string) amqp.Delivery {
			r.AwaitReady(queue, 1)
			d, _, err := ch.Get(queue, false)
			require.NoError(t, err)
			require.Equal(t, name, string(d.Body))
			return d
		}
		if c.event == "fails" {
			require.NoError(t, take(name).Reject(false))
		}
		var reached []string
		for _, arrival := range fate(t, f, m, c.event).Queues {
			require.NoError(t, take(arrival.Queue).Ack(false))
			reached = append(reached, arrival.Queue)
		}
		require.Equal(t, c.want, strings.Join(reached, " "))
		for _, queue := range []string{"own", "set", "copy", "rest", name} {
			require.Zero(t, r.Ready(queue), "%s: %s", c.settings, queue)
		}
	}
}

func TestARejectedMessageComesBackAsRouteSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	f := read(t, "queues: [{name: a, dead_letter: {queue: wait}}, {name: wait, ttl: 1ms, dead_letter: {queue: a}}]")
	require.Equal(t, "a", fate(t, f, inspect.Message{Key: "a"}, "fails", "expires").Queues[0].Queue)
	r.Declare(f)
	ch := r.Channel()
	require.NoError(t, ch.Publish("", "a", false, false, amqp.Publishing{}))
	for lap := range 3 {
		r.AwaitReady("a", 1)
		d, _, err := ch.Get("a", false)
		require.NoError(t, err)
		require.Equal(t, lap > 0, d.Headers["x-death"] != nil)
		require.NoError(t, d.Reject(false))
	}
}

func TestAWorkQueueGivesUpWhereRouteSays(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	q := topology.WorkQueue("jobs").Delayed(rig.SmallLadder)
	r.Declare(q)
	require.NoError(t, r.Channel().Publish("", "jobs", false, false, amqp.Publishing{Body: []byte("1")}))
	r.Start(consumer.New(r.Conn, q, func(context.Context, consumer.Message[int]) error {
		return retry.Permanent(errors.New("no"))
	}, consumer.Config{}))
	r.AwaitReady(fate(t, q, inspect.Message{Key: "jobs"}, "fails").Queues[0].Queue, 1)
}

func TestRouteShowsACycleOfExpiries(t *testing.T) {
	f := read(t, "queues: [{name: a, ttl: 1s, dead_letter: {queue: b}}, {name: b, ttl: 1s, dead_letter: {queue: a}}]")
	require.Contains(t, fate(t, f, inspect.Message{Key: "a"}, "expires", "expires").Text, "which is a cycle")
}

func TestRouteCutsALongChainShort(t *testing.T) {
	var chain []topology.Part
	for i := range 3000 {
		chain = append(chain, topology.Queue(fmt.Sprint(i)).Arg("x-dead-letter-exchange", "").DeadLetterKey(fmt.Sprint(i+1)))
	}
	routing, err := inspect.Route(topology.Group(chain...), inspect.Message{Key: "0"})
	require.NoError(t, err)
	require.Contains(t, strings.Join(routing.Notes, "\n"), "followed for 50 hops")
	_, err = json.MarshalIndent(routing, "", " ")
	require.NoError(t, err)
}

func TestRouteMatchesAPatternWithManyHashes(t *testing.T) {
	x := topology.Exchange("x", topology.Topic)
	q := topology.Queue("q").Bind(x, strings.Repeat("#.a.", 60)+"b")
	for last, want := range map[string]int{"b": 1, "c": 0} {
		require.Len(t, fate(t, q, inspect.Message{Exchange: "x", Key: strings.Repeat("a.", 120) + last}).Queues, want)
	}
}
