package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/declare"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

// Apply makes the broker match a topology, and returns what it changed. It is safe to repeat, and
// never deletes a message.
//
// It first looks for all that stands in the way, and then changes nothing: a conflict
// ([topology.ConflictError]), a policy that breaks warren's own queues ([PolicyError]), or a queue
// that cannot be migrated. The plan comes with such an error too, where there is one.
//
// Over AMQP alone it cannot see policies or bindings. It then declares, says so in the plan's
// notes, and refuses policies, Prune and a queue that needs migrating with [ErrNoManagement].
func (c *Client) Apply(ctx context.Context, p topology.Part, opts Options) (*Plan, error) {
	want, policies, err := expand(p, opts)
	if err != nil {
		return nil, err
	}
	a, err := c.api(ctx)
	if errors.Is(err, ErrNoManagement) {
		return c.applyBlind(ctx, want, policies, opts)
	} else if err != nil {
		return nil, err
	}
	d, err := c.compare(ctx, a, want, policies, opts.Prune)
	if err != nil {
		return nil, err
	}
	if err := c.vet(ctx, a, d, opts); err != nil || opts.DryRun {
		return d.Plan, err
	}
	return d.Plan, c.carryOut(ctx, a, d, opts)
}

func (c *Client) vet(ctx context.Context, a *api, d *diff, opts Options) error {
	var errs []error
	for _, change := range d.Changes {
		if change.Action == Conflict || change.Fix != "" && !opts.Migrate {
			errs = append(errs, change.refused())
		}
	}
	if err := errors.Join(append(errs, d.Err())...); err != nil {
		return fmt.Errorf("nothing was changed:\n%w", err)
	}
	for _, p := range d.migrations {
		errs = append(errs, c.migration(a, d, p, opts).vet(ctx))
	}
	if err := errors.Join(append(errs, c.declarer().Conflicts(ctx, d.apartFromMigrations()))...); err != nil {
		return fmt.Errorf("nothing was changed:\n%w", err)
	}
	return nil
}

// apartFromMigrations leaves out the queues that are replaced, and what would lead messages to them.
func (d *diff) apartFromMigrations() *spec.Plan {
	replaced := map[string]bool{}
	for _, p := range d.migrations {
		replaced[p.Header()] = true
	}
	return &spec.Plan{
		Pieces: slices.DeleteFunc(slices.Clone(d.want.Pieces), func(p spec.Piece) bool {
			return replaced[p.Header()] || p.Role == spec.Pointer && replaced[p.Owner.Header()]
		}),
		Links: slices.DeleteFunc(slices.Clone(d.want.Links), func(l spec.Link) bool { return replaced[l.To.Header()] }),
	}
}

func (c *Client) carryOut(ctx context.Context, a *api, d *diff, opts Options) error {
	if err := a.setPolicies(d.policies); err != nil {
		return err
	}
	if len(d.migrations) > 0 { // a new queue may dead-letter to one of the others at once
		if err := c.declarer().Declare(ctx, d.apartFromMigrations()); err != nil {
			return err
		}
	}
	for _, p := range d.migrations {
		if err := c.migration(a, d, p, opts).run(ctx); err != nil {
			return err
		}
	}
	if err := c.conn.Declare(ctx, d.want); err != nil || !opts.Prune {
		return err
	}
	if len(d.migrations) > 0 { // they have made the bindings anew
		after, err := c.compare(ctx, a, d.want, nil, true)
		if err != nil {
			return err
		}
		d.pruned = after.pruned
	}
	return c.unbind(ctx, a, d.pruned)
}

// unbind removes bindings of queues.
func (c *Client) unbind(ctx context.Context, a *api, bindings []binding) error {
	for _, b := range bindings {
		var err error
		if len(b.Arguments) == 0 {
			err = c.call(ctx, func(ch *amqp.Channel) error { return ch.QueueUnbind(b.Destination, b.Key, b.Source, nil) })
		} else { // AMQP would need the arguments' exact types, which JSON has lost
			err = closed(a.DeleteBinding(a.vhost, rabbithole.BindingInfo{
				Source: b.Source, Destination: b.Destination, DestinationType: b.DestinationType, PropertiesKey: b.Properties,
			}))
		}
		if err != nil {
			return fmt.Errorf("unbind %s from exchange %q: %w", b.link().To, b.Source, err)
		}
	}
	return nil
}

// call makes one request that is safe to repeat, on a channel of its own.
func (c *Client) call(ctx context.Context, request func(*amqp.Channel) error) error {
	return c.conn.Link().Retry(ctx, func(s *link.Session) error {
		return s.Do(ctx, func(line *link.Line) error { return line.Call(request) })
	})
}

// applyBlind is Apply over AMQP alone.
func (c *Client) applyBlind(ctx context.Context, want *spec.Plan, policies []file.Policy, opts Options) (*Plan, error) {
	switch {
	case len(policies) > 0:
		var names []string
		for _, p := range policies {
			names = append(names, fmt.Sprintf("%q", p.Name))
		}
		return nil, fmt.Errorf("nothing was changed: AMQP cannot set policies (%s), so %w", some(names), ErrNoManagement)
	case opts.Prune:
		return nil, fmt.Errorf("nothing was changed: pruning must know a queue's bindings, which AMQP does not show, so %w", ErrNoManagement)
	}
	asked := slices.DeleteFunc(slices.Clone(want.Pieces), func(p spec.Piece) bool { return p.Existing })
	markers := map[string]string{}
	for _, p := range want.Pieces {
		if p.Queue && !p.Existing && (p.Role == spec.User || p.Role == spec.Dead) {
			marker := scaffoldOf(p.Name).queue(backlog)
			markers[marker.Name], asked = p.Name, append(asked, marker)
		}
	}
	missing, err := c.declarer().Missing(ctx, asked)
	if err != nil {
		return nil, err
	}
	missing = slices.DeleteFunc(missing, func(p spec.Piece) bool {
		_, marker := markers[p.Name]
		delete(markers, p.Name)
		return marker
	})
	errs := []error{c.declarer().Conflicts(ctx, want)}
	conflict, migrates := errors.AsType[*declare.Conflict](errs[0])
	migrates = migrates && conflict.Queue
	for marker, queue := range markers {
		if _, err := c.conn.Link().Count(ctx, marker); err == nil { // Missing also passes over what the account may not ask about
			errs, migrates = append(errs, unfinished(queue).refused()), true
		}
	}
	if migrates {
		errs = append(errs, fmt.Errorf("a migration must know all of a queue's bindings, which AMQP does not show, so %w", ErrNoManagement))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("nothing was changed:\n%w", err)
	}
	plan := &Plan{
		Vhost: c.conn.Vhost(), Changes: additions{pieces: missing}.changes(),
		Notes: []string{"policies were not checked, and bindings are declared but not listed: both need the management API"},
	}
	if opts.DryRun {
		return plan, nil
	}
	return plan, c.conn.Declare(ctx, want)
}
