package admin

import (
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// The roles of a migration's temporary pieces.
const (
	// gate is an exchange that takes over the queue's bindings, and so also remembers them. While it
	// is bound to the queue, messages go there, and otherwise to its alternate, arrivals. One bind or
	// unbind thus switches all traffic, with no message doubled or dropped.
	gate = "gate"
	// backlog holds what the queue had, and arrivals what comes meanwhile. Each is a queue behind a
	// fanout of the same name which, unlike the default exchange, keeps a message's routing key.
	backlog  = "backlog"
	arrivals = "arrivals"
	// back is a fanout that leads to the queue.
	back = "back"
	// trial is a queue with the new settings, which shows that the broker takes them.
	trial = "trial"
	// seal is a policy that has the old queue refuse publishes, and the id of the plugs that go with it.
	seal = "seal"
	// lock is an exclusive queue, so it goes with the process that holds it.
	lock = "lock"
)

// scaffoldOf names the temporary pieces that replace the queue of this name.
type scaffoldOf string

func (s scaffoldOf) name(role string) string { return route.Migration(role, string(s)) }

// queue counts as parked, so that any policy that could drop its messages is a fault.
func (s scaffoldOf) queue(role string) spec.Piece {
	return spec.Piece{
		Origin: spec.Origin{Role: spec.Parked}, Dest: queueNamed(s.name(role)), Durable: true,
		Args: (&spec.Queue{}).Arguments(),
	}
}

func (s scaffoldOf) exchange(role string) spec.Piece {
	p := spec.Piece{Origin: spec.Origin{Role: spec.Parked}, Dest: route.Dest{Name: s.name(role)}, Type: "fanout", Durable: true}
	if role == gate {
		p.Args = map[string]any{spec.ArgAlternate: s.name(arrivals)}
	}
	return p
}

// pieces lists all that can outlast a crash, in the order of removal.
func (s scaffoldOf) pieces() []spec.Piece {
	return []spec.Piece{
		s.exchange(gate), s.exchange(arrivals), s.exchange(backlog), s.exchange(back),
		s.queue(trial), s.queue(arrivals), s.queue(backlog),
	}
}

// link binds a queue to one of the fanouts.
func (s scaffoldOf) link(role, queue string) spec.Link {
	return spec.Link{Source: s.name(role), To: queueNamed(queue)}
}
