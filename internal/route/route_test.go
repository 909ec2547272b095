package route

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

// anyDelay is as likely to be milliseconds as years.
func anyDelay(dice *rand.Rand) time.Duration {
	return 1 + time.Duration(dice.Int64N(int64(Longest)>>dice.IntN(40)))
}

func TestHopsAddUpToTheDelayRoundedUpToTheStep(t *testing.T) {
	delays := []time.Duration{1, Longest}
	for _, rung := range FullLadder.Rungs() {
		delays = append(delays, rung.TTL-1, rung.TTL, rung.TTL+1)
	}
	for dice := rand.New(rand.NewPCG(1, 2)); len(delays) < 20_000; {
		delays = append(delays, anyDelay(dice))
	}
	for _, step := range Steps {
		rungs := Mechanism{Max: Longest, Step: step}.Rungs()
		for _, d := range delays {
			hops, sum := Hops(d, step), time.Duration(0)
			for i, hop := range hops {
				if sum += hop.TTL; !slices.Contains(rungs, hop) || i > 0 && hop.Unit >= hops[i-1].Unit {
					t.Fatalf("%s in steps of %s takes %v, which the ladder does not offer", d, step, hops)
				}
			}
			if sum < d || sum-d >= step {
				t.Fatalf("%s in steps of %s waits %s", d, step, sum)
			}
		}
	}
}

func TestCoarsenLeavesAtMostTwoHopsAndNeverShortens(t *testing.T) {
	dice := rand.New(rand.NewPCG(3, 4))
	for range 20_000 {
		d := anyDelay(dice)
		if got := Coarsen(d); got < d || got > max(d+d/4, d+Finest) || len(Hops(got, Finest)) > 2 {
			t.Fatalf("Coarsen(%s) = %s", d, got)
		}
	}
}

// Brokers hold messages under these names for years.
func TestNamesAndKeysNeverChange(t *testing.T) {
	shop, hops := Dest{Name: "shop"}, Hops(30*time.Minute+2*time.Second, Finest)
	for _, c := range [][2]string{
		{Start(""), "warren.v1.start"},
		{After("billing", 6*time.Hour), "billing.warren.v1.after.6h"},
		{End(""), "warren.v1.end"},
		{Wait("", 400*Day), "warren.v1.wait.400d"},
		{ExitQueue("", ToExchangeNoKey, "shop"), "warren.v1.exit.x0.shop"},
		{Pointer("", Finest, ToBoundedQueue, "jobs"), "warren.v1.via.10ms.qx.jobs"},
		{Ceiling(time.Second, 2*time.Hour, shop), "warren.v1.top.1s.2h.x.shop"},
		{Chain(90*time.Second, shop), "warren.v1.fixed.1m30s.x.shop"},
		{PluginFront(Dest{Queue: true, Name: "jobs"}), "warren.v1.plugin.q.jobs"},
		{Alternate("shop"), "warren.v1.alt.shop"},
		{Into("jobs"), "warren.v1.into.jobs"},
		{ExitWord(ToExchange, "abc"), "~w~x~ba7816bf8f01cfea414140de"},
		{strings.Join(Keys(hops, "~w~exit", "a.b"), " "), "~w~start~30m.~w~ ~w~10m~2s.~w~ ~w~1s~end.~w~ ~w~exit.~w~"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestLongNamesStayShortValidAndDistinct(t *testing.T) {
	for pad := range 3 {
		stem := strings.Repeat("x", pad) + strings.Repeat("注", 80)
		a, b := Into(stem+"a"), Into(stem+"b")
		if a == b || len(a) > longestName || !utf8.ValidString(a) || !Own(a) {
			t.Errorf("got %q and %q", a, b)
		}
	}
}

func TestOwnKnowsThePiecesOfEveryFormat(t *testing.T) {
	for name, want := range map[string]bool{
		"warren.v1.start": true, "warren.v2.wait.1s": true, "billing.warren.v10.end": true, "warren.parked": true,
		"warren.videos": false, "warren.v2": false, "mywarren.v1.start": false, "orders": false,
	} {
		if Own(name) != want {
			t.Errorf("Own(%q) is %t", name, !want)
		}
	}
}
