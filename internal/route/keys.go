package route

import (
	"strings"
	"time"
)

// Reserved begins every word of a hop key. Users' keys may not hold it.
const Reserved = "~w~"

// HasReserved reports whether a word of key is reserved.
func HasReserved(key string) bool {
	return strings.HasPrefix(key, Reserved) || strings.Contains(key, "."+Reserved)
}

// HopWord says "from the exchange after this unit, go to the queue with this TTL".
// A zero unit is the start, and a zero TTL the end.
func HopWord(from, ttl time.Duration) string {
	source, target := "start", "end"
	if from > 0 {
		source = Label(from)
	}
	if ttl > 0 {
		target = Label(ttl)
	}
	return Reserved + source + "~" + target
}

// ExitWord is the word on which the end exchange picks a destination.
func ExitWord(exit Exit, dest string) string {
	return Reserved + string(exit) + "~" + digest(dest)
}

// Pattern returns the binding key that matches word with any padding.
func Pattern(word string) string { return word + ".#" }

// Keys returns the extra routing keys that lead through hops and then out by exitWord.
//
// The destination sees these keys too. Each is padded to as many words as like has, so that a
// pattern made of wildcards matches it exactly when it matches like.
func Keys(hops []Hop, exitWord, like string) []string {
	padding := strings.Repeat("."+Reserved, strings.Count(like, "."))
	keys := make([]string, 0, len(hops)+2)
	var from time.Duration
	for _, hop := range hops {
		keys = append(keys, HopWord(from, hop.TTL)+padding)
		from = hop.Unit
	}
	return append(keys, HopWord(from, 0)+padding, exitWord+padding)
}
