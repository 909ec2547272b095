package admin

import (
	"context"

	"github.com/warren/warren/topology"
)

// Hasty spares a client its pauses for new statistics, which matter only while the counts are changing.
func Hasty(c *Client) { c.renewal = 0 }

// Impatient has a migration believe the first statistics that it reads.
func Impatient(c *Client) { c.patience = 0 }

// MigrationSteps returns the steps that replace q, in their order, so that a test can stop after any.
func MigrationSteps(ctx context.Context, c *Client, q topology.QueueSpec) ([]func(context.Context) error, error) {
	want, _, err := expand(q, Options{})
	if err != nil {
		return nil, err
	}
	a, err := c.api(ctx)
	if err != nil {
		return nil, err
	}
	d, err := c.compare(ctx, a, want, nil, false)
	if err != nil {
		return nil, err
	}
	m := c.migration(a, d, d.migrations[0], Options{})
	return []func(context.Context) error{
		m.erect, m.open, m.divert, m.empty, m.seal, m.retire,
		func(ctx context.Context) error { return steps(ctx, m.unseal, m.replace) }, m.refill, m.reconnect,
		func(ctx context.Context) error { return m.remove(ctx, m.exchange(gate)) },
	}, nil
}
