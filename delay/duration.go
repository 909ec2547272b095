package delay

import (
	"fmt"
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/warren/warren/internal/route"
)

var (
	bareNumber = regexp.MustCompile(`^[-+]?[\d.]+$`)
	term       = regexp.MustCompile(`^([\d.]+) ?(ns|us|µs|μs|ms|s|m|h|d|w) ?`)
	hoursIn    = map[string]time.Duration{"d": 24, "w": 7 * 24}
)

// ParseDuration reads a duration as [time.ParseDuration] does, with days (d, 24 hours) and weeks
// (w) too: 90s, 7d, 1w, 1d12h. It refuses a number without a unit, and a negative duration.
func ParseDuration(text string) (time.Duration, error) {
	rest := strings.TrimSpace(text)
	if bareNumber.MatchString(rest) {
		return 0, fmt.Errorf("duration %q needs a unit, as in %ss, %[2]sm or %[2]sd", text, rest)
	}
	if strings.HasPrefix(rest, "-") {
		return 0, fmt.Errorf("duration %q is negative: use 0s for none", text)
	}
	rest = strings.TrimPrefix(rest, "+")
	var total time.Duration
	for first := true; first || rest != ""; first = false {
		match := term.FindStringSubmatch(rest)
		if match == nil {
			return 0, fmt.Errorf("%q is not a duration: write numbers with the units ms, s, m, h, d and w, as in 30m or 1d12h", text)
		}
		unit, scale := match[2], time.Duration(1)
		if hours, ok := hoursIn[unit]; ok {
			unit, scale = "h", hours
		}
		d, err := time.ParseDuration(match[1] + unit)
		if err != nil || d > (math.MaxInt64-total)/scale {
			return 0, fmt.Errorf("duration %q has a number that is malformed or too large: stay under 290 years", text)
		}
		total += d * scale
		rest = rest[len(match[0]):]
	}
	return total, nil
}

// FormatDuration writes d in the form that [ParseDuration] reads, as in 30m or 1d12h.
func FormatDuration(d time.Duration) string { return route.Label(d) }
