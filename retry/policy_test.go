package retry_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"pgregory.net/rapid"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/retry"
)

var errFailed = errors.New("it failed")

// waits lists a policy's waits until it gives up.
func waits(p retry.Policy) (all []time.Duration) {
	for {
		wait, again := p.Next(len(all) + 1)
		if !again {
			return all
		}
		all = append(all, wait)
	}
}

func TestPoliciesGiveTheirWaitsAndThenGiveUp(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		policy retry.Policy
		want   []time.Duration
	}{
		"constant":          {retry.Constant(s), slices.Repeat([]time.Duration{s}, 9)},
		"constant, 3 times": {retry.Constant(s).Attempts(3), []time.Duration{s, s}},
		"one attempt":       {retry.Constant(s).Attempts(-5), nil},
		"negative constant": {retry.Constant(-1).Attempts(2), []time.Duration{0}},
		"list":              {retry.Waits(s, 0, -1, time.Hour), []time.Duration{s, 0, 0, time.Hour}},
		"list, stretched":   {retry.Waits(s, 2*s).Attempts(5), []time.Duration{s, 2 * s, 2 * s, 2 * s}},
		"empty list":        {retry.Waits().Attempts(5), nil},
		"beyond any TTL":    {retry.Waits(math.MaxInt64), []time.Duration{route.LongestTTL}},
		"own backoff": {retry.From(func() backoff.BackOff {
			return backoff.WithMaxRetries(backoff.NewConstantBackOff(s), 2)
		}), []time.Duration{s, s}},
	} {
		if got := waits(c.policy); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheDefaultMakesTenAttemptsWithWaitsThatDoubleFromASecond(t *testing.T) {
	got := waits(retry.Policy{})
	if len(got) != 9 {
		t.Fatalf("got the waits %v, want 9", got)
	}
	for i, wait := range got {
		if plain := time.Second << i; wait < plain*8/10 || wait > plain*14/10 {
			t.Errorf("wait %d is %s, want about %s", i+1, wait, plain)
		}
	}
}

func TestAnExponentialWaitStaysNearItsCurveAndTakesAtMostTwoHops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first := time.Duration(rapid.Int64Range(int64(time.Millisecond), math.MaxInt64).Draw(t, "first"))
		longest := time.Duration(rapid.Int64().Draw(t, "longest"))
		attempt := rapid.IntRange(1, math.MaxInt32).Draw(t, "attempt")
		wait, again := retry.Exponential(first, longest).Attempts(math.MaxInt).Next(attempt)
		plain := min(float64(first)*math.Pow(2, float64(attempt-1)), float64(max(first, longest)), float64(route.LongestTTL))
		if !again || float64(wait) < plain*0.79 || float64(wait) > plain*1.5+float64(route.Finest) {
			t.Fatalf("got %s (%t), want about %s", wait, again, time.Duration(plain))
		}
		if hops := route.Hops(wait, route.Finest); len(hops) > 2 && wait < route.LongestTTL {
			t.Fatalf("%s takes the hops %v", wait, hops)
		}
	})
}

func TestJitterSpreadsMessagesThatFailedTogether(t *testing.T) {
	distinct := map[time.Duration]bool{}
	for range 200 {
		wait, _ := retry.Policy{}.Next(3)
		distinct[wait] = true
	}
	if len(distinct) < 5 {
		t.Fatalf("200 waits took only the values %v", distinct)
	}
}

func TestTheErrorAndTheAttemptDecide(t *testing.T) {
	policy := retry.Constant(time.Second).Attempts(3)
	wrap := func(err error) error { return fmt.Errorf("charge: %w", err) }
	for name, c := range map[string]struct {
		attempt int
		err     error
		action  retry.Action
		after   time.Duration
	}{
		"success":          {3, nil, retry.Ack, 0},
		"marked nil":       {1, retry.After(time.Hour, retry.Permanent(nil)), retry.Ack, 0},
		"failure":          {2, errFailed, retry.Retry, time.Second},
		"last failure":     {3, errFailed, retry.GiveUp, 0},
		"permanent":        {1, wrap(retry.Permanent(errFailed)), retry.GiveUp, 0},
		"permanent wins":   {1, retry.After(time.Hour, retry.Permanent(errFailed)), retry.GiveUp, 0},
		"chosen wait":      {1, wrap(retry.After(time.Hour, errFailed)), retry.Retry, time.Hour},
		"wait in the past": {1, retry.After(-time.Hour, errFailed), retry.Retry, 0},
		"chosen, but last": {3, retry.After(time.Hour, errFailed), retry.GiveUp, 0},
		"postponed, last":  {3, retry.Postpone(time.Hour, nil), retry.Wait, time.Hour},
	} {
		if got := policy.Decide(c.attempt, c.err); got != (retry.Decision{Action: c.action, After: c.after}) {
			t.Errorf("%s: got %+v, want %s after %s", name, got, c.action, c.after)
		}
	}
}

func TestMarksKeepTheError(t *testing.T) {
	for _, err := range []error{retry.Permanent(errFailed), retry.After(1, errFailed), retry.Postpone(1, errFailed)} {
		if !errors.Is(err, errFailed) || err.Error() != errFailed.Error() {
			t.Errorf("%T hides its error: %v", err, err)
		}
	}
}
