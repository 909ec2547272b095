package policy

import (
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

// Fault is one way in which a policy breaks one of warren's own pieces.
type Fault struct {
	// Key is the key of the definition, such as message-ttl.
	Key string
	// Effect completes "the policy ...". It is the same for all pieces that are hit alike.
	Effect string
}

// Faults says how a definition breaks a delay, dead or parked piece. The definition may be a
// rule's, or the effective one that the management API reports.
func Faults(p spec.Piece, definition map[string]any) []Fault {
	var faults []Fault
	check := func(key string, breaks bool, effect string) {
		if _, set := definition[key]; set && breaks {
			faults = append(faults, Fault{key, effect})
		}
	}
	lowers := func(key string) bool {
		theirs, ok := number(definition[key])
		mine, set := number(p.Args["x-"+key])
		return ok && theirs >= 0 && (!set || theirs < mine)
	}
	switch {
	case p.Role == spec.User:
	case !p.Queue:
		check(spec.ArgAlternate, p.Role == spec.Plugin, "hands delayed messages to the alternate exchange at once")
		check(spec.ArgAlternate, p.Name == route.Start(p.Ladder), "hands a delay that the ladder cannot keep to the alternate exchange, where it should be refused")
	case p.Role == spec.Dead || p.Role == spec.Parked:
		check("message-ttl", true, "expires dead and parked messages")
		check("expires", true, "deletes dead and parked queues with their messages")
		check("max-length", true, "drops or refuses dead and parked messages")
		check("max-length-bytes", true, "drops or refuses dead and parked messages")
		check("delivery-limit", lowers("delivery-limit"), "deletes dead and parked messages that are looked at too often")
	default:
		_, keyed := p.Args[spec.ArgDeadKey]
		check("message-ttl", lowers("message-ttl"), "releases delayed messages early")
		check("expires", true, "deletes delay queues with their messages")
		check("max-length", true, "refuses delayed messages, or releases them early")
		check("max-length-bytes", true, "refuses delayed messages, or releases them early")
		check("overflow", definition["overflow"] != spec.RejectPublish, "turns off at-least-once dead lettering, so delayed messages can be lost")
		check("delivery-limit", lowers("delivery-limit"), "releases delayed messages that are looked at too often")
		check("dead-letter-routing-key", !keyed, "wipes the route of delayed messages")
	}
	return faults
}

// Shield returns a harmless policy that keeps user policies up to the given priority off warren's
// own pieces, since only one applies to each. It cannot keep an operator policy off.
func Shield(priority int) Policy {
	return Policy{
		Name: "warren", Pattern: `(^|\.)warren\.v1\.|^warren\.parked$|\.dead$`, ApplyTo: "all", Priority: priority + 1,
		Definition: map[string]any{"overflow": spec.RejectPublish},
	}
}

// number also takes the floats that JSON decodes to.
func number(value any) (int64, bool) {
	switch n := value.(type) {
	case float64:
		return int64(n), true
	case int:
		return int64(n), true
	}
	return wire.AsInteger(value)
}
