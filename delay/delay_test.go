package delay_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/delay"
)

const day = 24 * time.Hour

func TestCheckSaysWhyADelayCannotBeKept(t *testing.T) {
	for _, c := range []struct {
		m    delay.Mechanism
		d    time.Duration
		want string
	}{
		{delay.Ladder(), 3653 * day, ""},
		{delay.Ladder(), math.MaxInt64, "ten years"},
		{delay.Ladder(delay.Max(2 * time.Hour)), 2*time.Hour + time.Millisecond, "maximum of 2h"},
		{delay.Ladder(delay.Step(5 * time.Second)), time.Hour, "10ms, 100ms, 1s"},
		{delay.Ladder(delay.Max(0)), time.Hour, "ladder maximum"},
		{delay.Ladder(delay.Name("a.b")), time.Hour, "ladder name"},
		{delay.Ladder(nil), time.Hour, ""},
		{delay.Fixed(7*day, time.Hour, time.Hour), time.Hour, ""},
		{delay.Fixed(7*day, time.Hour, time.Hour), -time.Hour, ""},
		{delay.Fixed(7*day, time.Hour, time.Hour), time.Minute, "which has 1h, 7d:"},
		{delay.Fixed(), time.Hour, "at least one"},
		{delay.Fixed(30), 30, "whole milliseconds"},
		{delay.Plugin(), math.MaxUint32 * time.Millisecond, ""},
		{delay.Plugin(), math.MaxUint32*time.Millisecond + 1, "49.7 days"},
	} {
		if err := c.m.Check(c.d); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s, %s: got %v, want %q", c.m, c.d, err, c.want)
		}
	}
}

var (
	durations = map[string]time.Duration{
		"0s": 0, "90s": 90 * time.Second, "7d": 7 * day, "1w": 7 * day, "1d12h": 36 * time.Hour, " 1d 12h\r\n": 36 * time.Hour,
		"1.5d": 36 * time.Hour, "30 m": 30 * time.Minute, "1m500ms": 60500 * time.Millisecond, "3µs": 3000, "+5m": 5 * time.Minute,
	}
	notDurations = map[string]string{
		"30": "needs a unit", "0": "needs a unit", "-5m": "negative", "": "not a duration", "1h30": "not a duration", "1y": "not a duration",
		"1M": "not a duration", "5min": "not a duration", "1..5s": "malformed", "99999w": "too large", "15250w15250w": "too large",
	}
)

func TestParseDuration(t *testing.T) {
	for text, want := range durations {
		if got, err := delay.ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
	for text, want := range notDurations {
		if got, err := delay.ParseDuration(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s, %v; want an error that says %q", text, got, err, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	for text := range durations {
		f.Add(text)
	}
	for text := range notDurations {
		f.Add(text)
	}
	f.Add("3μs")
	f.Fuzz(func(t *testing.T, text string) {
		d, err := delay.ParseDuration(text)
		if std, stdErr := time.ParseDuration(text); stdErr == nil && std > 0 && d != std {
			t.Fatalf("%q is %s, %v; package time reads %s", text, d, err, std)
		}
		if again, againErr := delay.ParseDuration(delay.FormatDuration(d)); d < 0 || again != d || againErr != nil {
			t.Fatalf("%q is %s, and once written %s, %v", text, d, again, againErr)
		}
	})
}
