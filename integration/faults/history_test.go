//go:build faults

package faults_test

import (
	"sync"
	"time"
)

type eventKind int64

const (
	// These carry a job's id.
	confirmed eventKind = iota + 1
	refused
	unknown
	failed
	handled
	deadLettered
	parked

	started
	dropped // a duplicate that never reached the handler
	heapBytes
	goroutines
)

// event is one line of a client's journal. Times are Unix nanoseconds.
type event struct {
	Kind      eventKind
	Value, At int64
}

// record is all that is known of one job.
type record struct {
	kind        jobKind
	issued, due int64
	outcome     eventKind // of its publish, if that has ended
	// failed and handled are the earliest such times.
	failed, handled int64
	runs            int32
	dead, parked    bool
}

func (r *record) arrived() bool { return r.runs > 0 || r.dead }
func (r *record) owed() bool    { return r.outcome == confirmed && !r.arrived() && !r.parked }

// outage is one fault, from its start until it was mended.
type outage struct {
	name     string
	from, to int64
	total    bool // no client could reach a broker that takes messages
	// unnoticed is how long a frozen node holds on to its clients and queues, before they give it up.
	unnoticed time.Duration
}

// history is what happened in a run. Times of activity and samples are those of the client that is never killed.
type history struct {
	mu        sync.Mutex
	records   []record
	outages   []outage
	strangers int // arrivals that nobody published
	dropped   int
	events    int // other than samples

	confirmedCount int
	owed           [doomed + 1]int
	lastArrival    time.Time

	confirms, handlings []int64
	heap, goroutines    []int64
}

func (h *history) issue(kind jobKind, wait time.Duration) job {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := time.Now().UnixNano()
	h.records = append(h.records, record{kind: kind, issued: now, due: now + int64(wait)})
	return job{ID: int64(len(h.records) - 1), Kind: kind, Due: now + int64(wait)}
}

func (h *history) add(e event, steady bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if steady {
		h.watch(e)
	}
	if e.Kind <= dropped {
		h.events++
	}
	if e.Kind == dropped {
		h.dropped++
	}
	if e.Kind > parked {
		return
	}
	if e.Value < 0 || e.Value >= int64(len(h.records)) {
		h.strangers++
		return
	}
	r := &h.records[e.Value]
	before := r.owed()
	switch e.Kind {
	case confirmed:
		h.confirmedCount++
		r.outcome = confirmed
	case failed:
		r.failed = earliest(r.failed, e.At)
	case handled:
		r.handled = earliest(r.handled, e.At)
		r.runs++
	case deadLettered:
		r.dead = true
	case parked:
		r.parked = true
	default:
		r.outcome = e.Kind
	}
	if after := r.owed(); after && !before {
		h.owed[r.kind]++
	} else if before && !after {
		h.owed[r.kind]--
		h.lastArrival = time.Now()
	}
}

func (h *history) watch(e event) {
	note := func(times []int64) []int64 {
		if len(times) > 0 && e.At-times[len(times)-1] < int64(5*time.Millisecond) {
			return times
		}
		return append(times, e.At)
	}
	switch e.Kind {
	case confirmed:
		h.confirms = note(h.confirms)
	case handled:
		h.handlings = note(h.handlings)
	case heapBytes:
		h.heap = append(h.heap, e.Value)
	case goroutines:
		h.goroutines = append(h.goroutines, e.Value)
	}
}

func earliest(known, at int64) int64 {
	if known == 0 {
		return at
	}
	return min(known, at)
}

// progress is a history's counts at one moment.
type progress struct {
	confirmed, owed, backlog, events int
	lastArrival                      time.Time
	lastConfirm, lastHandling        int64
}

func (h *history) progress() progress {
	h.mu.Lock()
	defer h.mu.Unlock()
	p := progress{confirmed: h.confirmedCount, events: h.events, backlog: h.owed[immediate], lastArrival: h.lastArrival}
	for _, n := range h.owed {
		p.owed += n
	}
	if len(h.confirms) > 0 && len(h.handlings) > 0 {
		p.lastConfirm, p.lastHandling = h.confirms[len(h.confirms)-1], h.handlings[len(h.handlings)-1]
	}
	return p
}
