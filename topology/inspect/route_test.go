package inspect_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/warren/warren"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/inspect"
	"github.com/warren/warren/warrentest"
)

type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) key(words ...string) string {
	key := make([]string, d.IntN(4))
	for i := range key {
		key[i] = pick(d, words...)
	}
	return strings.Join(key, ".")
}

func (d dice) headers() amqp.Table {
	headers := amqp.Table{}
	for range d.IntN(3) {
		headers[pick(d, "a", "b", "x-c")] = pick[any](d, "1", int64(1), int32(1), true, nil)
	}
	return headers
}

// bind binds an exchange or a queue to one of the exchanges.
func bind[T interface {
	Bind(topology.ExchangeSpec, ...string) T
	BindHeaders(topology.ExchangeSpec, topology.Match, map[string]any) T
}](d dice, to T, exchanges []topology.ExchangeSpec) T {
	source := pick(d, exchanges...)
	if strings.HasSuffix(source.Name(), "headers") {
		return to.BindHeaders(source, pick(d, topology.MatchAll, topology.MatchAny, topology.MatchAllWithX, topology.MatchAnyWithX), d.headers())
	}
	return to.Bind(source, strings.Replace(d.key("a", "b", "", "*", "#"), "#.#", "#", 1))
}

func TestRouteAgreesWithTheBroker(t *testing.T) {
	t.Parallel()
	broker := warrentest.New(t)
	conn, err := warren.Dial(t.Context(), broker.URL, warren.Config{})
	require.NoError(t, err)
	defer conn.Close()
	raw, err := amqp.Dial(broker.URL)
	require.NoError(t, err)
	defer raw.Close()
	ch, err := raw.Channel()
	require.NoError(t, err)
	require.NoError(t, ch.Confirm(false))

	for seed := range uint64(8) {
		d := dice{rand.New(rand.NewPCG(seed, 1))}
		var exchanges []topology.ExchangeSpec
		kinds := []topology.ExchangeType{topology.Direct, topology.Fanout, topology.Topic, topology.Topic, topology.Headers}
		name := func(i int) string { return fmt.Sprintf("%d.%d.%s", seed, i, kinds[i]) }
		for i, kind := range kinds {
			x := topology.Exchange(name(i), kind)
			if d.IntN(3) == 0 {
				x = x.Arg("alternate-exchange", name(d.IntN(len(kinds))))
			}
			exchanges = append(exchanges, x)
		}
		var parts []topology.Part
		for _, x := range exchanges {
			parts = append(parts, x, bind(d, pick(d, exchanges...), exchanges))
		}
		got, want := map[string][]string{}, map[string][]string{}
		var queues []string
		for i := range 5 {
			queues = append(queues, fmt.Sprintf("%d.q%d", seed, i))
			parts = append(parts, bind(d, bind(d, topology.Queue(queues[i]).Classic(), exchanges), exchanges))
		}
		require.NoError(t, topology.Declare(t.Context(), conn, parts...))

		var confirms []*amqp.DeferredConfirmation
		for range 100 {
			m := inspect.Message{Exchange: pick(d, exchanges...).Name(), Key: d.key("a", "b", ""), Headers: d.headers()}
			switch d.IntN(10) {
			case 0:
				m.Exchange, m.Key = "", pick(d, queues...)
			case 1:
				m.Headers["CC"] = []any{d.key("a", "b")}
			}
			routing, err := inspect.Route(topology.Group(parts...), m)
			require.NoError(t, err)
			body := fmt.Sprintf("%#v", m)
			for _, arrival := range routing.Queues {
				want[arrival.Queue] = append(want[arrival.Queue], body)
			}
			confirm, err := ch.PublishWithDeferredConfirm(m.Exchange, m.Key, false, false, amqp.Publishing{Headers: m.Headers, Body: []byte(body)})
			require.NoError(t, err)
			confirms = append(confirms, confirm)
		}
		for _, confirm := range confirms {
			require.True(t, confirm.Wait())
		}
		for _, queue := range queues {
			for more := true; more; {
				var delivery amqp.Delivery
				if delivery, more, err = ch.Get(queue, true); more {
					got[queue] = append(got[queue], string(delivery.Body))
				}
				require.NoError(t, err)
			}
		}
		require.NotEmpty(t, got)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestRouteEndsAtACycle(t *testing.T) {
	f := read(t, "queues:\n- {name: a, ttl: 1s, dead_letter: {queue: a}}")
	routing, err := inspect.Route(f, inspect.Message{Key: "a"})
	require.NoError(t, err)
	require.Equal(t, `after 1s it goes to queue "a", which is a cycle, so it is held where no consumer sees it`, routing.Queues[0].Then[1].Text)
}

func TestRouteRefusesAnExchangeThatTakesNoPublishes(t *testing.T) {
	x := topology.Exchange("inner", topology.Topic).Internal()
	_, err := inspect.Route(x, inspect.Message{Exchange: "inner"})
	require.ErrorContains(t, err, "internal")
	_, err = inspect.Route(x, inspect.Message{Exchange: "iner"})
	require.ErrorContains(t, err, `did you mean "inner"`)
}

func TestGraphKeepsNamesAsText(t *testing.T) {
	for name, want := range map[string]string{"direction TB": "direction#32;TB", "1.": "1#46;", "www.a.b": "www#46;a.b"} {
		graph, err := inspect.Graph(topology.Queue(name))
		require.NoError(t, err)
		require.Contains(t, graph, want)
	}
	graph, err := inspect.Graph(topology.Queue("\")] <b>%%{`\x1b"))
	require.NoError(t, err)
	require.Equal(t, "flowchart LR\n  n0[(\"#34;#41;#93;#32;#60;b#62;#37;#37;#123;#96;U#43;001B<br>quorum\")]\n", graph)
}
