package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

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
	d := &diff{Plan: &Plan{Vhost: a.vhost}, want: want, live: l, rules: l.rules(policies)}
	for _, p := range want.Pieces {
		if err := c.comparePiece(ctx, a, d, p); err != nil {
			return nil, err
		}
	}
	d.listUnlisted()
	d.compareLinks(prune)
	d.Changes = append(d.absent.changes(), d.Changes...)
	d.comparePolicies(policies)
	return d, d.countQueues(a)
}

func (c *Client) comparePiece(ctx context.Context, a *api, d *diff, p spec.Piece) (err error) {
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
		if change.Messages, err = c.atStake(ctx, a, o); err != nil {
			return err
		}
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

// compared lists the settings that every broker compares when a queue (true) or an exchange is declared again.
var compared = map[bool][]string{
	false: {"type", "durable", "auto_delete", "internal", spec.ArgAlternate},
	true: {
		"durable", "auto_delete", "exclusive", spec.ArgType, spec.ArgTTL, spec.ArgExpires,
		spec.ArgMaxLength, spec.ArgMaxBytes, spec.ArgOverflow, spec.ArgDeadExchange, spec.ArgDeadKey,
	},
}

// conflicting returns the differences between p and o, if Declare would not let them pass.
func (c *Client) conflicting(ctx context.Context, d *diff, p spec.Piece, o object) ([]Field, error) {
	fields := differences(settings(o.piece(p.Dest)), settings(p))
	fields = slices.DeleteFunc(fields, func(f Field) bool {
		return f.Name == spec.ArgType && f.New == none && o.Type == spec.Classic ||
			f.Name == spec.ArgAlternate && declare.Harmless(p, f.Name, f.Old)
	})
	certain := func(f Field) bool {
		return slices.Contains(compared[p.Queue], f.Name) && (f.Name != spec.ArgType || f.New != none)
	}
	if len(fields) == 0 || slices.ContainsFunc(fields, certain) || p.Role != spec.User && p.Role != spec.Dead {
		return fields, nil
	}
	// Only the broker knows which other arguments it compares, and the vhost's default type.
	conflict, err := c.conflicts(ctx, p)
	if err != nil || conflict {
		return fields, err
	}
	for _, f := range fields {
		if f.Name != spec.ArgType {
			d.Notes = append(d.Notes, fmt.Sprintf("%s: %s is %s on the broker but %s here; the broker lets that pass, and keeps its own", p.Dest, f.Name, f.Old, f.New))
		}
	}
	return nil, nil
}

// conflicts reports whether p exists with other settings.
func (c *Client) conflicts(ctx context.Context, p spec.Piece) (bool, error) {
	err := c.declarer().Conflicts(ctx, &spec.Plan{Pieces: []spec.Piece{p}})
	if _, conflict := errors.AsType[*declare.Conflict](err); conflict {
		return true, nil
	}
	return false, err
}

// piece describes o as it could be declared.
func (o object) piece(dest route.Dest) spec.Piece {
	p := spec.Piece{
		Origin: spec.Origin{Role: spec.User, Owner: dest}, Dest: dest, Type: o.Type, Args: o.Arguments,
		Durable: o.Durable, AutoDelete: bool(o.AutoDelete), Internal: o.Internal && !dest.Queue, Exclusive: o.Exclusive,
	}
	if dest.Queue {
		p.Type, p.Args = "", map[string]any{}
		maps.Copy(p.Args, o.Arguments)
		p.Args[spec.ArgType] = o.Type
	}
	return p
}

func settings(p spec.Piece) map[string]any {
	all := map[string]any{}
	maps.Copy(all, p.Args)
	all["type"], all["durable"], all["auto_delete"] = p.Type, p.Durable || p.Exclusive, p.AutoDelete
	all["internal"], all["exclusive"] = p.Internal, p.Exclusive
	return all
}

func differences(old, wanted map[string]any) (fields []Field) {
	both := maps.Clone(old)
	maps.Copy(both, wanted)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if f := (Field{name, shown(old, name), shown(wanted, name)}); f.Old != f.New {
			fields = append(fields, f)
		}
	}
	return fields
}

// atStake takes the ready count from the queue itself, since the statistics lag.
func (c *Client) atStake(ctx context.Context, a *api, o object) (Count, error) {
	stats, err := a.queue(o.Name)
	if err != nil {
		return Count{}, err
	}
	if now, sure, err := c.look(ctx, o.Name); err == nil && sure {
		return known(int64(now.Messages) + stats.Unacked.N + stats.Dead.N), nil
	}
	return stats.Messages, context.Cause(ctx)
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
