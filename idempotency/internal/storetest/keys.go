package storetest

import (
	"math"
	"slices"

	"github.com/warren/warren/idempotency"
)

var keyCases = map[string]func(suite){
	"a claim keeps others out and can be repeated": func(s suite) {
		keys := Keys(3)
		s.claim(s.a, "first", keys, long, claimed)
		s.claim(s.b, "second", keys, long, busy)
		s.claim(s.a, "first", keys, long, claimed)
	},
	"a completed key is done for everyone": func(s suite) {
		keys := Keys(1)
		s.claim(s.a, "first", keys, long, claimed)
		s.must(s.a.Complete(s.Context(), "first", keys, long))
		s.must(s.a.Complete(s.Context(), "first", keys, short))
		s.must(s.a.Release(s.Context(), "first", keys))
		s.renew("first", keys, short, false)
		s.claim(s.a, "first", keys, short, done)
		s.outwait()
		s.claim(s.b, "second", keys, long, done)
	},
	"a released key is free": func(s suite) {
		keys := Keys(2)
		s.claim(s.a, "first", keys, long, claimed)
		s.must(s.a.Release(s.Context(), "first", keys[:1]))
		s.renew("first", keys, long, false, true)
		s.claim(s.b, "second", keys, long, claimed, busy)
	},
	"a claimant whose lease ran out cannot touch the next claim": func(s suite) {
		keys := Keys(1)
		s.claim(s.a, "late", keys, short, claimed)
		s.outwait()
		s.renew("late", keys, long, false)
		s.claim(s.b, "next", keys, long, claimed)
		s.renew("late", keys, short, false)
		s.must(s.a.Complete(s.Context(), "late", keys, long))
		s.must(s.a.Release(s.Context(), "late", keys))
		s.claim(s.a, "late", keys, short, busy)
		s.outwait()
		s.renew("next", keys, long, true)
	},
	"a late success counts while nobody holds the key": func(s suite) {
		keys := Keys(3) // its own lease is over; another's is over; never claimed
		s.claim(s.a, "late", keys[:1], short, claimed)
		s.claim(s.b, "dead", keys[1:2], short, claimed)
		s.outwait()
		s.must(s.a.Complete(s.Context(), "late", keys, long))
		s.claim(s.b, "next", keys, long, done)
	},
	"renewing or claiming again sets a new lease": func(s suite) {
		keys := Keys(3)
		s.claim(s.a, "first", keys, long, claimed)
		s.renew("first", keys[:1], short, true)
		s.claim(s.a, "first", keys[1:2], short, claimed)
		s.outwait()
		s.claim(s.b, "second", keys, long, claimed, claimed, busy)
	},
	"a completed key is forgotten in time, however often it is asked for": func(s suite) {
		keys := Keys(1)
		s.must(s.a.Complete(s.Context(), "first", keys, short))
		_, err := s.b.Claim(s.Context(), "second", keys, long)
		s.must(err)
		s.outwait()
		s.claim(s.b, "second", keys, long, claimed)
	},
	"answers come in the order of the keys": func(s suite) {
		keys := Keys(60)
		var others, finished []idempotency.Key
		for trio := range slices.Chunk(keys, 3) {
			others, finished = append(others, trio[1]), append(finished, trio[2])
		}
		s.claim(s.b, "other", others, long, claimed)
		s.must(s.b.Complete(s.Context(), "other", finished, long))
		s.claim(s.a, "first", keys, long, slices.Repeat([]idempotency.Status{claimed, busy, done}, 20)...)
		s.renew("first", keys, long, slices.Repeat([]bool{true, false, false}, 20)...)
	},
	"a batch may be empty": func(s suite) {
		s.claim(s.a, "first", nil, long)
		s.renew("first", nil, long)
		s.must(s.a.Complete(s.Context(), "first", nil, long))
		s.must(s.a.Release(s.Context(), "first", nil))
	},
	"any text is an owner and any bytes are a key": func(s suite) {
		owners := []string{"", "1", "\x00\xff", "'; --", "@"}
		keys := Keys(len(owners))
		for i, owner := range owners {
			copy(keys[i][:], "\x00\\\"',{}\xff")
			s.claim(s.a, owner, keys[i:i+1], long, claimed)
			s.renew(owner, keys[i:i+1], long, true)
		}
		s.claim(s.b, "other", keys, long, busy)
	},
	"the longest duration does not overflow": func(s suite) {
		keys := Keys(2)
		s.claim(s.a, "first", keys, math.MaxInt64, claimed)
		s.must(s.a.Complete(s.Context(), "first", keys[:1], math.MaxInt64))
		s.outwait()
		s.claim(s.b, "second", keys, long, done, busy)
	},
	"a duration of zero is over at once": func(s suite) {
		keys := Keys(2)
		s.claim(s.a, "first", keys, 0, claimed)
		s.must(s.a.Complete(s.Context(), "first", keys[:1], 0))
		s.outwait()
		s.claim(s.b, "second", keys, long, claimed)
	},
}
