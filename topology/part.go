// Package topology describes exchanges, queues and bindings as immutable values, and declares them.
//
// Every builder method returns a changed copy, so a value can be shared between goroutines and
// between the code that declares, publishes and consumes. Mistakes are reported by [Declare],
// all at once.
package topology

import (
	"maps"
	"slices"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

type part = box.Of[spec.Part]

// Part is something to declare: an [ExchangeSpec], a [QueueSpec] or a [Group].
type Part interface{ box.Holder[spec.Part] }

// Destination is something to publish to: an [ExchangeSpec] or a [QueueSpec].
type Destination interface {
	Part
	// Name returns the name of the exchange or queue.
	Name() string
}

// Group returns parts as one.
func Group(parts ...Part) Part { return box.Make[part](spec.Part{Group: open(parts)}) }

// Validate reports everything that is wrong with parts, without a broker.
func Validate(parts ...Part) error {
	_, err := spec.Expand(open(parts)...)
	return err
}

// Match says how many of a binding's headers a message must have.
type Match string

// The matches. Headers whose names begin with x- count only in the last two.
const (
	MatchAll      Match = "all"
	MatchAny      Match = "any"
	MatchAllWithX Match = "all-with-x"
	MatchAnyWithX Match = "any-with-x"
)

func open(parts []Part) []spec.Part {
	opened := make([]spec.Part, 0, len(parts))
	for _, p := range parts {
		if p != nil {
			opened = append(opened, box.Open(p))
		}
	}
	return opened
}

// The helpers below change a copy of a spec, and so must not write to what it shares with the original.

func setArg(c *spec.Common, name string, value any) {
	args := make(map[string]any, len(c.Args)+1)
	maps.Copy(args, c.Args)
	args[name] = detached(value)
	c.Args = args
}

func use(c *spec.Common, p Part) { c.Uses = append(slices.Clip(c.Uses), box.Open(p)) }

func bind(c *spec.Common, source ExchangeSpec, keys []string, args map[string]any) {
	use(c, source)
	if len(keys) == 0 {
		keys = []string{""}
	}
	c.Bindings = slices.Clip(c.Bindings)
	for _, key := range keys {
		c.Bindings = append(c.Bindings, spec.Binding{Source: source.Name(), Key: key, Args: args})
	}
}

func headerArgs(match Match, headers map[string]any) map[string]any {
	args := map[string]any{"x-match": string(match)}
	for name, value := range headers {
		args[name] = detached(value)
	}
	return args
}

// detached returns a copy of value that its owner cannot change. An invalid value is kept, for
// Declare to report.
func detached(value any) any {
	if table, err := wire.Table(map[string]any{"": value}); err == nil {
		return table[""]
	}
	return value
}
