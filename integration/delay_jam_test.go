package integration_test

import (
	"testing"
	"time"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

// A queue stops dead lettering at 32 messages that it cannot deliver, for three minutes at least.
func TestDelayTroubleAtOneDestinationHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	const wait = 5 * time.Second
	r, m, each := rig.New(t), delayByLadder(wait), delayScale(100, 1000)
	exchange := func(name string) topology.ExchangeSpec { return topology.Exchange(name, topology.Topic).Delayed(m) }
	exit := func(kind route.Exit, name string) string { return route.ExitQueue("", kind, name) }
	bounded := func(name string) topology.QueueSpec { return topology.Queue(name).Classic().MaxLength(5) }
	r.Must(r.Channel().ExchangeDeclare("theirs", "topic", true, false, false, false, nil))
	healthy, unbound, deleted, full := exchange("healthy"), exchange("unbound"), exchange("deleted"), exchange("full")
	theirs, small := exchange("theirs").Existing(), bounded("small").Delayed(m)
	r.Declare(topology.Queue("healthy").Bind(healthy, "#"), unbound, deleted, bounded("full").Bind(full, "#"), theirs, small)
	r.Must(r.Channel().ExchangeDelete("deleted", false, false))

	send := func(to topology.Destination, key string, n int) {
		batch := make([]publisher.Message[int], n)
		for i := range batch {
			batch[i] = publisher.Message[int]{Key: key, Body: i}
		}
		r.Must(publisher.New[int](r.Conn, to, publisher.After(wait)).PublishBatch(t.Context(), batch))
	}
	for _, to := range []topology.Destination{unbound, deleted, full, theirs, small} {
		send(to, "a.b", each)
	}
	for _, to := range []topology.Destination{unbound, deleted, theirs} {
		send(to, "", each)
	}
	send(healthy, "a.b", 5)
	send(healthy, "", 5)
	r.AwaitReady("healthy", 10)

	api := r.Management()
	for queue, want := range map[string]int{
		route.Parked:                      2 * each,
		exit(route.ToExchange, "deleted"): each, exit(route.ToExchangeNoKey, "deleted"): each,
		exit(route.ToExchange, "theirs"): each, exit(route.ToExchangeNoKey, "theirs"): each,
		"full": 5, exit(route.ToExchange, "full"): each - 5,
		"small": 5, exit(route.ToBoundedQueue, "small"): each - 5,
	} {
		await.Until(t, "all messages to be counted in "+queue, func() bool {
			q, err := api.GetQueue(r.Vhost, queue)
			r.Must(err)
			return q.Messages == want
		})
	}
}
