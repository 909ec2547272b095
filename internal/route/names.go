package route

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"
	"time"
)

const (
	version = "warren.v1."

	// Parked names the queue for delayed messages that have no route, and the exchange in front of it.
	Parked = "warren.parked"
	// ParkingGate names the exchange between those two, and is meant to sort last. A broker on Mnesia
	// restores bindings in the order of their exchanges' names, while its queues already dead-letter.
	// With parking open before the rest, a restart would park messages that have a route.
	ParkingGate = "~last." + version + "parked"
	// DeadSuffix turns a work queue's name into that of its dead-letter queue.
	DeadSuffix = ".dead"

	// longestName leaves room for the vhost, which counts toward a quorum queue's 255 bytes.
	longestName = 180
)

// Dest is where a message is headed: an exchange, or one queue.
type Dest struct {
	Queue bool
	Name  string
}

func (d Dest) String() string {
	if d.Queue {
		return fmt.Sprintf("queue %q", d.Name)
	}
	return fmt.Sprintf("exchange %q", d.Name)
}

// Header writes d as it travels with a delayed message.
func (d Dest) Header() string {
	if d.Queue {
		return "queue:" + d.Name
	}
	return "exchange:" + d.Name
}

// ParseDest reads what Header wrote. Anything else gives the zero Dest.
func ParseDest(header string) Dest {
	kind, name, _ := strings.Cut(header, ":")
	if name == "" || len(name) > 255 || kind != "queue" && kind != "exchange" {
		return Dest{}
	}
	return Dest{Queue: kind == "queue", Name: name}
}

// Exit is how a message leaves the ladder for its destination.
type Exit string

// The exits. Each has its own key, so a destination that changes its exit never gets a message twice.
const (
	ToExchange      Exit = "x"  // through the exchange's exit queue
	ToExchangeNoKey Exit = "x0" // through an exit queue that drops all keys but the empty one
	ToQueue         Exit = "q"  // straight into the queue
	ToBoundedQueue  Exit = "qx" // through an exit queue, because the queue may refuse or be down
)

var ownName = regexp.MustCompile(`(^|\.)warren\.v\d+\.`)

// Own reports whether name is one of warren's own exchanges or queues, other than a dead-letter queue.
// Those of later formats count, since a consumer may be older than the publisher.
func Own(name string) bool {
	return name == Parked || strings.Contains(name, "warren.v") && ownName.MatchString(name)
}

// Prefix returns what the pieces of the named ladder begin with.
func Prefix(ladder string) string {
	if ladder == "" {
		return version
	}
	return ladder + "." + version
}

// Start names the exchange that delayed messages are published to.
func Start(ladder string) string { return Prefix(ladder) + "start" }

// After names the exchange that a level's queues dead-letter to.
func After(ladder string, unit time.Duration) string { return Prefix(ladder) + "after." + Label(unit) }

// End names the exchange that routes a due message to its exit.
func End(ladder string) string { return Prefix(ladder) + "end" }

// Wait names the ladder's queue with the given TTL.
func Wait(ladder string, ttl time.Duration) string { return Prefix(ladder) + "wait." + Label(ttl) }

// ExitQueue names the queue that holds a destination's due messages until it takes them.
func ExitQueue(ladder string, exit Exit, dest string) string {
	return beside(Prefix(ladder)+"exit."+string(exit), dest)
}

// Pointer names an exchange without bindings whose alternate is a ladder's start. That it exists
// says that the destination is attached, and with which step and exit.
func Pointer(ladder string, step time.Duration, exit Exit, dest string) string {
	return beside(Prefix(ladder)+"via."+Label(step)+"."+string(exit), dest)
}

// Ceiling names an exchange without bindings that stands beside a pointer. That it exists says that
// the destination's ladder has every queue from the step up to the one with the TTL top.
func Ceiling(step, top time.Duration, to Dest) string {
	return beside(version+"top."+Label(step)+"."+Label(top)+"."+to.letter(), to.Name)
}

// Chain names both the exchange and the queue of one fixed delay.
func Chain(d time.Duration, to Dest) string {
	return beside(version+"fixed."+Label(d)+"."+to.letter(), to.Name)
}

// PluginFront names the plugin's exchange in front of a destination.
func PluginFront(to Dest) string { return beside(version+"plugin."+to.letter(), to.Name) }

// Alternate names the exchange that parks an exchange's unroutable delayed messages.
func Alternate(exchange string) string { return beside(version+"alt", exchange) }

// Into names the exchange that leads to one queue and, unlike the default exchange, keeps the key.
func Into(queue string) string { return beside(version+"into", queue) }

// Migrating begins the names of the temporary pieces that replace a queue.
const Migrating = version + "migrate."

// Migration names one of the temporary pieces that replace a queue.
func Migration(role, queue string) string { return beside(Migrating+role, queue) }

func (d Dest) letter() string {
	if d.Queue {
		return string(ToQueue)
	}
	return string(ToExchange)
}

func beside(role, dest string) string {
	name := role + "." + dest
	if len(name) <= longestName {
		return name
	}
	return strings.ToValidUTF8(name[:longestName-25], "") + "~" + digest(dest)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}
