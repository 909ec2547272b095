package topology

import (
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
)

// ExchangeType is how an exchange routes. A plugin's type can be given by its name.
type ExchangeType string

// The types that every broker has.
const (
	Direct  ExchangeType = "direct"
	Fanout  ExchangeType = "fanout"
	Topic   ExchangeType = "topic"
	Headers ExchangeType = "headers"
)

// ExchangeSpec describes an exchange and the bindings that lead to it.
type ExchangeSpec struct{ part }

// Exchange describes a durable exchange. The broker's own, such as amq.direct, are never declared.
func Exchange(name string, kind ExchangeType) ExchangeSpec {
	return ExchangeSpec{}.with(func(e *spec.Exchange) { e.Name, e.Type = name, string(kind) })
}

// ExistingExchange refers to an exchange that someone else declares, whatever its type.
func ExistingExchange(name string) ExchangeSpec { return Exchange(name, "").Existing() }

// Name returns the exchange's name.
func (x ExchangeSpec) Name() string { return box.Open(x).Target().Name }

// Delayed lets messages to this exchange wait in the given mechanism. An exchange that warren
// creates also gets an alternate exchange, which parks delayed messages that have no route;
// mark one that other clients declare too as [ExchangeSpec.Existing].
func (x ExchangeSpec) Delayed(m delay.Mechanism) ExchangeSpec {
	return x.with(func(e *spec.Exchange) { e.Delay = box.Open(m) })
}

// Existing leaves the exchange to its owner: it is checked and bound, never declared or changed.
func (x ExchangeSpec) Existing() ExchangeSpec {
	return x.with(func(e *spec.Exchange) { e.Existing = true })
}

// Transient lets a broker restart remove the exchange.
func (x ExchangeSpec) Transient() ExchangeSpec {
	return x.with(func(e *spec.Exchange) { e.Transient = true })
}

// AutoDelete removes the exchange when its last binding goes.
func (x ExchangeSpec) AutoDelete() ExchangeSpec {
	return x.with(func(e *spec.Exchange) { e.AutoDelete = true })
}

// Internal refuses publishes, so that only other exchanges feed this one.
func (x ExchangeSpec) Internal() ExchangeSpec {
	return x.with(func(e *spec.Exchange) { e.Internal = true })
}

// Alternate hands messages that match no binding to another exchange.
func (x ExchangeSpec) Alternate(to ExchangeSpec) ExchangeSpec {
	return x.Arg(spec.ArgAlternate, to.Name()).with(func(e *spec.Exchange) { use(&e.Common, to) })
}

// Arg sets a raw argument.
func (x ExchangeSpec) Arg(name string, value any) ExchangeSpec {
	return x.with(func(e *spec.Exchange) { setArg(&e.Common, name, value) })
}

// Bind routes from source to this exchange for each key, or for the empty key if there is none.
func (x ExchangeSpec) Bind(source ExchangeSpec, keys ...string) ExchangeSpec {
	return x.with(func(e *spec.Exchange) { bind(&e.Common, source, keys, nil) })
}

// BindHeaders routes from a headers exchange to this exchange.
func (x ExchangeSpec) BindHeaders(source ExchangeSpec, match Match, headers map[string]any) ExchangeSpec {
	return x.with(func(e *spec.Exchange) { bind(&e.Common, source, nil, headerArgs(match, headers)) })
}

func (x ExchangeSpec) with(change func(*spec.Exchange)) ExchangeSpec {
	var e spec.Exchange
	if old := box.Open(x).Exchange; old != nil {
		e = *old
	}
	change(&e)
	return box.Make[ExchangeSpec](spec.Part{Exchange: &e})
}
