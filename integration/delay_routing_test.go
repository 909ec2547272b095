package integration_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

type delayDice struct{ *rand.Rand }

// key has up to three of the words, and so may be empty.
func (d delayDice) key(words ...string) string {
	picked := make([]string, d.IntN(4))
	for i := range picked {
		picked[i] = words[d.IntN(len(words))]
	}
	return strings.Join(picked, ".")
}

func (d delayDice) routingKey() string { return d.key("a", "a", "b", "b", "", "*", "é") }

func (d delayDice) pattern() string {
	return strings.Replace(d.key("a", "b", "*", "*", "#"), "#.#.#", "#", 1) // 4.3 allows two
}

func (d delayDice) headers() map[string]any {
	return map[string]any{"h" + strconv.Itoa(d.IntN(2)): int64(d.IntN(2)), "h" + strconv.Itoa(d.IntN(3)): int64(d.IntN(2))}
}

// network binds queues at random to a delayed exchange of each type, and to one of each type downstream.
func (d delayDice) network(m delay.Mechanism) (roots []topology.ExchangeSpec, queues []topology.QueueSpec) {
	rest := topology.Exchange("rest", topology.Fanout)
	kinds := []topology.ExchangeType{topology.Direct, topology.Topic, topology.Headers, topology.Fanout}
	for _, kind := range kinds {
		roots = append(roots, topology.Exchange(string(kind), kind).Delayed(m))
	}
	for i := range 12 {
		queues = append(queues, topology.Queue("q"+strconv.Itoa(i)).Classic())
	}
	for i, kind := range kinds {
		below := topology.Exchange("below."+string(kind), kind).Alternate(rest).
			Bind(roots[0], d.routingKey(), "").Bind(roots[1], d.pattern()).BindHeaders(roots[2], topology.MatchAll, d.headers()).Bind(roots[3])
		for _, x := range []topology.ExchangeSpec{roots[i], below} {
			for range 5 {
				switch q := &queues[d.IntN(len(queues))]; kind {
				case topology.Headers:
					*q = q.BindHeaders(x, []topology.Match{topology.MatchAll, topology.MatchAny}[d.IntN(2)], d.headers())
				case topology.Topic:
					*q = q.Bind(x, d.pattern())
				case topology.Direct:
					*q = q.Bind(x, d.routingKey())
				default:
					queues[0] = queues[0].Bind(x)
				}
			}
		}
	}
	return roots, append(queues, topology.Queue("rest").Classic().Bind(rest))
}

// delaySeen holds what each message looked like in each queue that it reached.
type delaySeen map[string]map[string]amqp.Delivery

func (seen delaySeen) drain(r *rig.Rig, ch *amqp.Channel, queues []string) {
	for _, queue := range queues {
		for {
			d, ok, err := ch.Get(queue, true)
			if r.Must(err); !ok {
				break
			}
			maps.DeleteFunc(d.Headers, func(name string, _ any) bool {
				oldRoute := name == "CC" && strings.HasPrefix(r.Version, "3.") && r.Version < "3.13"
				return oldRoute || strings.HasPrefix(name, "x-") || strings.HasPrefix(name, "warren-")
			})
			d.Acknowledger, d.DeliveryTag, d.MessageCount, d.Exchange = nil, 0, 0, ""
			if _, twice := seen[d.MessageId][queue]; twice {
				r.T.Errorf("message %s reached %s twice", d.MessageId, queue)
			}
			if seen[d.MessageId] == nil {
				seen[d.MessageId] = map[string]amqp.Delivery{}
			}
			seen[d.MessageId][queue] = d
		}
	}
}

