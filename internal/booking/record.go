package booking

import (
	"slices"
	"time"
)

const (
	// afterlife is how long a record outlives its latest due time and its latest change.
	afterlife = 30 * 24 * time.Hour
	// movesKept bounds the moves whose success a slow Commit can still learn of.
	movesKept = 32
	// stampsKept bounds the writes that can come between a swap and its repetition.
	stampsKept = 16
)

// record is the state of one schedule key. The zero value is "no record".
type record struct {
	Format int `json:"format"`
	// Stamps holds a random number for each of the latest writes, so that a
	// writer can recognise its own even after others have written.
	Stamps []uint64 `json:"stamps"`
	// Until is when the store may forget the record, in Unix seconds.
	Until int64 `json:"until"`
	// Highest is the last version reserved.
	Highest int64 `json:"highest"`
	// Current is the version that is the booking, or 0 for none.
	Current int64 `json:"current,omitempty"`
	// Begun counts the attempts at Current that run or have succeeded.
	Begun     int  `json:"begun,omitempty"`
	Cancelled bool `json:"cancelled,omitempty"`
	// Open holds the undecided versions, all above Current, in rising order.
	Open []reservation `json:"open,omitempty"`
	// Moved holds the latest moves that were in time.
	Moved []int64 `json:"moved,omitempty"`
}

type reservation struct {
	Version int64 `json:"version"`
	Kind    Kind  `json:"kind,omitempty"`
}

func (r *record) is(version int64) bool { return r.Current != 0 && r.Current == version }

func (r *record) waiting() bool { return r.Current != 0 && r.Begun == 0 && !r.Cancelled }

func (r *record) admits(kind Kind) bool { return kind == New || r.waiting() }

func (r *record) moved(version int64) bool { return slices.Contains(r.Moved, version) }

func (r *record) hasOpen(kind Kind) bool {
	return slices.ContainsFunc(r.Open, func(o reservation) bool { return o.Kind == kind })
}

func (r *record) keepPast(t time.Time) { r.Until = max(r.Until, t.Add(afterlife).Unix()+1) }

// take removes an open version, and returns it with the number of those below it.
func (r *record) take(version int64) (taken reservation, below int, ok bool) {
	i := slices.IndexFunc(r.Open, func(o reservation) bool { return o.Version == version })
	if i < 0 {
		return reservation{}, 0, false
	}
	taken = r.Open[i]
	r.Open = slices.Delete(r.Open, i, i+1)
	return taken, i, true
}

// settle decides an open version: it becomes the booking, or it is void.
func (r *record) settle(version int64) {
	taken, below, ok := r.take(version)
	if !ok || !r.admits(taken.Kind) {
		return
	}
	// The open versions below it count as having come just before it.
	for _, o := range append(r.Open[:below:below], taken) {
		if o.Kind == Move && r.waiting() {
			r.Moved = append(r.Moved, o.Version)
		}
	}
	r.Moved = latest(r.Moved, movesKept)
	r.Open = r.Open[below:]
	r.Current, r.Begun, r.Cancelled = version, 0, false
}

func latest[T any](all []T, n int) []T { return all[max(0, len(all)-n):] }
