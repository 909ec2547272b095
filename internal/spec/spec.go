// Package spec holds a topology as plain data, and the one expansion from that to the exchanges,
// queues and bindings on a broker. Declaring, planning, linting and drawing all start here.
package spec

import (
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
)

// The queue types.
const (
	Quorum  = "quorum"
	Classic = "classic"
	Stream  = "stream"
)

// The arguments that warren sets or reads.
const (
	ArgType           = "x-queue-type"
	ArgTTL            = "x-message-ttl"
	ArgExpires        = "x-expires"
	ArgMaxLength      = "x-max-length"
	ArgMaxBytes       = "x-max-length-bytes"
	ArgOverflow       = "x-overflow"
	ArgDeadExchange   = "x-dead-letter-exchange"
	ArgDeadKey        = "x-dead-letter-routing-key"
	ArgDeadStrategy   = "x-dead-letter-strategy"
	ArgDeliveryLimit  = "x-delivery-limit"
	ArgMaxPriority    = "x-max-priority"
	ArgSingleActive   = "x-single-active-consumer"
	ArgAlternate      = "alternate-exchange"
	ArgDelayedType    = "x-delayed-type"
	AtLeastOnce       = "at-least-once"
	DropHead          = "drop-head"
	RejectPublish     = "reject-publish"
	RejectPublishDead = "reject-publish-dlx"
)

const (
	// NoDeliveryLimit stands in for none: -1 means none on 4.x, but "drop at the first return" on 3.x.
	NoDeliveryLimit int64 = 2_000_000_000
	// WorkDeliveryLimit is how often a message may take its consumer down before it is dead-lettered.
	WorkDeliveryLimit int64 = 20
)

// Part is an exchange, a queue or a group of parts. What it points to is never changed.
type Part struct {
	Exchange *Exchange
	Queue    *Queue
	Group    []Part
	// Problems are faults of a file that its exchanges and queues cannot show. Gather passes them on.
	Problems Problems
}

// Common is what exchanges and queues share.
type Common struct {
	Name string
	// Type is an exchange's type, or a queue's. A queue without one is a quorum queue unless
	// its other settings need a classic one, or it is Existing or Exact.
	Type                  string
	Transient, AutoDelete bool
	// Existing means that someone else declares it. The other settings then only describe it.
	Existing bool
	Args     map[string]any
	Delay    route.Mechanism
	// Bindings lead to this exchange or queue.
	Bindings []Binding
	// Uses lists the parts that Bindings and Args name, which are declared with this one.
	Uses []Part
	// Where places it in a file, as in "shop.yaml:12", for messages.
	Where string
}

// Exchange is an exchange as its user describes it.
type Exchange struct {
	Common
	Internal bool
}

// Queue is a queue as its user describes it.
type Queue struct {
	Common
	Exclusive bool
	// ServerNamed means that Name is only a handle, and the broker picks the real name.
	ServerNamed bool
	// Work adds delayed retry and a dead-letter queue.
	Work bool
	// Exact leaves out the arguments that warren adds by default.
	Exact bool
}

// Binding routes from the exchange Source.
type Binding struct {
	Source, Key string
	Args        map[string]any
	Where       string
}

// BuiltIn reports whether the broker itself declares the exchange.
func BuiltIn(exchange string) bool { return exchange == "" || strings.HasPrefix(exchange, "amq.") }

// Has reports whether an argument is set.
func (c *Common) Has(arg string) bool {
	_, ok := c.Args[arg]
	return ok
}

// Target returns the exchange or queue as a destination for messages.
func (p Part) Target() wire.Target {
	if q := p.Queue; q != nil {
		t := wire.Target{Dest: route.Dest{Queue: true, Name: q.Name}, Via: q.Delay, Exit: route.ToQueue}
		if q.Existing || q.Kind() != Quorum || q.Bounded() {
			t.Exit = route.ToBoundedQueue
		}
		return t
	}
	if p.Exchange == nil {
		return wire.Target{}
	}
	e := p.Exchange
	t := wire.Target{Dest: route.Dest{Name: e.Name}, Via: e.Delay, Exit: route.ToExchange}
	if t.SelfDelaying = e.Type == route.PluginType; t.SelfDelaying && t.Via.Kind == route.None {
		t.Via.Kind = route.Plugin
	}
	return t
}
