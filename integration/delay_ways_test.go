package integration_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/warrentest"
)

const delayTick = 100 * time.Millisecond

// delayWay returns the smallest mechanism of one kind that keeps the given delays.
type delayWay func(delays ...time.Duration) delay.Mechanism

func delayByLadder(delays ...time.Duration) delay.Mechanism {
	step := time.Second
	if slices.ContainsFunc(delays, func(d time.Duration) bool { return d%time.Second != 0 }) {
		step = delayTick
	}
	return delay.Ladder(delay.Max(slices.Max(delays)), delay.Step(step))
}

func delayByPlugin(...time.Duration) delay.Mechanism { return delay.Plugin() }

// eachDelayWay runs test for the three mechanisms, each in a vhost of its own.
func eachDelayWay(t *testing.T, test func(t *testing.T, r *rig.Rig, via delayWay)) {
	t.Parallel()
	for name, via := range map[string]delayWay{"ladder": delayByLadder, "fixed": delay.Fixed, "plugin": delayByPlugin} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var needs []warrentest.Option
			if name == "plugin" {
				needs = append(needs, warrentest.NeedsDelayPlugin())
			}
			test(t, rig.New(t, needs...), via)
		})
	}
}

func delayScale(small, full int) int {
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		return full
	}
	return small
}

// delayWatch shows a queue through a plain client, which hides nothing and holds no early message back.
func delayWatch(r *rig.Rig, queue string) <-chan amqp.Delivery {
	r.T.Helper()
	deliveries, err := r.Channel().Consume(queue, "", true, false, false, false, nil)
	r.Must(err)
	return deliveries
}

// delayUnrouted publishes a delayed message that may have no route. On a busy machine a short delay
// can be over before the message is sent; it is then returned like any immediate one, and sent again.
func delayUnrouted(r *rig.Rig, publish func() error) {
	r.T.Helper()
	var err error
	await.Until(r.T, "a delayed publish", func() bool { err = publish(); return !errors.Is(err, warren.ErrUnroutable) })
	r.Must(err)
}

func wantDelayRefused(t *testing.T, err error, words ...string) {
	t.Helper()
	if !errors.Is(err, warren.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
	wantDelayError(t, err, words...)
}

func wantDelayError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}
