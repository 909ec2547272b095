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
)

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
	// It goes by their names, so one answer serves for all queues that differ in the same ones.
	question := fmt.Sprint(p.Queue, o.Type)
	for _, f := range fields {
		question += fmt.Sprintf(" %q %v %v", f.Name, f.Old == none, f.New == none)
	}
	if _, asked := d.verdicts[question]; !asked {
		conflict, err := c.conflicts(ctx, p)
		if err != nil {
			return nil, err
		}
		d.verdicts[question] = conflict
	}
	if d.verdicts[question] {
		return fields, nil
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
