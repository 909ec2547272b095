//go:build faults

package faults_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// resumption returns how long after o's end the next activity came, and the longest silence that o caused.
func resumption(activity []int64, o outage) (resume, pause time.Duration) {
	first, _ := slices.BinarySearch(activity, o.from)
	last, _ := slices.BinarySearch(activity, o.to)
	last = min(last, len(activity)-1)
	for i := max(first, 1); i <= last; i++ {
		pause = max(pause, time.Duration(activity[i]-activity[i-1]))
	}
	return time.Duration(max(activity[last]-o.to, 0)), pause
}

// quarters returns the median of each quarter of the samples.
func quarters(samples []int64) (medians [4]int64) {
	for i := range medians {
		medians[i] = quantile(samples[i*len(samples)/4:(i+1)*len(samples)/4], 0.5)
	}
	return medians
}

func spread(values []time.Duration) string {
	at := func(q float64) time.Duration { return quantile(values, q).Round(time.Millisecond) }
	return fmt.Sprintf("median %v, p99 %v, worst %v", at(0.5), at(0.99), at(1))
}

// report lays out the figures of a run that has ended.
func report(h *history, v verdict) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(format string, args ...any) { fmt.Fprintf(table, format+"\n", args...) }

	row("fault\tat\tlasted\tpublishing paused\tresumed after\tconsuming paused\tresumed after")
	var publishing, consuming, publishingTotal, consumingTotal []time.Duration
	for _, o := range h.outages {
		pub, pubPause := resumption(h.confirms, o)
		con, conPause := resumption(h.handlings, o)
		publishing, consuming = append(publishing, pub), append(consuming, con)
		if o.total {
			publishingTotal, consumingTotal = append(publishingTotal, pub), append(consumingTotal, con)
		}
		row("%s\t%s\t%.1fs\t%.1fs\t%.2fs\t%.1fs\t%.2fs", o.name, clock(o.from), time.Duration(o.to-o.from).Seconds(),
			pubPause.Seconds(), pub.Seconds(), conPause.Seconds(), con.Seconds())
	}
	row("")
	row("faults\t%d, of which %d total outages", len(h.outages), len(publishingTotal))
	row("confirmed\t%d (%d immediate, %d delayed, %d retried, %d meant to fail)", h.confirmedCount,
		v.confirmed[immediate], v.confirmed[delayed], v.confirmed[retried], v.confirmed[doomed])
	row("not confirmed\t%d refused, %d unknown", v.refused, v.unsure)
	row("lost, early, unexpected\t%d, %d, %d", v.lost, v.early, v.unexpected)
	row("dead-lettered by a fault\t%d", v.givenUp)
	row("duplicates\t%d dropped unhandled, %d handler runs repeated", v.dropped, v.repeated)
	row("lateness\t%s", spread(v.lateness))
	row("lateness beyond total outages\t%s", spread(v.strict))
	row("lateness beyond frozen nodes too\t%s", spread(v.unexplained))
	row("publishing resumed\t%s; after total outages: %s", spread(publishing), spread(publishingTotal))
	row("consuming resumed\t%s; after total outages: %s", spread(consuming), spread(consumingTotal))
	heap := quarters(h.heap)
	row("client heap by quarter\t%.1f, %.1f, %.1f, %.1f MiB; peak %.1f", mib(heap[0]), mib(heap[1]), mib(heap[2]), mib(heap[3]), mib(quantile(h.heap, 1)))
	row("client goroutines by quarter\t%v; peak %d", quarters(h.goroutines), quantile(h.goroutines, 1))
	_ = table.Flush() // into memory
	return text.String()
}

func mib(bytes int64) float64 { return float64(bytes) / (1 << 20) }

// explainFailure logs where the messages are, while the clients and nodes of a failed run are still up.
func (r *run) explainFailure() {
	if !r.t.Failed() {
		return
	}
	p := r.history.progress()
	r.t.Logf("%d messages are owed; the steady client last had a confirm at %s, and a message at %s", p.owed, clock(p.lastConfirm), clock(p.lastHandling))
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for _, question := range [][]string{
		{"list_queues", "name", "messages_ready", "messages_unacknowledged", "messages", "consumers", "leader"},
		{"list_consumers", "queue_name", "channel_pid", "prefetch_count", "activity_status"},
		{"list_channels", "pid", "messages_unacknowledged", "messages_unconfirmed"},
	} {
		answer, err := r.nodes[0].Ctl(ctx, question...)
		r.t.Log(answer, err)
	}
}