// delayRoutesAlike publishes each message at once and then delayed, and compares where they end.
func delayRoutesAlike(r *rig.Rig, queues []string, count int, publish func(n int, opts ...publisher.Option) error, delays ...time.Duration) {
	r.T.Helper()
	ch, now, later := r.Channel(), delaySeen{}, delaySeen{}
	id := func(n int) publisher.Option {
		return publisher.Properties(warren.Properties{MessageID: strconv.Itoa(n)})
	}
	for n := range count {
		if err := publish(n, id(n)); !errors.Is(err, warren.ErrUnroutable) {
			r.Must(err)
		}
	}
	now.drain(r, ch, queues)
	for n := range count {
		delayUnrouted(r, func() error { return publish(n, id(n), publisher.After(delays[n%len(delays)])) })
	}
	queues = append(queues, "warren.parked")
	await.Until(r.T, "every delayed message", func() bool { later.drain(r, ch, queues); return len(later) == count })
	later.drain(r, ch, queues)
	for id, got := range later {
		if _, parked := got["warren.parked"]; parked && len(got) == 1 && now[id] == nil {
			continue
		}
		if !reflect.DeepEqual(got, now[id]) {
			r.T.Errorf("message %s reached %v, but without a delay %v:\n%+v\n%+v", id,
				slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(now[id])), got, now[id])
		}
	}
	r.T.Logf("%d of %d messages had a route", len(now), count)
}

func TestDelayedMessageReachesTheQueuesThatAnImmediateOneReaches(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		seed := uint64(delayScale(1, rand.Int()))
		t.Log("seed", seed)
		delays := []time.Duration{delayTick, 1100 * time.Millisecond}
		roots, queues := delayDice{rand.New(rand.NewPCG(seed, 0))}.network(via(delays...))
		var names []string
		var parts []topology.Part
		for _, q := range queues {
			names, parts = append(names, q.Name()), append(parts, q)
		}
		r.Declare(parts...)
		delayRoutesAlike(r, names, delayScale(160, 4000), func(n int, opts ...publisher.Option) error {
			d := delayDice{rand.New(rand.NewPCG(seed, uint64(n)+1))}
			headers := d.headers()
			for _, name := range []string{"CC", "BCC"} {
				if d.IntN(4) == 0 {
					headers[name] = []string{d.routingKey(), d.routingKey()}[:1+d.IntN(2)]
				}
			}
			return publisher.New[string](r.Conn, roots[d.IntN(len(roots))], publisher.Properties(warren.Properties{Headers: headers, Priority: 3, Type: "t"})).
				Publish(t.Context(), d.routingKey(), fmt.Sprint(headers), opts...)
		}, delays...)
	})
}

func TestDelayedConsistentHashIsExactOrRefused(t *testing.T) {
	eachDelayWay(t, func(t *testing.T, r *rig.Rig, via delayWay) {
		m := via(delayTick, 2*delayTick)
		exact := func(x topology.ExchangeSpec) {
			var queues []string
			for i := range 3 {
				queues = append(queues, x.Name()+strconv.Itoa(i))
				r.Declare(topology.Queue(queues[i]).Classic().Bind(x, "10"))
			}
			delayRoutesAlike(r, queues, 24, func(n int, opts ...publisher.Option) error {
				key := "user." + strconv.Itoa(n)
				return publisher.New[string](r.Conn, x, publisher.Header("user", key)).Publish(t.Context(), key, "x", opts...)
			}, delayTick, 2*delayTick)
		}
		exact(topology.Exchange("by-header", "x-consistent-hash").Arg("hash-header", "user").Delayed(m))
		byKey := topology.Exchange("by-key", "x-consistent-hash")
		if !strings.HasPrefix(m.String(), "ladder") {
			exact(byKey.Delayed(m))
			return
		}
		r.Declare(byKey)
		above, unknown := topology.Exchange("above", topology.Fanout).Delayed(m), topology.ExistingExchange("by-key")
		for _, x := range []topology.Part{byKey.Delayed(m), byKey.Bind(above), above.Alternate(byKey), unknown.Delayed(m), unknown.Bind(above)} {
			wantDelayError(t, topology.Declare(t.Context(), r.Conn, x), `"by-key"`, "x-consistent-hash", "fixed chain")
		}
		r.Declare(topology.ExistingExchange("by-header").Arg("hash-header", "user").Delayed(m))
	})
}
