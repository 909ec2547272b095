package storetest

import (
	"bytes"
	"time"

	"github.com/warren/warren/idempotency"
)

var one, two = []byte("one\x00\xff"), []byte("two")

var recordCases = map[string]func(suite){
	"a swap needs the current value": func(s suite) {
		key := Keys(1)[0]
		s.load(key, nil)
		s.swap(s.a, key, one, two, long, false)
		s.swap(s.a, key, nil, one, long, true)
		s.swap(s.b, key, nil, two, long, false)
		s.swap(s.b, key, two, two, long, false)
		s.load(key, one)
		s.swap(s.b, key, one, one, long, true)
		s.swap(s.b, key, one, two, long, true)
		s.load(key, two)
	},
	"an empty record is not a missing one": func(s suite) {
		key, empty := Keys(1)[0], []byte{}
		s.swap(s.a, key, empty, one, long, false)
		s.swap(s.a, key, nil, nil, long, true)
		s.load(key, empty)
		s.swap(s.a, key, nil, one, long, false)
		s.swap(s.a, key, empty, one, long, true)
	},
	"an expired record is a missing one": func(s suite) {
		key := Keys(1)[0]
		s.swap(s.a, key, nil, two, long, true)
		s.swap(s.a, key, two, one, short, true)
		s.outwait()
		s.load(key, nil)
		s.swap(s.b, key, one, two, long, false)
		s.swap(s.b, key, nil, two, long, true)
		s.load(key, two)
	},
	"a record and a claim under one key are apart": func(s suite) {
		keys := Keys(1)
		s.swap(s.a, keys[0], nil, one, long, true)
		s.claim(s.a, "first", keys, long, claimed)
		s.must(s.a.Release(s.Context(), "first", keys))
		s.load(keys[0], one)
	},
}

func (s suite) swap(store Store, key idempotency.Key, prev, next []byte, keep time.Duration, want bool) {
	s.Helper()
	got, err := store.Swap(s.Context(), key, prev, next, keep)
	s.must(err)
	if got != want {
		s.Fatalf("Swap from %q to %q = %v, want %v", prev, next, got, want)
	}
}

func (s suite) load(key idempotency.Key, want []byte) {
	s.Helper()
	got, err := s.b.Load(s.Context(), key)
	s.must(err)
	if !bytes.Equal(got, want) || (got == nil) != (want == nil) {
		s.Fatalf("Load = %#v, want %#v", got, want)
	}
}
