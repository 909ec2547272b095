package route

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Kind is a way to delay.
type Kind uint8

// The kinds. With None, a sender asks the broker what is attached.
const (
	None Kind = iota
	Ladder
	Fixed
	Plugin
)

// PluginType is the exchange type of the delayed-message plugin.
const PluginType = "x-delayed-message"

// PluginLongest is the longest delay of the plugin, which delivers a longer one at once.
const PluginLongest = math.MaxUint32 * time.Millisecond

// LongestTTL is the longest TTL that a broker accepts.
const LongestTTL = 3650 * Day

// Mechanism describes how a destination is delayed.
type Mechanism struct {
	Kind      Kind
	Name      string          // of a ladder; empty for the shared one
	Max, Step time.Duration   // of a ladder
	Delays    []time.Duration // of a fixed chain: ascending and distinct
}

// FullLadder is the default mechanism.
var FullLadder = Mechanism{Kind: Ladder, Max: Longest, Step: Finest}

var ladderName = regexp.MustCompile(`^[\pL\pN_-]*$`)

// Validate reports everything that is wrong with m.
func (m Mechanism) Validate() error {
	var errs []error
	fail := func(format string, args ...any) { errs = append(errs, fmt.Errorf(format, args...)) }
	switch m.Kind {
	case Ladder:
		if !ladderName.MatchString(m.Name) || len(m.Name) > 40 || m.Name == "amq" {
			fail("ladder name %q: use up to 40 bytes of letters, digits, - and _, other than amq", m.Name)
		}
		if !slices.Contains(Steps, m.Step) {
			fail("ladder step %s: use one of %s", Label(m.Step), list(Steps))
		}
		if m.Max < m.Step || m.Max > Longest {
			fail("ladder maximum %s: use a value from the step (%s) to ten years", Label(m.Max), Label(m.Step))
		}
	case Fixed:
		if len(m.Delays) == 0 {
			fail("a fixed chain needs at least one delay")
		}
		for _, d := range m.Delays {
			if d <= 0 || d > LongestTTL || d%time.Millisecond != 0 {
				fail("fixed delay %s: use whole milliseconds from 1ms to %s", Label(d), Label(LongestTTL))
			}
		}
	case None, Plugin:
	}
	return errors.Join(errs...)
}

// Limit returns the longest delay that m can keep in one pass.
func (m Mechanism) Limit() time.Duration {
	switch {
	case m.Kind == Ladder:
		return m.Max
	case m.Kind == Plugin:
		return PluginLongest
	case m.Kind == Fixed && len(m.Delays) > 0:
		return m.Delays[len(m.Delays)-1]
	}
	return Longest
}

// Check reports why m cannot keep the delay d.
func (m Mechanism) Check(d time.Duration) error {
	switch {
	case d <= 0:
		return nil
	case m.Kind == Fixed && !slices.Contains(m.Delays, d):
		return fmt.Errorf("a delay of %s is not on the fixed chain, which has %s: use one of those, add it, or use delay.Ladder()",
			Label(d.Round(time.Millisecond)), list(m.Delays))
	case d <= m.Limit():
		return nil
	case m.Kind == Plugin:
		return fmt.Errorf("a delay of %s is over the plugin's limit of 49.7 days: use delay.Ladder()", Label(d.Round(time.Second)))
	case d > Longest:
		return fmt.Errorf("a delay of %s is over the limit of ten years", Label(d.Round(time.Second)))
	}
	return fmt.Errorf("a delay of %s is over the ladder's maximum of %s: raise the maximum and declare again",
		Label(d.Round(time.Millisecond)), Label(m.Max))
}

// Holding returns the shortest delay of a fixed chain that is at least d, or else its longest.
func (m Mechanism) Holding(d time.Duration) time.Duration {
	i, _ := slices.BinarySearch(m.Delays, d)
	return m.Delays[min(i, len(m.Delays)-1)]
}

// Rungs lists the queues that a ladder needs, longest first.
func (m Mechanism) Rungs() []Hop {
	var rungs []Hop
	top := RoundUp(m.Max, m.Step)
	for _, level := range Levels {
		for digit := level.Digits; digit >= 1 && level.Unit >= m.Step; digit-- {
			if ttl := time.Duration(digit) * level.Unit; ttl <= top {
				rungs = append(rungs, Hop{level.Unit, ttl})
			}
		}
	}
	return rungs
}

// Equal reports whether m and other are the same mechanism.
func (m Mechanism) Equal(other Mechanism) bool {
	return m.Kind == other.Kind && m.Name == other.Name && m.Max == other.Max && m.Step == other.Step &&
		slices.Equal(m.Delays, other.Delays)
}

func (m Mechanism) String() string {
	switch m.Kind {
	case Ladder:
		text := strings.TrimSpace("ladder " + m.Name)
		if m.Max != Longest || m.Step != Finest {
			text += fmt.Sprintf(" (%s to %s)", Label(m.Step), Label(m.Max))
		}
		return text
	case Fixed:
		return "fixed " + list(m.Delays)
	case Plugin:
		return "plugin"
	default:
		return "none"
	}
}

func list(delays []time.Duration) string {
	labels := make([]string, len(delays))
	for i, d := range delays {
		labels[i] = Label(d)
	}
	return strings.Join(labels, ", ")
}
