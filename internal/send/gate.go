package send

import "time"

const (
	// safeBody is a size that no broker is configured to refuse.
	safeBody = 1 << 20
	// patience bounds how long other messages stand back for one that is merely untried.
	patience  = time.Second
	mostKnown = 10_000
)

// gate has a message that may close the channel travel alone. The broker does not say which
// message it refused, and drops the confirms of all that are in flight with it, so this keeps the
// failure to the one message and spares the others a second copy.
type gate struct {
	exchanges, users map[string]bool // that the broker has accepted
	largest          int

	alone *Result
	since time.Time // when alone was written, or else when the next began to wait for an empty channel
}

// admits reports whether r may be written now, and takes it that r then is.
func (g *gate) admits(r *Result, inFlight int, now time.Time) bool {
	if g.alone != nil {
		if g.alone.suspect || now.Sub(g.since) < patience {
			return false
		}
		g.alone, g.since = nil, time.Time{}
	}
	if !r.suspect && g.known(r) {
		return true
	}
	if inFlight > 0 {
		if g.since.IsZero() {
			g.since = now
		}
		if r.suspect || now.Sub(g.since) < patience {
			return false
		}
	}
	g.alone, g.since = r, now
	return true
}

func (g *gate) known(r *Result) bool {
	f := &r.sent
	return g.exchanges[f.Exchange] && f.Size <= max(safeBody, g.largest) && (f.UserID == "" || g.users[f.UserID])
}

// answered notes that the broker has confirmed or nacked r, and so did not close the channel over it.
func (g *gate) answered(r *Result) {
	if g.alone == r {
		g.alone, g.since = nil, time.Time{}
	}
	if g.known(r) {
		return
	}
	if g.exchanges == nil || len(g.exchanges) > mostKnown {
		g.exchanges, g.users = map[string]bool{}, map[string]bool{}
	}
	g.exchanges[r.sent.Exchange], g.users[r.sent.UserID] = true, true
	// Limits are whole mebibytes in practice, so a broker that took this size takes the next whole one.
	g.largest = max(g.largest, (r.sent.Size+safeBody-1)/safeBody*safeBody)
}

// reset follows the loss of the channel, which culprit is known to have caused if it is not nil.
func (g *gate) reset(culprit *Result) {
	g.alone, g.since = nil, time.Time{}
	if culprit != nil {
		delete(g.exchanges, culprit.sent.Exchange)
	}
}
