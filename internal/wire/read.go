package wire

import (
	"math"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/route"
)

// Read turns a delivery into a Message, and takes over its header table. Anyone can write any
// header, so one that is garbled counts as absent.
func Read(d *amqp.Delivery) Message {
	m := Message{
		Exchange: d.Exchange, Key: d.RoutingKey, Body: d.Body,
		Properties: Properties{
			ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, Transient: d.DeliveryMode != amqp.Persistent,
			Priority: d.Priority, CorrelationID: d.CorrelationId, ReplyTo: d.ReplyTo, Expiration: expiration(d.Expiration),
			MessageID: d.MessageId, Timestamp: d.Timestamp, Type: d.Type, UserID: d.UserId, AppID: d.AppId,
		},
	}
	if isID(d.MessageId) {
		m.ID = d.MessageId
	}
	if len(d.Headers) > 0 {
		m.readHeaders(d.Headers)
	}
	return m
}

func (m *Message) readHeaders(h amqp.Table) {
	if id := short(h[headerID]); id != "" {
		m.ID = id
	}
	m.IdempotencyKey = text(h[headerIdempotencyKey])
	m.Due = instant(h[headerDue])
	m.To = route.ParseDest(text(h[HeaderTo]))
	m.Retries, m.RetryQueue = count(h[headerRetries]), short(h[headerRetryQueue])
	m.Schedule, m.Version = text(h[headerSchedule]), Integer(h[headerVersion])
	m.Returns = max(count(h["x-delivery-count"]), count(h["x-acquired-count"]))
	if m.Expiration == 0 {
		m.Expiration = expiration(text(h[headerExpiration]))
	}
	if m.UserID == "" {
		m.UserID = short(h[headerUserID])
	}
	if priority := Integer(h[headerPriority]); priority > 0 && priority <= math.MaxUint8 {
		m.Priority = uint8(priority)
	}
	m.Exchange, m.Key = m.origin(h, m.Exchange, m.Key)
	m.readDeath(h)

	for name := range h {
		if Reserved(name) {
			delete(h, name)
		}
	}
	hideHopKeys(h)
	if len(h) > 0 {
		m.Headers = h
	}
}

// origin sees through the exchange and key that a message got on its way through warren's pieces.
func (m *Message) origin(h amqp.Table, exchange, key string) (string, string) {
	if first, ok := h[headerExchange].(string); ok {
		return short(first), short(h[headerKey])
	}
	if strings.HasPrefix(exchange, route.Migrating) {
		exchange = short(h[headerMovedFrom])
	}
	switch {
	case !route.Own(exchange) || m.To.Name == "":
		return exchange, key
	case m.To.Queue:
		return "", key
	}
	return m.To.Name, key
}

func (m *Message) readDeath(h amqp.Table) {
	// Every copy that warren makes drops x-death, so an entry there is newer than warren's own record.
	deaths, _ := h["x-death"].([]any)
	for _, entry := range deaths {
		death, _ := entry.(amqp.Table)
		queue := short(death["queue"])
		if queue == "" || route.Own(queue) {
			continue
		}
		m.Dead = &Death{Queue: queue, Reason: short(death["reason"]), Count: count(death["count"])}
		m.Dead.Time, _ = death["time"].(time.Time)
		var key string
		if keys, _ := death["routing-keys"].([]any); len(keys) > 0 {
			key = short(keys[0])
		}
		m.Dead.Exchange, m.Dead.Key = m.origin(h, short(death["exchange"]), key)
		if m.Exchange == "" && m.Key == queue+route.DeadSuffix {
			m.Exchange, m.Key = m.Dead.Exchange, m.Dead.Key // as on a dead letter that warren wrote
		}
		return
	}
	if queue := short(h[headerDeadQueue]); queue != "" {
		m.Dead = &Death{
			Queue: queue, Reason: short(h[headerDeadReason]), Error: text(h[headerDeadError]),
			Count: count(h[headerDeadCount]), Time: instant(h[headerDeadAt]), Exchange: m.Exchange, Key: m.Key,
		}
	}
}

// Reserved reports whether a header belongs to warren or the broker. Handlers do not see such
// headers and copies do not carry them: old brokers take a copied x-death for a cycle.
func Reserved(name string) bool {
	switch name {
	case "x-death", "x-delay", "x-delivery-count", "x-acquired-count":
		return true
	}
	return strings.HasPrefix(name, prefix) || strings.HasPrefix(name, "x-first-death-") || strings.HasPrefix(name, "x-last-death-")
}

// hideHopKeys removes the route from CC, where it travels on brokers before 3.13.
func hideHopKeys(h amqp.Table) {
	keys, ok := h["CC"].([]any)
	if !ok {
		return
	}
	var own []any
	for _, key := range keys {
		if !route.HasReserved(text(key)) {
			own = append(own, key)
		}
	}
	if h["CC"] = own; own == nil {
		delete(h, "CC")
	}
}

// Integer returns a table value of any integer type, or else 0.
func Integer(value any) int64 {
	n, _ := AsInteger(value)
	return n
}

// AsInteger reports whether a table value has one of the wire's integer types, and returns it.
func AsInteger(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int32:
		return int64(n), true
	case int16:
		return int64(n), true
	case int8:
		return int64(n), true
	case uint32:
		return int64(n), true
	case uint16:
		return int64(n), true
	case uint8:
		return int64(n), true
	}
	return 0, false
}

func count(value any) int { return int(min(max(Integer(value), 0), math.MaxInt32-1)) }

func text(value any) string {
	s, _ := value.(string)
	return s
}

func short(value any) string {
	if s := text(value); len(s) <= longestShort {
		return s
	}
	return ""
}

func instant(value any) time.Time {
	ms := Integer(value)
	if ms <= 0 || ms > time.Now().Add(route.Longest+route.Day).UnixMilli() {
		return time.Time{}
	}
	return time.UnixMilli(ms)
}

func expiration(millis string) time.Duration {
	if millis == "" {
		return 0
	}
	ms, err := strconv.ParseInt(millis, 10, 64)
	if err != nil || ms < 0 || ms > route.LongestTTL.Milliseconds() {
		return 0
	}
	return time.Duration(ms) * time.Millisecond
}
