package spec

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/internal/route"
)

// follow takes keys from an exchange through the plan, as the broker does, and returns the sum of
// the TTLs on the way and the exchange that it ends in.
func follow(t *testing.T, plan *Plan, bound map[string][]route.Dest, at string, keys []string) (waited time.Duration, end string) {
	t.Helper()
	for route.Own(at) {
		var next []route.Dest
		for _, key := range keys {
			word, _, _ := strings.Cut(key, ".")
			next = append(next, bound[at+" "+route.Pattern(word)]...)
		}
		if len(next) != 1 {
			t.Fatalf("%v lead from %s to %v", keys, at, next)
		}
		piece, ok := plan.Piece(next[0])
		if !ok {
			t.Fatalf("the plan lacks %s", next[0])
		}
		if at = piece.Name; piece.Queue {
			if piece.Args[ArgDeadStrategy] != AtLeastOnce || piece.Args[ArgOverflow] != RejectPublish || piece.Args[ArgType] != Quorum {
				t.Fatalf("%s may lose messages: %v", piece.Dest, piece.Args)
			}
			waited += time.Duration(piece.Args[ArgTTL].(int64)) * time.Millisecond
			at = piece.Args[ArgDeadExchange].(string)
		}
	}
	return waited, at
}

func TestEveryLadderHasTheWholeRouteOfEveryDelayThatItAccepts(t *testing.T) {
	dice := rand.New(rand.NewPCG(5, 6))
	for _, step := range route.Steps {
		for _, top := range (route.Mechanism{Max: route.Longest, Step: step}).Rungs() {
			most := min(top.TTL+time.Duration(dice.IntN(2))*time.Duration(dice.Int64N(int64(top.Unit))), route.Longest)
			m := route.Mechanism{Kind: route.Ladder, Name: []string{"", "billing"}[dice.IntN(2)], Max: most, Step: step}
			plan, err := Expand(Part{Exchange: &Exchange{Common: Common{Name: "shop", Type: "topic", Delay: m}}})
			if err != nil {
				t.Fatal(err)
			}
			bound := map[string][]route.Dest{}
			for _, l := range plan.Links {
				bound[l.Source+" "+l.Key] = append(bound[l.Source+" "+l.Key], l.To)
			}
			// A sender that discovers the ladder goes up to the last delay that starts in its top queue.
			delays := []time.Duration{1, most, min(top.TTL+top.Unit-step, route.Longest)}
			for range 20 {
				delays = append(delays, 1+time.Duration(dice.Int64N(int64(most))))
			}
			for _, d := range delays {
				keys := route.Keys(route.Hops(d, step), route.ExitWord(route.ToExchange, "shop"), "a.b")
				if waited, end := follow(t, plan, bound, route.Start(m.Name), keys); end != "shop" || waited != route.RoundUp(d, step) {
					t.Fatalf("on the %s, %s waits %s and ends in %q", m, d, waited, end)
				}
			}
		}
	}
}

func TestEveryPieceOnADelaysWayOutlastsARestart(t *testing.T) {
	for _, m := range []route.Mechanism{route.FullLadder, {Kind: route.Fixed, Delays: []time.Duration{time.Hour}}, {Kind: route.Plugin}} {
		plan, err := Expand(
			Part{Exchange: &Exchange{Common: Common{Name: "shop", Type: "topic", Delay: m}}},
			Part{Queue: &Queue{Common: Common{Name: "jobs", Type: Classic, Delay: m}, Work: true}})
		if err != nil {
			t.Fatal(err)
		}
		if i := slices.IndexFunc(plan.Pieces, func(p Piece) bool { return !p.Durable || p.AutoDelete || p.Args[ArgExpires] != nil }); i >= 0 {
			t.Errorf("with the %s, %s may vanish", m, plan.Pieces[i].Dest)
		}
	}
}
