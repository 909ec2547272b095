package deadletter

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
)

// These bound a summary's memory, since an error's text may differ for each message.
const (
	mostGroups   = 1000
	longestError = 2048
	mostFirst    = 20
)

// Summary is the matching messages, grouped by why they died.
type Summary struct {
	Result
	// Groups has the largest first. There are at most 1,000, and Ungrouped counts the messages beyond.
	Groups    []Group
	Ungrouped int
	// First holds the first 20 messages, without their bodies.
	First []Letter
}

// Group is the messages that died in one queue with one reason and error.
type Group struct {
	Queue  string    `json:"queue"`
	Reason string    `json:"reason"`
	Error  string    `json:"error"`
	Count  int       `json:"count"`
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// List sums the matching messages up, and removes none.
func (q *Queue) List(ctx context.Context, opts Options) (Summary, error) {
	s := Summary{Groups: []Group{}}
	index := map[Group]int{}
	result, err := q.Each(ctx, opts, func(l Letter) error {
		if l.Body = nil; len(s.First) < mostFirst {
			s.First = append(s.First, l)
		}
		key := Group{Queue: l.Queue, Reason: l.Reason, Error: l.Error[:min(len(l.Error), longestError)]}
		i, known := index[key]
		if !known && len(index) == mostGroups {
			s.Ungrouped++
			return nil
		}
		if !known {
			key.Error = strings.Clone(key.Error)
			i, index[key], s.Groups = len(s.Groups), len(s.Groups), append(s.Groups, key)
		}
		s.Groups[i].add(l.Time)
		return nil
	})
	s.Result = result
	slices.SortStableFunc(s.Groups, func(a, b Group) int { return cmp.Compare(b.Count, a.Count) })
	return s, err
}

func (g *Group) add(at time.Time) {
	g.Count++
	if !at.IsZero() && (g.Oldest.IsZero() || at.Before(g.Oldest)) {
		g.Oldest = at
	}
	if at.After(g.Newest) {
		g.Newest = at
	}
}
