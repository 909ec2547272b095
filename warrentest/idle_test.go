package warrentest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/warrentest"
)

func TestWaitIdleWaitsForHandlersAndForWhatIsDue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	x := topology.Exchange("x", topology.Direct).Delayed(delay.Ladder(delay.Max(50 * time.Millisecond)))
	q := topology.Queue("q").Bind(x, "k")
	r.Declare(x, q)
	var handled atomic.Int64
	r.Start(consumer.New(r.Broker.Dial(), q, func(_ context.Context, m consumer.Message[time.Duration]) error {
		time.Sleep(m.Body) // the work to be waited for
		handled.Add(1)
		return nil
	}, consumer.Config{}))
	p := publisher.New[time.Duration](r.Conn, x)
	for i, work := range []time.Duration{0, 500 * time.Millisecond, 0, 0, 0, 0, 0, 0, 0, 0} {
		r.Must(p.Publish(t.Context(), "k", work, publisher.After(time.Duration(i%2)*time.Millisecond)))
		if r.WaitIdle("q"); handled.Load() != int64(i+1) {
			t.Fatalf("idle before message %d was handled", i)
		}
	}
}

func TestWaitIdleWaitsForAnotherClientsAck(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	q := topology.Queue("q")
	r.Declare(q)
	deliveries, err := r.Channel().Consume("q", "", false, false, false, false, nil)
	r.Must(err)
	r.Must(publisher.New[string](r.Conn, q).Publish(t.Context(), "", "m"))
	d := await.Receive(t, deliveries)
	var acked atomic.Bool
	time.AfterFunc(time.Second, func() {
		acked.Store(true)
		_ = d.Ack(false) // without it, WaitIdle fails the test
	})
	if r.WaitIdle("q"); !acked.Load() {
		t.Fatal("idle with a message unacknowledged")
	}
}

// doomed is a test that is expected to fail.
type doomed struct {
	testing.TB
	failure chan string
}

func (d doomed) Fatalf(format string, args ...any) {
	d.failure <- fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestTheClockSaysThatItCannotMoveThePlugin(t *testing.T) {
	t.Parallel()
	test := doomed{t, make(chan string, 1)}
	r := rig.New(test, warrentest.NeedsDelayPlugin())
	r.Declare(topology.Exchange("x", topology.Direct).Delayed(delay.Plugin()))
	go func() {
		defer close(test.failure)
		r.Advance(time.Hour)
	}()
	if failure := await.Receive(t, test.failure); !strings.Contains(failure, "plugin") || !strings.Contains(failure, "delay.Ladder()") {
		t.Fatalf("failed with %q", failure)
	}
}
