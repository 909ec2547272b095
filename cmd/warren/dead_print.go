package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/warren/warren/deadletter"
)

// letterRow is a dead letter in the JSON of dead list.
type letterRow struct {
	ID       string `json:"id"`
	Exchange string `json:"exchange"`
	Key      string `json:"key"`
	Reason   string `json:"reason"`
	Error    string `json:"error"`
	Attempts int    `json:"attempts"`
	Time     string `json:"time,omitempty"`
}

func (d *dead) list(ctx context.Context, q *deadletter.Queue) error {
	s, err := q.List(ctx, d.opts)
	if d.bar.done(); err != nil {
		return err
	}
	if d.json {
		first := []letterRow{}
		for _, l := range s.First {
			first = append(first, letterRow{l.ID, l.Exchange, l.Key, l.Reason, l.Error, l.Attempts, timeText(l.Time)})
		}
		return d.printJSON(map[string]any{
			"queue": q.Name(), "total": s.Total, "matched": s.Matched, "groups": s.Groups, "ungrouped": s.Ungrouped, "first": first,
		})
	}
	fmt.Fprintf(d.stdout, "%d of %s in %s\n", s.Matched, counted(s.Total, "message"), safe(q.Name()))
	if s.Matched == 0 {
		return nil
	}

	const mostShown = 30
	var groups, first [][]string
	others := s.Matched
	for _, g := range s.Groups[:min(len(s.Groups), mostShown)] {
		groups = append(groups, []string{strconv.Itoa(g.Count), g.Queue, g.Reason, timeCell(g.Oldest), timeCell(g.Newest), errorCell(g.Error)})
		others -= g.Count
	}
	if others > 0 {
		groups = append(groups, []string{strconv.Itoa(others), "", "", "", "", "(other errors)"})
	}
	for _, l := range s.First {
		first = append(first, []string{l.ID, l.Key, timeCell(l.Time), strconv.Itoa(l.Attempts), errorCell(l.Error)})
	}
	fmt.Fprintln(d.stdout)
	if err := d.printTable([]string{"COUNT", "QUEUE", "REASON", "OLDEST", "NEWEST", "ERROR"}, groups); err != nil {
		return err
	}
	fmt.Fprintln(d.stdout)
	if err := d.printTable([]string{"ID", "KEY", "TIME", "ATTEMPTS", "ERROR"}, first); err != nil || len(first) == s.Matched {
		return err
	}
	_, err = fmt.Fprintf(d.stdout, "… and %d more, which dead show prints\n", s.Matched-len(first))
	return err
}

func timeCell(t time.Time) string { return timeText(t.Truncate(time.Second)) }

func errorCell(text string) string {
	const widest = 100
	if cut := fmt.Sprintf("%.*s", widest, text); cut != text {
		return cut + "…"
	}
	return text
}

func (d *dead) show(ctx context.Context, q *deadletter.Queue) error {
	d.hideBarAmongOutput()
	var result deadletter.Result
	var err error
	if d.json {
		result, err = q.Export(ctx, safeJSON{d.stdout}, d.opts)
	} else {
		result, err = q.Each(ctx, d.opts, d.printLetter)
	}
	d.bar.done()
	switch {
	case err != nil || result.Matched > 0:
		return err
	case len(d.opts.IDs) > 0:
		return fmt.Errorf("no message in %s matches that id", q.Name())
	}
	d.notef("0 of %s in %s", counted(result.Total, "message"), safe(q.Name()))
	return nil
}

func (d *dead) printLetter(l deadletter.Letter) error {
	var headers []byte
	if len(l.Headers) > 0 {
		var err error
		if headers, err = json.Marshal(printableHeaders(l.Headers)); err != nil {
			return err
		}
	}
	var rows [][]string
	for _, row := range [][]string{
		{"id", l.ID}, {"exchange", l.Exchange}, {"key", l.Key}, {"queue", l.Queue}, {"reason", l.Reason}, {"error", l.Error},
		{"attempts", strconv.Itoa(l.Attempts)}, {"time", timeCell(l.Time)}, {"idempotency key", l.IdempotencyKey},
		{"type", l.Type}, {"content type", l.ContentType}, {"content encoding", l.ContentEncoding},
		{"correlation id", l.CorrelationID}, {"reply to", l.ReplyTo}, {"app id", l.AppID}, {"user id", l.UserID},
		{"headers", string(headers)}, {"body", counted(len(l.Body), "byte")},
	} {
		if row[1] != "" {
			rows = append(rows, row)
		}
	}
	if err := d.printTable(nil, rows); err != nil {
		return err
	}
	// Indented, so that a body cannot pass for the next message's fields.
	_, err := fmt.Fprintf(d.stdout, "    %s\n\n", strings.ReplaceAll(safeText(string(l.Body)), "\n", "\n    "))
	return err
}
