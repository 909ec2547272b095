package drain

import (
	"fmt"
	"hash/maphash"
	"maps"

	"github.com/warren/warren/internal/wire"
)

// prints counts messages by their content, which is all that tells them apart after a requeue.
type prints map[uint64]int32

var seed = maphash.MakeSeed()

// isCounter reports whether the broker changes a header at each delivery.
func isCounter(name string, _ any) bool {
	return name == "x-delivery-count" || name == "x-acquired-count"
}

func wasReturned(m *Message) bool {
	return wire.Integer(m.Headers["x-delivery-count"]) > 0 || wire.Integer(m.Headers["x-acquired-count"]) > 0
}

func fingerprint(m *Message) uint64 {
	sum := maphash.Bytes(seed, m.Body) + maphash.Comparable(seed, [...]string{
		m.Exchange, m.RoutingKey, m.MessageId, m.CorrelationId, m.Type, m.AppId, m.ReplyTo,
	}) + maphash.Comparable(seed, m.Timestamp.Unix())
	for name, value := range m.Headers {
		if !isCounter(name, value) {
			sum += maphash.Comparable(seed, [...]string{name, fmt.Sprint(value)})
		}
	}
	return sum
}

func (p prints) clone() prints { return maps.Clone(p) }

// remove takes m out, and reports whether it was in.
func (p prints) remove(m *Message) bool {
	if len(p) == 0 {
		return false
	}
	id := fingerprint(m)
	n := p[id]
	if p[id]--; n <= 1 {
		delete(p, id)
	}
	return n > 0
}
