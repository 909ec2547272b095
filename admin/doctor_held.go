package admin

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/file"
)

// checkHeld reports the queues whose held count does not fall over three samples. A busy queue
// holds a few at any moment.
func (x *exam) checkHeld(ctx context.Context, renewal time.Duration) error {
	stuck := map[string]int64{}
	for dest, o := range x.objects {
		if dest.Queue && o.held().N > 0 {
			stuck[o.Name] = o.held().N
		}
	}
	for look := 0; look < 2 && len(stuck) > 0; look++ {
		link.Sleep(ctx, renewal)
		queues, err := x.api.objects("queues", counts)
		if err != nil {
			return err
		}
		still := map[string]int64{}
		for _, o := range queues {
			if before, ok := stuck[o.Name]; ok && o.held().N >= before {
				still[o.Name] = o.held().N
			}
		}
		stuck = still
	}
	for _, dest := range x.sorted() {
		if _, ok := stuck[dest.Name]; ok && dest.Queue {
			x.found(x.held(x.objects[dest], stuck[dest.Name]))
		}
	}
	return nil
}

func (x *exam) held(o object, n int64) Finding {
	exchange, _ := x.rules.effective(o.piece(queueNamed(o.Name)))[spec.ArgDeadExchange].(string)
	to := route.Dest{Name: exchange}
	f := Finding{
		Severity: Fault, Check: "held", Names: []string{o.Name},
		Text: fmt.Sprintf("queue %q holds %s for %s, which has no route for them or feeds a queue that is full or down", o.Name, counted(int(n), "message"), to),
		Fix:  "add the missing binding, or make room in the full queue; the broker then tries again within a few minutes",
	}
	ends := x.deadEnds(exchange)
	switch {
	case !x.has(to):
		f.Text = fmt.Sprintf("queue %q holds %s for %s, which does not exist", o.Name, counted(int(n), "message"), to)
		f.Fix = "declare it again with its bindings; the broker then tries again within a few minutes"
	case o.waits() && len(ends) > 0 && x.has(route.Dest{Name: route.Parked}):
		f.Policy = x.parking(o.Name, ends)
		f.Fix += fmt.Sprintf(". Or park those that have no route, with this policy:\n\n%s\n\n"+
			"Clear it once they are parked: it also parks immediate messages without a route, and displaces other policies on these exchanges.",
			setPolicy(x.api.vhost, *f.Policy))
	}
	return f
}

// deadEnds lists the exchanges, from this one on, that have no alternate to fall back on.
func (x *exam) deadEnds(exchange string) (ends []string) {
	for reached, i := []string{exchange}, 0; i < len(reached); i++ {
		dest := route.Dest{Name: reached[i]}
		var next []string
		alternate, _ := x.rules.effective(x.objects[dest].piece(dest))[spec.ArgAlternate].(string)
		if alternate != "" {
			next = append(next, alternate)
		} else if dest.Name != "" && !route.Own(dest.Name) {
			ends = append(ends, dest.Name)
		}
		for _, b := range x.bindings {
			if b.Source == dest.Name && !b.link().To.Queue {
				next = append(next, b.Destination)
			}
		}
		for _, name := range next {
			if !slices.Contains(reached, name) {
				reached = append(reached, name)
			}
		}
	}
	return ends
}

// parking returns a policy that gives the exchanges an alternate. It matches the holding queue too,
// since a change of its policy makes a queue try again at once.
func (x *exam) parking(queue string, exchanges []string) *file.Policy {
	var names []string
	for _, name := range append(exchanges, queue) {
		names = append(names, regexp.QuoteMeta(name))
	}
	p := &file.Policy{
		Name: "park." + queue, Pattern: "^(" + strings.Join(names, "|") + ")$", ApplyTo: "all",
		Definition: map[string]any{spec.ArgAlternate: route.Parked},
	}
	for _, other := range x.policies {
		p.Priority = max(p.Priority, other.Priority+1)
	}
	return p
}
