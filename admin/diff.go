package admin

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/warren/warren/internal/declare"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology/file"
)

// diff is a Plan, and what Apply needs to carry it out.
type diff struct {
	*Plan
	want  *spec.Plan
	live  *live
	rules rules
	// verdicts remembers which differences the broker takes for a conflict.
	verdicts map[string]bool

	absent     additions
	migrations []spec.Piece
	policies   []file.Policy
	pruned     []binding
}

func (c *Client) compare(ctx context.Context, a *api, want *spec.Plan, policies []file.Policy, prune bool) (*diff, error) {
	l, err := a.snapshot(shapes)
	if err != nil {
		return nil, err
	}
	d := &diff{Plan: &Plan{Vhost: a.vhost}, want: want, live: l, rules: l.rules(policies), verdicts: map[string]bool{}}
	for _, p := range want.Pieces {
		if err := c.comparePiece(ctx, d, p); err != nil {
			return nil, err
		}
	}
	if err := c.countStakes(ctx, a, d); err != nil {
		return nil, err
	}
	d.listUnlisted()
	d.compareLinks(prune)
	d.Changes = append(d.absent.changes(), d.Changes...)
	d.comparePolicies(policies)
	return d, d.countQueues(a)
}

func (c *Client) comparePiece(ctx context.Context, d *diff, p spec.Piece) (err error) {
	o, exists := d.live.objects[p.Dest]
	change := Change{Action: Conflict, Item: itemOf(p.Dest), Fix: declare.WayOut(false)}
	if exists && !p.Existing {
		if change.Fields, err = c.conflicting(ctx, d, p, o); err != nil {
			return err
		}
	}
	theirs := p.Queue && !p.Existing && (p.Role == spec.User || p.Role == spec.Dead)
	switch {
	case theirs && slices.ContainsFunc(scaffoldOf(p.Name).pieces(), func(s spec.Piece) bool { return d.live.has(s.Dest) }):
		d.migrations = append(d.migrations, p)
		d.Changes = append(d.Changes, unfinished(p.Name))
	case !exists && p.Existing:
		d.Problems = append(d.Problems, declare.Absent(p.Dest).Error())
	case !exists:
		d.absent.pieces = append(d.absent.pieces, p)
	case len(change.Fields) == 0:
	case theirs:
		change.Action, change.Fix = Replace, declare.WayOut(true)
		d.migrations = append(d.migrations, p)
		d.Changes = append(d.Changes, change)
	case p.Role == spec.Pointer:
		d.Changes = append(d.Changes, Change{Action: Update, Item: Item{Kind: "delay", Name: p.Owner.Name}, Fields: change.Fields})
	default:
		if p.Role != spec.User {
			change.Fix = "warren did not declare it so; delete it once it is empty, and apply again"
		}
		d.Changes = append(d.Changes, change)
	}
	return nil
}

func unfinished(queue string) Change {
	return Change{
		Action: Resume, Item: Item{Kind: "queue", Name: queue, Detail: "its migration is unfinished"},
		Fix: "finish it with `warren apply --migrate`; until then its messages wait in temporary queues",
	}
}

// countStakes fills in the messages of the queues to replace. Statistics lag, so the first few
// queues are also asked themselves.
func (c *Client) countStakes(ctx context.Context, a *api, d *diff) error {
	if len(d.migrations) == 0 {
		return nil
	}
	queues, err := a.objects("queues", counts)
	if err != nil {
		return err
	}
	stats := map[string]object{}
	for _, o := range queues {
		stats[o.Name] = o
	}
	toAsk := 25
	var asking sync.WaitGroup
	for i, change := range d.Changes {
		if change.Action != Replace {
			continue
		}
		o := stats[change.Name]
		d.Changes[i].Messages = o.Messages
		if toAsk--; toAsk < 0 {
			continue
		}
		asking.Go(func() {
			if now, _ := c.conn.Link().Count(ctx, change.Name); now.Sure { // else the statistics have to do
				d.Changes[i].Messages = known(int64(now.Messages) + o.Unacked.N + o.Dead.N)
			}
		})
	}
	asking.Wait()
	return context.Cause(ctx)
}

