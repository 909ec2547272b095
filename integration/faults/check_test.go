//go:build faults

package faults_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// verdict is what the checker makes of a history.
type verdict struct {
	confirmed       [doomed + 1]int
	refused, unsure int

	// lost were confirmed, and neither handled nor dead-lettered. parked are among them.
	lost, parked int
	// early were handled before their delay, or the wait after their failure, was over.
	early int
	// unexpected arrived although they were refused or never published.
	unexpected int
	// repeated counts runs of a handler beyond the first success, and dropped the duplicates that warren kept from it.
	repeated, dropped int
	// givenUp were dead-lettered although a handler would have taken them.
	givenUp int

	// Of delayed and retried jobs. strict leaves out the total outages while the job was under way,
	// and unexplained also the time in which a frozen node went unnoticed.
	lateness, unexplained, strict []time.Duration
	examples                      []string
}

func check(h *history) verdict {
	h.mu.Lock()
	defer h.mu.Unlock()
	v := verdict{unexpected: h.strangers, dropped: h.dropped}
	for id, r := range h.records {
		count := func(n *int, what string, is bool) {
			if is {
				if *n++; *n <= 3 && what != "" {
					v.examples = append(v.examples, fmt.Sprintf("%s: job %d, issued %s: %+v", what, id, clock(r.issued), r))
				}
			}
		}
		due := r.due
		if r.kind == retried {
			due = r.failed + int64(retryWait)
		}
		waited := r.runs > 0 && (r.kind == delayed || r.kind == retried)
		count(&v.confirmed[r.kind], "", r.outcome == confirmed)
		count(&v.refused, "", r.outcome == refused)
		count(&v.unsure, "", r.outcome == unknown || r.outcome == 0)
		count(&v.lost, "lost", r.outcome == confirmed && !r.arrived())
		count(&v.parked, "", r.outcome == confirmed && !r.arrived() && r.parked)
		count(&v.unexpected, "unexpected", r.outcome == refused && r.arrived())
		count(&v.early, "early", waited && (r.handled < due || r.kind == retried && r.failed == 0))
		count(&v.givenUp, "", r.dead && r.runs == 0 && r.kind != doomed)
		v.repeated += max(int(r.runs)-1, 0)
		if waited {
			late := time.Duration(r.handled - due)
			v.lateness = append(v.lateness, late)
			explained, down := h.downtime(r.issued, r.handled)
			v.unexplained, v.strict = append(v.unexplained, max(late-explained, 0)), append(v.strict, max(late-down, 0))
		}
	}
	return v
}

func (h *history) downtime(from, to int64) (explained, down time.Duration) {
	for _, o := range h.outages {
		end := o.to
		if !o.total {
			end = min(end, o.from+int64(o.unnoticed))
		}
		overlap := time.Duration(max(min(to, end)-max(from, o.from), 0))
		if explained += overlap; o.total {
			down += overlap
		}
	}
	return explained, down
}

// broken returns an error if the run broke a promise.
func (v verdict) broken() error {
	if v.lost+v.early+v.unexpected == 0 {
		return nil
	}
	return fmt.Errorf("%d lost (%d of them parked), %d early, %d unexpected\n%s",
		v.lost, v.parked, v.early, v.unexpected, strings.Join(v.examples, "\n"))
}

func clock(at int64) string { return time.Unix(0, at).UTC().Format("15:04:05.000") }

func quantile[T ~int64](values []T, q float64) T {
	if len(values) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

func TestCheckerCountsEachKindOfBreach(t *testing.T) {
	const second = int64(time.Second)
	var h history
	story := func(kind jobKind, events ...event) {
		j := h.issue(kind, 0)
		h.records[j.ID].issued, h.records[j.ID].due = second, 10*second
		for _, e := range events {
			h.add(event{e.Kind, j.ID, e.At * second}, false)
		}
	}
	sent := event{Kind: confirmed}
	story(immediate, sent)
	story(delayed, sent, event{Kind: parked})
	story(delayed, sent, event{Kind: handled, At: 11}, event{Kind: handled, At: 9})
	story(retried, sent, event{Kind: failed, At: 5}, event{Kind: handled, At: 5})
	story(immediate, event{Kind: refused}, event{Kind: handled, At: 2})
	h.add(event{Kind: handled, Value: 99}, false)
	story(immediate, event{Kind: unknown})
	story(doomed, sent, event{Kind: deadLettered})
	story(delayed, sent, event{Kind: handled, At: 30})
	h.outages = []outage{
		{from: 5 * second, to: 10 * second, total: true},
		{from: 11 * second, to: 20 * second, unnoticed: 4 * time.Second},
		{from: 21 * second, to: 29 * second}, // the other nodes served meanwhile
		{from: 40 * second, to: 50 * second, total: true},
	}

	v := check(&h)
	if got, want := [...]int{v.lost, v.parked, v.early, v.unexpected, v.repeated, v.givenUp}, [...]int{2, 1, 2, 2, 1, 0}; got != want {
		t.Errorf("lost, parked, early, unexpected, repeated and given up are %v, want %v", got, want)
	}
	worst := [...]time.Duration{quantile(v.lateness, 1), quantile(v.strict, 1), quantile(v.unexplained, 1)}
	if want := [...]time.Duration{20 * time.Second, 15 * time.Second, 11 * time.Second}; worst != want {
		t.Errorf("the worst lateness, that beyond total outages and that beyond frozen nodes too are %v, want %v", worst, want)
	}
}
