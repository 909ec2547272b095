package consumer_test

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

func TestAQueueThatWasOutOfReachGetsANewChannelAndOutlastsTheOldOne(t *testing.T) {
	eachQueue(t, func(t *testing.T, r *rig.Rig, q topology.QueueSpec) {
		link, replaced := proxy.New(t, r.URL), make(chan struct{})
		warned := onWrite(sync.OnceFunc(func() { close(replaced) }))
		conn, err := warren.Dial(t.Context(), link.URL, warren.Config{Heartbeat: time.Minute, Logger: slog.New(slog.NewTextHandler(warned, nil))})
		r.Must(err)
		t.Cleanup(func() { r.Must(conn.Close()) })
		var seen record[int]
		r.Start(consumer.New(conn, topology.Queue(q.Name()).Existing(), noting(&seen), consumer.Config{Prefetch: 10}))
		send(r, q, 1)
		seen.await(t, 1)

		link.Stall()
		await.Until(t, "bad health", func() bool { return strings.Contains(fmt.Sprint(conn.Health()), "it does not answer") })
		link.Restore()
		await.Receive(t, replaced)
		await.Until(t, "good health", func() bool { return conn.Health() == nil })
		send(r, q, 2)
		equal(t, "handled", seen.await(t, 2), []int{1, 2})
	}, quorum, topology.Queue("auto-delete").AutoDelete())
}
