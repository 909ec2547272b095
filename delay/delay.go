// Package delay names the three ways in which a broker can hold a message until later.
//
// Give one to a destination with its Delayed method in package topology, and publish with
// publisher.After or publisher.At. The call is the same for all three, a message is never early,
// and a delay that the mechanism cannot keep is refused.
package delay

import (
	"slices"
	"time"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
)

type mechanism = box.Of[route.Mechanism] //nolint:unused // package box reads and fills it

// Mechanism is a way to delay. The zero value is none.
//
//nolint:unused // as above
type Mechanism struct{ mechanism }

// Ladder keeps any delay from 10 ms to ten years, on a stock broker, in 84 replicated queues that
// all destinations share. A delay is rounded up to the step and written like a clock reading;
// each non-zero digit is one wait in one queue.
func Ladder(opts ...LadderOption) Mechanism {
	m := route.FullLadder
	for _, opt := range opts {
		if opt != nil {
			opt(&m)
		}
	}
	return box.Make[Mechanism](m)
}

// LadderOption limits or names a ladder.
type LadderOption func(*route.Mechanism)

// Name makes the ladder an independent set of queues, whose names begin with name and a dot.
func Name(name string) LadderOption { return func(m *route.Mechanism) { m.Name = name } }

// Max declares only the queues that delays up to d need. It can be raised later.
func Max(d time.Duration) LadderOption { return func(m *route.Mechanism) { m.Max = d } }

// Step rounds delays up to d and leaves out the finer queues.
// It is one of 10ms (the default), 100ms, 1s, 10s, 1m, 10m and 1h.
func Step(d time.Duration) LadderOption { return func(m *route.Mechanism) { m.Step = d } }

// Fixed keeps only the listed delays, each in one replicated queue of the destination's own.
// It has the highest throughput.
func Fixed(delays ...time.Duration) Mechanism {
	return box.Make[Mechanism](route.Mechanism{Kind: route.Fixed, Delays: slices.Compact(slices.Sorted(slices.Values(delays)))})
}

// Plugin keeps delays up to 49.7 days in the archived delayed-message plugin. It does not
// replicate them, can lose them in a crash, and does not run on RabbitMQ 4.3.
func Plugin() Mechanism { return box.Make[Mechanism](route.Mechanism{Kind: route.Plugin}) }

// Check reports why m is invalid or cannot keep the delay d.
func (m Mechanism) Check(d time.Duration) error {
	if err := box.Open(m).Validate(); err != nil {
		return err
	}
	return box.Open(m).Check(d)
}

// String describes m, as in "ladder billing (1s to 2h)" or "fixed 30m, 7d".
func (m Mechanism) String() string { return box.Open(m).String() }
