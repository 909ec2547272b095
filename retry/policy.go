// Package retry decides what follows a failed attempt: a wait, or giving up.
//
// It only computes. The broker holds the wait, so a consumer handles other messages meanwhile
// and a retry survives a restart.
package retry

import (
	"cmp"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/warren/warren/internal/route"
)

const (
	defaultAttempts = 10
	// mostSteps bounds the work of one decision; later attempts repeat this step's wait.
	mostSteps = 1000
)

// Policy gives the waits between attempts, and their number.
// The zero value makes 10 attempts, with jittered waits that double from 1 s up to 1 h.
type Policy struct {
	attempts int
	start    *func() backoff.BackOff // a pointer, so that policies can be compared
	jittered bool
}

// Exponential doubles the wait from first up to longest, and varies each by up to a fifth so that
// messages that failed together do not return together. It makes 10 attempts.
func Exponential(first, longest time.Duration) Policy {
	first, longest = min(first, route.LongestTTL), min(longest, route.LongestTTL) // or the jitter could overflow
	p := From(func() backoff.BackOff {
		return backoff.NewExponentialBackOff(
			backoff.WithInitialInterval(first), backoff.WithMaxInterval(max(first, longest)),
			backoff.WithMultiplier(2), backoff.WithRandomizationFactor(0.2), backoff.WithMaxElapsedTime(0))
	})
	p.jittered = true
	return p
}

// Constant waits the same time after each failure. It makes 10 attempts.
func Constant(wait time.Duration) Policy {
	return From(func() backoff.BackOff { return backoff.NewConstantBackOff(max(wait, 0)) })
}

// Waits takes the waits in turn, and so makes one attempt more than there are waits.
// If [Policy.Attempts] allows more, the last wait repeats.
func Waits(waits ...time.Duration) Policy {
	waits = slices.Clone(waits)
	return From(func() backoff.BackOff { return &list{waits: waits} }).Attempts(len(waits) + 1)
}

// From takes the waits from any backoff, which start returns anew for each decision.
// It gives up at [backoff.Stop], or after 10 attempts.
func From(start func() backoff.BackOff) Policy {
	if start == nil {
		return Policy{}
	}
	return Policy{start: &start}
}

// Attempts returns p with a total of n attempts, the first one included. Below 1 it means 1.
func (p Policy) Attempts(n int) Policy {
	p.attempts = max(n, 1)
	return p
}

// Next returns the wait after the given failed attempt, counted from 1, or false to give up.
func (p Policy) Next(attempt int) (time.Duration, bool) {
	if attempt >= cmp.Or(p.attempts, defaultAttempts) {
		return 0, false
	}
	if p.start == nil {
		return Exponential(time.Second, time.Hour).Attempts(attempt + 1).Next(attempt)
	}
	waits := (*p.start)()
	var wait time.Duration
	for range min(max(attempt, 1), mostSteps) {
		if wait = waits.NextBackOff(); wait == backoff.Stop {
			return 0, false
		}
	}
	wait = min(max(wait, 0), route.LongestTTL)
	if p.jittered {
		wait = route.Coarsen(wait)
	}
	return wait, true
}

type list struct {
	waits []time.Duration
	next  int
}

func (l *list) Reset() { l.next = 0 }

func (l *list) NextBackOff() time.Duration {
	if len(l.waits) == 0 {
		return backoff.Stop
	}
	l.next++
	return max(l.waits[min(l.next, len(l.waits))-1], 0)
}
