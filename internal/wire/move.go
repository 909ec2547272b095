package wire

import (
	"cmp"
	"maps"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/route"
)

const (
	headerMovedFrom       = prefix + "moved-from"
	headerMovedExpiration = prefix + "moved-expiration"
)

// Move returns an envelope that takes d to a migration's fanout exchange, such that it reads the
// same afterwards. It keeps its routing key and headers. Its expiration rests until the last move.
func Move(d amqp.Delivery, exchange string, last bool) *Envelope {
	f := Frame{Publishing: amqp.Publishing{Headers: maps.Clone(d.Headers)}}
	if !strings.HasPrefix(d.Exchange, route.Migrating) {
		f.set(headerMovedFrom, d.Exchange)
	}
	f.setText(headerUserID, d.UserId)
	lifetime := cmp.Or(d.Expiration, text(f.Headers[headerMovedExpiration]))
	for _, name := range [...]string{headerMovedExpiration, "x-delivery-count", "x-acquired-count"} {
		delete(f.Headers, name)
	}

	d.Headers = maps.Clone(d.Headers)
	m := Read(&d)
	e := &Envelope{
		Message: Message{Key: d.RoutingKey, Body: d.Body, Properties: m.Properties, ID: m.ID},
		Target:  Target{Dest: route.Dest{Name: exchange}}, Copy: true, moved: true,
	}
	if e.Expiration = 0; last {
		e.Expiration = expiration(lifetime)
	} else {
		f.setText(headerMovedExpiration, lifetime)
	}
	e.Headers = f.Headers
	return e
}
