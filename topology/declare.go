package topology

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/declare"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// ConflictError means that an exchange or queue exists with other settings. Its fields are Queue
// (false for an exchange), Name, Field, and the values Live and Wanted. Find it with [errors.As].
type ConflictError = declare.Conflict

// Declare creates what is missing of parts and of all that they refer to, and has conn do so again
// after a reconnect. It changes nothing if the parts are invalid or conflict with the broker, and
// then reports every problem. It never deletes a message, and many processes can run it at once.
func Declare(ctx context.Context, conn *warren.Conn, parts ...Part) error {
	plan, err := spec.Expand(open(parts)...)
	if err != nil {
		return err
	}
	return (*core.Conn)(conn).Declare(ctx, plan)
}

// Verify checks that the exchanges and queues of parts exist, warren's own included, for an
// account that may not declare. AMQP cannot show it bindings or arguments; `warren plan` can.
func Verify(ctx context.Context, conn *warren.Conn, parts ...Part) error {
	plan, err := spec.Expand(open(parts)...)
	if err != nil {
		return err
	}
	missing, err := (*core.Conn)(conn).Declarer().Missing(ctx, plan.Pieces)
	if err != nil || len(missing) == 0 {
		return err
	}
	errs := []error{errors.New("the topology is incomplete; apply it with an account that may declare:")} //nolint:revive,staticcheck // heads a list
	ladders := map[string]int{}
	for _, p := range missing {
		if p.Role != spec.Ladder {
			errs = append(errs, fmt.Errorf("  %s is missing", p.Dest))
		} else if ladders[p.Ladder]++; ladders[p.Ladder] == 1 {
			errs = append(errs, fmt.Errorf("  the ladder %s* lacks pieces, such as %s", route.Prefix(p.Ladder), p.Dest))
		}
	}
	return errors.Join(errs...)
}

// FindQueue asks the broker for a queue that was declared elsewhere. The result is an existing
// queue, and a work queue if it has a dead-letter queue; publishers and consumers find its delay
// mechanism by themselves.
func FindQueue(ctx context.Context, conn *warren.Conn, name string) (QueueSpec, error) {
	q := Queue(name).Existing()
	if err := Validate(q); err != nil {
		return q, err
	}
	pieces := []spec.Piece{{Dest: route.Dest{Queue: true, Name: name}}}
	if dead := q.DeadLetters(); Validate(dead.Existing()) == nil {
		pieces = append(pieces, spec.Piece{Dest: route.Dest{Queue: true, Name: dead.Name()}})
	}
	missing, err := (*core.Conn)(conn).Declarer().Missing(ctx, pieces)
	if err != nil {
		return q, err
	}
	if slices.ContainsFunc(missing, func(p spec.Piece) bool { return p.Name == name }) {
		return q, fmt.Errorf("queue %q does not exist in vhost %q: check the name, or declare it first", name, conn.Vhost())
	}
	return q.with(func(q *spec.Queue) { q.Work = len(pieces) == 2 && len(missing) == 0 }), nil
}

// NameOn returns the name that the broker knows q by. That is q's own name, except for a
// [ServerNamedQueue] that has been declared on conn.
func NameOn(conn *warren.Conn, q QueueSpec) string {
	return (*core.Conn)(conn).Declarer().QueueName(q.Name())
}
