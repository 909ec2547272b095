package drain

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
)

var inequivalent = regexp.MustCompile(`(?s)inequivalent arg '([^']+)'.* but current is (?:none|(?:the value )?'(.*?)'(?: of type '\w+')?)$`)

// mayHaveLimit reports whether giving a message back may count toward a delivery limit that is
// within reach. That holds for every quorum queue but those with warren's huge limit, since a policy
// can set one unseen. AMQP tells a queue's arguments only by refusing others, one at a time.
func (p *pass) mayHaveLimit(ctx context.Context) (bool, error) {
	args := amqp.Table{spec.ArgType: spec.Quorum, spec.ArgDeliveryLimit: spec.NoDeliveryLimit}
	limited := !strings.HasSuffix(p.queue, route.DeadSuffix) // if the broker will not say
	if route.Own(p.queue) {
		return false, nil
	}
	err := p.session.Do(ctx, func(line *link.Line) error {
		for range 20 {
			err := line.Call(func(ch *amqp.Channel) error {
				_, err := ch.QueueDeclare(p.queue, true, false, false, false, args)
				return err
			})
			if err == nil {
				limited = wire.Integer(args[spec.ArgDeliveryLimit]) < spec.NoDeliveryLimit
				return nil
			}
			if code := fault.Code(err); code == 0 || code >= 500 {
				return err
			}
			found := inequivalent.FindStringSubmatch(err.Error())
			if found == nil {
				return nil
			}
			switch name, value := found[1], found[2]; {
			case name == spec.ArgType && value == spec.Stream:
				return errors.New("it is a stream, from which messages cannot be taken")
			case name == spec.ArgType, name == "durable", name == "auto_delete":
				limited = false // it is a classic queue
				return nil
			case strings.HasSuffix(found[0], "none"):
				delete(args, name)
			default:
				args[name] = argument(name, value)
			}
		}
		return nil
	})
	return err == nil && limited, err
}

func argument(name, value string) any {
	if name == "x-single-active-consumer" {
		return value == "true"
	}
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && name != spec.ArgDeadExchange && name != spec.ArgDeadKey {
		return n
	}
	return value
}

// renew replaces what is left of a round by confirmed copies at the back of the queue, because
// giving it back could be what deletes it. A walk that is cut short would upset the order that way,
// so it does give back messages that have never been.
func (p *pass) renew(ctx context.Context, r *round, cut bool) error {
	left := slices.DeleteFunc(slices.Clone(r.messages), func(m *Message) bool { return m.taken })
	if len(left) == 0 || r.ch.IsClosed() || (cut || p.failure != nil) && !p.renewed && !slices.ContainsFunc(left, wasReturned) {
		return nil
	}
	ctx, cancel := link.Outlast(ctx, grace)
	defer cancel()
	p.renewed = true
	results := make([]*send.Result, len(left))
	for i, m := range left {
		if err := p.spill.load(m); err != nil {
			return err
		}
		if !p.left.remove(m) && p.Seen < p.Total { // else it is counted already
			p.Seen++
		}
		results[i] = p.conn.Send(ctx, p.copyOf(ctx, m), nil)
		m.unload()
	}
	var failure error
	for i, result := range results {
		if err := result.Wait(); err != nil {
			failure = fmt.Errorf("put a message back: %w", err)
		} else {
			left[i].taken = true
		}
	}
	if last := left[len(left)-1:]; failure == nil { // one ack then covers them all
		left, r.acked, r.held = last, last[0].DeliveryTag-1, 1
	}
	return errors.Join(failure, p.ack(ctx, r, left))
}

// copyOf keeps the routing key and all headers, the broker's record of deaths among them.
func (p *pass) copyOf(ctx context.Context, m *Message) *wire.Envelope {
	read := m.Read()
	if read.Dead != nil {
		read.Exchange, read.Key = read.Dead.Exchange, read.Dead.Key
	}
	e := wire.CopyTo(p.queue, wire.Message{Exchange: read.Exchange, Key: read.Key, ID: read.ID, Body: m.Body, Properties: read.Properties})
	e.Headers, e.Anonymous = maps.Clone(m.Headers), true
	maps.DeleteFunc(e.Headers, isCounter)
	if back := p.wayBack(ctx); back != "" {
		e.Target.Dest, e.Target.Key = route.Dest{Name: back}, &m.RoutingKey
	}
	return e
}

// noWayBack stands for the default exchange, which replaces the key by the queue's name.
const noWayBack = "-"

// wayBack returns an exchange that leads to the queue alone, or nothing if the account may not make one.
func (p *pass) wayBack(ctx context.Context) string {
	if p.back == "" {
		name := route.Prefix("") + "back." + rand.Text()
		p.back = name
		if p.request(ctx, func(ch *amqp.Channel) error {
			if err := ch.ExchangeDeclare(name, "fanout", true, true, false, false, nil); err != nil {
				return err
			}
			return ch.QueueBind(p.queue, "", name, false, nil)
		}) != nil {
			p.dropBack(ctx)
			p.back = noWayBack
		}
	}
	return strings.TrimPrefix(p.back, noWayBack)
}

func (p *pass) dropBack(ctx context.Context) {
	if name := strings.TrimPrefix(p.back, noWayBack); name != "" {
		_ = p.request(ctx, func(ch *amqp.Channel) error { return ch.ExchangeDelete(name, false, false) }) // it goes with the queue at the latest
	}
}

func (p *pass) request(ctx context.Context, f func(*amqp.Channel) error) error {
	return p.session.Do(ctx, func(line *link.Line) error { return line.Call(f) })
}
