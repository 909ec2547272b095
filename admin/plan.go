package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

// Options adjust a plan, or its application. The zero value only adds.
type Options struct {
	// Policies are set beside those of a [file.File].
	Policies []file.Policy
	// Prune removes the bindings that lead to the topology's queues but are not in it. It spares
	// warren's own bindings, and those of existing queues.
	Prune bool
	// Migrate replaces each queue whose type or arguments differ, and keeps its messages and
	// bindings. Its consumers must be stopped, and so must whatever publishes to it through the
	// default exchange. After a failure or a crash, applying again with Migrate finishes the job.
	Migrate bool
	// DryRun has Apply check everything and change nothing.
	DryRun bool
	// Progress hears how many of a migration's messages have moved. Each moves out and back in.
	Progress func(queue string, moved, total int)
}

// Action is what a [Change] does.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "update"  // in place
	Replace Action = "replace" // a queue, which takes [Options.Migrate]
	Resume  Action = "resume"  // a migration that was cut short, which takes [Options.Migrate]
	Remove  Action = "remove"  // a binding, under [Options.Prune]
	// Conflict is a difference that warren cannot mend, as on an exchange.
	Conflict Action = "conflict"
)

// Item is something in a vhost.
type Item struct {
	// Kind is exchange, queue, binding or policy. A ladder is one item, and the pieces that delay
	// one destination's messages are one of the kind delay.
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Detail string `json:"detail,omitempty"`
}

// Change is one difference between a topology and the broker.
type Change struct {
	Action Action `json:"action"`
	Item
	Fields []Field `json:"fields,omitempty"`
	// Messages is how many are at stake in a queue that is replaced.
	Messages Count `json:"messages,omitzero"`
	// Fix is the safe way, for a change that a plain Apply refuses.
	Fix string `json:"fix,omitempty"`
}

// Field is a setting that differs. A value of "none" means that it is not set.
type Field struct {
	Name string `json:"name"`
	Old  string `json:"old"`
	New  string `json:"new"`
}

// Plan is what it takes to make the broker match a topology.
type Plan struct {
	Vhost   string   `json:"vhost"`
	Changes []Change `json:"changes"`
	// Unlisted is on the broker but not in the topology, which alone is no change.
	Unlisted []Item `json:"unlisted,omitempty"`
	// Queues is how many the vhost will have, and QueueLimit how many it may, if it has a limit.
	Queues     Count `json:"queues"`
	QueueLimit Count `json:"queue_limit"`
	// Policies says which of warren's own queues are broken by policies, if any.
	Policies *PolicyError `json:"policies,omitempty"`
	// Problems are other reasons why the topology cannot be applied.
	Problems []string `json:"problems,omitempty"`
	// Notes tell of what was not checked, or may surprise.
	Notes []string `json:"notes,omitempty"`
}

// Err returns why the plan cannot be applied with any options, or nil.
func (p *Plan) Err() error {
	var errs []error
	for _, problem := range p.Problems {
		errs = append(errs, errors.New(problem))
	}
	if p.Policies != nil {
		errs = append(errs, p.Policies)
	}
	return errors.Join(errs...)
}

// Plan compares a topology with the broker, and changes nothing. Differences that
// [topology.Declare] lets pass are no change. Of the options it heeds Policies and Prune.
func (c *Client) Plan(ctx context.Context, p topology.Part, opts Options) (*Plan, error) {
	want, policies, err := expand(p, opts)
	if err != nil {
		return nil, err
	}
	a, err := c.api(ctx)
	if err != nil {
		return nil, err
	}
	d, err := c.compare(ctx, a, want, policies, opts.Prune)
	if err != nil {
		return nil, err
	}
	return d.Plan, nil
}

func expand(p topology.Part, opts Options) (*spec.Plan, []file.Policy, error) {
	policies := opts.Policies
	if f, ok := p.(*file.File); ok {
		policies = slices.Concat(f.Policies, policies)
	}
	want, err := spec.Expand(box.Open(topology.Group(p)))
	return want, policies, err
}

// refusal is a change that Apply may not make.
type refusal struct {
	Change
	cause error
}

func (r refusal) Error() string {
	what := []string{r.Detail}
	if len(r.Fields) > 0 {
		what = nil
	}
	for _, f := range r.Fields {
		what = append(what, fmt.Sprintf("%s is %s on the broker but %s here", f.Name, f.Old, f.New))
	}
	stake := ""
	if r.Messages.N > 0 {
		stake = fmt.Sprintf(" (messages at stake: %s)", r.Messages)
	}
	return fmt.Sprintf("%s %q: %s%s: %s", r.Kind, r.Name, strings.Join(what, ", and "), stake, r.Fix)
}

func (r refusal) Unwrap() error { return r.cause }

func (c Change) refused() error {
	if len(c.Fields) == 0 {
		return refusal{Change: c}
	}
	f := c.Fields[0]
	return refusal{c, &topology.ConflictError{Queue: c.Kind == "queue", Name: c.Name, Field: f.Name, Live: f.Old, Wanted: f.New}}
}
