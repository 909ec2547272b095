package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"regexp"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/topology/file"
)

// A classic queue can be deleted on the condition that it is empty, and a quorum queue cannot. So a
// quorum queue is sealed first: a policy has it refuse publishes beyond a length of zero. It refuses
// only once it is over its limit, so a plug, an empty message that goes with it, keeps it there.

const (
	sealTries = 8
	// plugLife is the least TTL under which a plug is sure to last until the queue is deleted.
	plugLife = 10 * time.Second
)

func (m *migration) sealPolicy(length int) file.Policy {
	p := file.Policy{
		Name: m.name(seal), Pattern: "^" + regexp.QuoteMeta(m.want.Name) + "$", ApplyTo: "queues",
		// The delivery limit keeps the policy off a classic queue, whose messages it could drop.
		Definition: map[string]any{"max-length": length, "overflow": spec.RejectPublish, "delivery-limit": spec.NoDeliveryLimit},
	}
	for _, other := range m.diff.rules.user {
		p.Priority = max(p.Priority, other.Priority+1)
	}
	return p
}

// sealable reports whether the old queue needs a seal and can keep one.
func (m *migration) sealable() (bool, error) {
	old := m.diff.live.objects[m.want.Dest]
	if old.Type != spec.Quorum {
		return false, nil
	}
	args := rules{compile([]file.Policy{m.sealPolicy(0)}), m.diff.rules.operator}.effective(old.piece(m.want.Dest))
	if args[spec.ArgOverflow] != spec.RejectPublish {
		return false, obstaclef("an operator policy sets its overflow, so it cannot be made to refuse publishes before it is deleted: " +
			"have that policy's pattern narrowed")
	}
	ms, expires := wire.AsInteger(args[spec.ArgTTL])
	return !expires || ms >= plugLife.Milliseconds(), nil
}

// seal leaves a quorum queue refusing publishes, with nothing in it but plugs.
func (m *migration) seal(ctx context.Context) error {
	if needed, err := m.sealable(); !needed {
		return err
	}
	if err := m.api.setPolicies([]file.Policy{m.sealPolicy(0)}); err != nil {
		return obstacle{err}
	}
	for range sealTries {
		if err := m.plug(ctx); err != nil {
			return err
		}
		if err := m.idle(ctx, m.plugs); err == nil && m.plugs > 0 || err != nil && !errors.Is(err, errStillFed) {
			return err
		}
		m.plugs = 0
		if err := steps(ctx, m.unplug, settle); err != nil {
			return err
		}
	}
	return errStillFed
}

// plug publishes until the queue refuses, which proves that the seal holds.
func (m *migration) plug(ctx context.Context) error {
	for range sealTries {
		err := m.conn.Send(ctx, wire.CopyTo(m.want.Name, wire.Message{ID: m.name(seal)}), nil).Wait()
		if errors.Is(err, fault.ErrRefused) {
			return nil
		} else if err != nil {
			return obstaclef("it cannot be made to refuse publishes before it is deleted: %w", err)
		}
		m.plugs++
		if err := settle(ctx); err != nil {
			return err
		}
	}
	return obstaclef("it does not refuse publishes under policy %q: see whether another policy outranks that", m.name(seal))
}

// unplug drops the plugs, and moves whatever came beside them to the backlog.
func (m *migration) unplug(ctx context.Context) error {
	_, err := m.drain(ctx, m.want.Name, backlog)
	return err
}

// unseal undoes what there is of a seal, from this run or an earlier one.
func (m *migration) unseal(ctx context.Context) error {
	if _, err := m.api.GetPolicy(m.api.vhost, m.name(seal)); statusOf(err) == http.StatusNotFound {
		return nil
	} else if err != nil {
		return m.api.failed("read policies", err)
	}
	_, err := m.conn.Link().Count(ctx, m.want.Name)
	if err == nil {
		// A queue tells the channels that it has refused to go on when its limit rises, but not when the limit is removed.
		if err = m.api.setPolicies([]file.Policy{m.sealPolicy(math.MaxInt32)}); err == nil {
			err = steps(ctx, settle, m.unplug)
		}
	}
	if err != nil && fault.Code(err) != amqp.NotFound {
		return err
	}
	return m.api.failed(fmt.Sprintf("remove policy %q", m.name(seal)), closed(m.api.DeletePolicy(m.api.vhost, m.name(seal))))
}
