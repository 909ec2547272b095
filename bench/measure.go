package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// row is one kind of work, and who does it.
type row struct {
	name, unit string
	load       load
	contenders []contender
	ratios     []ratio
	slow       bool // a trial takes tens of seconds
	once       bool // or minutes
}

// load is the input of a row.
type load struct {
	messages, size int
	classic        bool
	network        network
}

type contender struct {
	name  string
	share float64 // of the row's messages, for one that would take minutes over all
	trial func(*trial) float64
}

// ratio compares two contenders' medians, and may have a target.
type ratio struct {
	of, to          string
	atLeast, atMost float64
}

type result struct {
	row
	samples map[string][]float64 // ascending
}

func measure(ctx context.Context, b *broker, r row, rounds int, scale float64) (result, error) {
	switch {
	case r.once:
		rounds = 1
	case !r.slow:
		rounds += 2
	}
	res := result{r, map[string][]float64{}}
	for round := range rounds {
		for turn := range r.contenders {
			c := r.contenders[(turn+round)%len(r.contenders)] // nobody is always first
			l := r.load
			l.messages = max(int(float64(l.messages)*scale*cmp.Or(c.share, 1)), 1)
			runtime.GC()
			value, err := b.try(ctx, l, round, c.trial)
			if err != nil {
				return res, fmt.Errorf("%s, %s: %w", r.name, c.name, err)
			}
			res.samples[c.name] = append(res.samples[c.name], value)
		}
	}
	for _, values := range res.samples {
		slices.Sort(values)
	}
	return res, nil
}

func (r result) median(name string) float64 {
	values := r.samples[name]
	return (values[len(values)/2] + values[(len(values)-1)/2]) / 2
}

func (r result) print(w io.Writer) {
	fmt.Fprintf(w, "\n%s (%s)\n", r.name, r.unit)
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	for _, c := range r.contenders {
		values := r.samples[c.name]
		fmt.Fprintf(table, "  %s\t%s\t%s to %s in %d\n", c.name, number(r.median(c.name)), number(values[0]), number(values[len(values)-1]), len(values))
	}
	for _, q := range r.ratios {
		if r.samples[q.of] == nil || r.samples[q.to] == nil {
			continue
		}
		value, verdict := r.median(q.of)/r.median(q.to), ""
		met := map[bool]string{true: "met", false: "MISSED"}
		if q.atLeast > 0 {
			verdict = fmt.Sprintf("at least %.3g: %s", q.atLeast, met[value >= q.atLeast])
		} else if q.atMost > 0 {
			verdict = fmt.Sprintf("at most %.3g: %s", q.atMost, met[value <= q.atMost])
		}
		fmt.Fprintf(table, "  %s / %s\t%.3g\t%s\n", q.of, q.to, value, verdict)
	}
	table.Flush()
}

func number(value float64) string {
	if value >= 100 {
		return humanize.Comma(int64(value + 0.5))
	}
	return strings.TrimSuffix(fmt.Sprintf("%.3g", value), ".0")
}

func perSecond(n int, since time.Time) float64 { return float64(n) / time.Since(since).Seconds() }

// percentile returns the p-th of the durations, in milliseconds.
func percentile(ds []time.Duration, p float64) float64 {
	slices.Sort(ds)
	return float64(ds[int(float64(len(ds)-1)*p/100)]) / float64(time.Millisecond)
}