func (d *diff) compareLinks(prune bool) {
	present, wanted := map[string]bool{}, map[string]bool{}
	for _, b := range d.live.bindings {
		present[identity(b.link())] = true
	}
	for _, l := range d.want.Links {
		id := identity(l)
		wanted[id] = true
		if !present[id] {
			d.absent.links = append(d.absent.links, l)
		}
	}
	for _, b := range d.live.bindings {
		l := b.link()
		to, listed := d.want.Piece(l.To)
		switch {
		case b.own() || !listed || wanted[identity(l)]:
		case prune && to.Queue && to.Role == spec.User && !to.Existing:
			d.pruned = append(d.pruned, b)
			d.Changes = append(d.Changes, Change{Action: Remove, Item: linkItem(l)})
		default:
			d.Unlisted = append(d.Unlisted, linkItem(l))
		}
	}
}

func (d *diff) listUnlisted() {
	own := 0
	for _, dest := range d.live.sorted() {
		switch _, listed := d.want.Piece(dest); {
		case listed, dest.Name == "", d.live.objects[dest].fleeting():
		case route.Own(dest.Name):
			own++
		default:
			d.Unlisted = append(d.Unlisted, itemOf(dest))
		}
	}
	if own > 0 {
		d.Unlisted = append(d.Unlisted, Item{"delay", route.Prefix("") + "*", counted(own, "other piece") + " of warren's own"})
	}
}

func (d *diff) comparePolicies(wanted []file.Policy) {
	named := func(name string) func(file.Policy) bool { return func(p file.Policy) bool { return p.Name == name } }
	for _, p := range wanted {
		change := Change{Action: Create, Item: Item{Kind: "policy", Name: p.Name}}
		if i := slices.IndexFunc(d.live.policies, named(p.Name)); i >= 0 {
			change.Action, change.Fields = Update, differences(policySettings(d.live.policies[i]), policySettings(p))
		}
		if change.Action == Create || len(change.Fields) > 0 {
			d.Changes, d.policies = append(d.Changes, change), append(d.policies, p)
		}
	}
	for _, p := range d.live.policies {
		if !slices.ContainsFunc(wanted, named(p.Name)) {
			d.Unlisted = append(d.Unlisted, Item{Kind: "policy", Name: p.Name})
		}
	}

	breaks := d.rules.breaks(d.want.Pieces)
	if len(d.policies) > 0 { // a new policy may not break the queues of other topologies either
		others := slices.DeleteFunc(d.live.own(), func(p spec.Piece) bool { _, listed := d.want.Piece(p.Dest); return listed })
		if slices.ContainsFunc(d.rules.breaks(others), func(b Break) bool { return !b.Operator && slices.ContainsFunc(d.policies, named(b.Policy)) }) {
			breaks = d.rules.breaks(slices.Concat(d.want.Pieces, others))
		}
	}
	d.Policies = policyError(d.Vhost, breaks)
	d.Notes = append(d.Notes, d.rules.unchecked()...)
}

func (d *diff) countQueues(a *api) error {
	var have, added int64
	for dest := range d.live.objects {
		if dest.Queue {
			have++
		}
	}
	for _, p := range d.absent.pieces {
		if p.Queue {
			added++
		}
	}
	d.Queues = known(have + added)
	limits, err := a.GetVhostLimits(a.vhost)
	for _, limit := range limits {
		if n, set := limit.Value["max-queues"]; set && n >= 0 {
			d.QueueLimit = known(int64(n))
		}
	}
	if d.QueueLimit.Known && added > 0 && d.Queues.N > d.QueueLimit.N {
		d.Problems = append(d.Problems, fmt.Sprintf("the vhost would have %s queues, and its limit is %s: "+
			"give the ladder a maximum and a step, use a fixed chain, or raise the limit", d.Queues, d.QueueLimit))
	}
	return a.failed("read the vhost's limits", err)
}
