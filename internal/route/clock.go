// Package route turns a delay into a way through the broker, and names every
// piece on that way. It does no I/O. The names are stored on brokers, so they
// change only together with the format version inside them.
package route

import (
	"strconv"
	"time"
)

// Day is 24 hours; delays know no calendar.
const Day = 24 * time.Hour

// The range of the full ladder. Longest covers any ten calendar years.
const (
	Finest  = 10 * time.Millisecond
	Longest = 3653 * Day
)

// Level is one digit of the clock: a queue for each multiple of Unit up to Digits.
type Level struct {
	Unit   time.Duration
	Digits int
}

// Levels lists the clock's digits from the highest down.
var Levels = []Level{
	{1000 * Day, 3}, {100 * Day, 9}, {10 * Day, 9}, {Day, 9},
	{6 * time.Hour, 3}, {time.Hour, 5}, {10 * time.Minute, 5}, {time.Minute, 9},
	{10 * time.Second, 5}, {time.Second, 9}, {100 * time.Millisecond, 9}, {Finest, 9},
}

// Steps lists the steps that a ladder may have, from the finest up.
var Steps = []time.Duration{
	Finest, 100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 10 * time.Minute, time.Hour,
}

// Hop is one wait in one queue of the ladder.
type Hop struct{ Unit, TTL time.Duration }

// Hops splits d, rounded up to step, into its non-zero clock digits, longest first.
func Hops(d, step time.Duration) []Hop {
	d = RoundUp(d, step)
	hops := make([]Hop, 0, 4)
	for _, level := range Levels {
		if ttl := d - d%level.Unit; ttl > 0 {
			hops = append(hops, Hop{level.Unit, ttl})
			d -= ttl
		}
	}
	return hops
}

// Coarsen rounds d up to its two highest clock digits, so that it takes at most two hops.
func Coarsen(d time.Duration) time.Duration {
	for i, level := range Levels[:len(Levels)-1] {
		if d >= level.Unit {
			return RoundUp(d, Levels[i+1].Unit)
		}
	}
	return RoundUp(d, Finest)
}

// RoundUp returns the least multiple of step that is not below d.
func RoundUp(d, step time.Duration) time.Duration {
	if rest := d % step; rest > 0 {
		return d - rest + step
	}
	return d
}

// Millis returns d in whole milliseconds, rounded up.
func Millis(d time.Duration) int64 { return RoundUp(d, time.Millisecond).Milliseconds() }

var units = []struct {
	size time.Duration
	name string
}{
	{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"},
	{time.Millisecond, "ms"}, {time.Microsecond, "us"}, {time.Nanosecond, "ns"},
}

// Label writes d without dots or empty units, as in 30m, 1d12h and 1s500ms.
func Label(d time.Duration) string {
	if d <= 0 {
		return d.String()
	}
	text := make([]byte, 0, 16)
	for _, unit := range units {
		if n := d / unit.size; n > 0 {
			text = append(strconv.AppendInt(text, int64(n), 10), unit.name...)
			d %= unit.size
		}
	}
	return string(text)
}
