package wire

import (
	"maps"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/route"
)

// Frame is what goes to the broker.
type Frame struct {
	Exchange, Key string
	Mandatory     bool
	amqp.Publishing
}

// Lane is the way into a delay mechanism, as found on the broker.
type Lane struct {
	Kind  route.Kind
	Entry string        // the exchange to publish to
	Max   time.Duration // the longest wait; of a fixed chain, its TTL
	Step  time.Duration // of a ladder
	// ExitWord and NoKeyWord lead out of a ladder; the second is for an exchange and the empty key.
	ExitWord, NoKeyWord string
}

// Version is a broker's major and minor version, as in 313 and 402.
type Version int

// highestNormal is the top priority that quorum queues on 4.0 to 4.2 keep in arrival order.
const highestNormal = 4

// Frame builds what to send at now. The lane may be nil for a message that is already due.
func (e *Envelope) Frame(lane *Lane, broker Version, now time.Time) Frame {
	f := Frame{Exchange: e.Target.Name, Key: e.Key, Mandatory: !e.MayDrop, Publishing: e.publishing()}
	wait := e.Wait(now)
	if wait == 0 || lane == nil {
		if e.Target.Queue {
			f.Exchange, f.Key = "", e.Target.Name
		} else if e.Target.Key != nil {
			f.Key = *e.Target.Key
		}
		if !e.Target.Queue && !e.Due.IsZero() && !e.Copy && e.To.Name == "" {
			f.set(HeaderTo, e.Target.Header()) // its delay ran out before it was sent: it parks like any delayed message
		}
		return f
	}

	wait = min(wait, lane.Max)
	f.Exchange, f.Mandatory = lane.Entry, true
	if route.HasReserved(f.Key) {
		f.Key = "" // another client's key must not steer its copy
	}
	f.set(HeaderTo, e.Target.Header())
	if lane.Kind == route.Plugin {
		f.Mandatory = false // the plugin returns every message that it stores
		f.set("x-delay", route.Millis(wait))
		return f
	}
	if f.Priority > highestNormal && broker >= 400 && broker < 403 {
		// There a high priority jumps the queue, and the messages behind it do not expire until it does.
		f.set(headerPriority, int64(f.Priority))
		f.Priority = highestNormal
	}
	if lane.Kind == route.Ladder {
		f.addRoute(lane, wait, broker)
	} else if wait < lane.Max {
		f.Expiration = millis(wait)
	}
	return f
}

func (f *Frame) addRoute(lane *Lane, wait time.Duration, broker Version) {
	cc, _ := f.Headers["CC"].([]any)
	bcc, _ := f.Headers["BCC"].([]any)
	like := f.Key
	for _, key := range slices.Concat(cc, bcc) {
		if like == "" {
			like = text(key)
		}
	}
	exit := lane.ExitWord
	if lane.NoKeyWord == "" {
		like = "" // no pattern stands before a queue, so its keys need no padding
	} else if like == "" {
		exit = lane.NoKeyWord
	}
	header, keys := "BCC", bcc
	if broker < 313 { // older brokers drop BCC keys when they repeat a hop
		header, keys = "CC", cc
	}
	keys = slices.Clip(keys)
	for _, key := range route.Keys(route.Hops(wait, lane.Step), exit, like) {
		keys = append(keys, key)
	}
	f.Headers[header] = keys
}

func (e *Envelope) publishing() amqp.Publishing {
	f := Frame{Publishing: amqp.Publishing{
		Body: e.Body, ContentType: e.ContentType, ContentEncoding: e.ContentEncoding, DeliveryMode: amqp.Persistent,
		Priority: e.Priority, CorrelationId: e.CorrelationID, ReplyTo: e.ReplyTo, MessageId: e.MessageID,
		Timestamp: e.Timestamp, Type: e.Type, AppId: e.AppID, Headers: maps.Clone(e.Headers),
	}}
	switch {
	case e.ID == "":
	case e.MessageID == "" && isID(e.ID):
		f.MessageId = e.ID
	case e.MessageID != e.ID || !isID(e.ID):
		f.set(headerID, e.ID)
	}
	f.setText(headerIdempotencyKey, e.IdempotencyKey)
	if !e.Due.IsZero() {
		f.set(headerDue, e.Due.Add(time.Millisecond-1).UnixMilli())
	}
	if e.Schedule != "" {
		f.set(headerSchedule, e.Schedule)
		f.set(headerVersion, e.Version)
	}
	if e.moved {
		f.Expiration = millis(e.Expiration)
		return f.Publishing
	}
	if e.Copy {
		f.describeCopy(&e.Message)
		return f.Publishing
	}
	f.UserId, f.Expiration = e.UserID, millis(e.Expiration)
	if e.Transient {
		f.DeliveryMode = amqp.Transient
	}
	return f.Publishing
}

func (f *Frame) describeCopy(m *Message) {
	f.set(headerExchange, m.Exchange)
	f.set(headerKey, m.Key)
	f.setText(headerExpiration, millis(m.Expiration))
	f.setText(headerUserID, m.UserID)
	delete(f.Headers, "CC")
	delete(f.Headers, "BCC")
	if m.Retries > 0 {
		f.set(headerRetries, int64(m.Retries))
		f.set(headerRetryQueue, m.RetryQueue)
	}
	if d := m.Dead; d != nil {
		f.set(headerDeadQueue, d.Queue)
		f.set(headerDeadReason, d.Reason)
		f.setText(headerDeadError, d.Error)
		f.set(headerDeadCount, int64(d.Count))
		f.set(headerDeadAt, d.Time.UnixMilli())
	}
}

// Receipt is what is needed of a frame once it has been written.
type Receipt struct {
	Exchange, Key, UserID string
	Size                  int

	messageID string
	headers   amqp.Table
}

// Receipt returns f's receipt.
func (f *Frame) Receipt() Receipt {
	return Receipt{Exchange: f.Exchange, Key: f.Key, UserID: f.UserId, Size: len(f.Body), messageID: f.MessageId, headers: f.Headers}
}

// Is reports whether r is the broker's return of the frame.
func (t *Receipt) Is(r *amqp.Return) bool {
	return t.messageID == r.MessageId && t.Key == r.RoutingKey && t.Exchange == r.Exchange &&
		text(t.headers[headerID]) == text(r.Headers[headerID]) && Integer(t.headers[headerDue]) == Integer(r.Headers[headerDue])
}

func (f *Frame) set(name string, value any) {
	if f.Headers == nil {
		f.Headers = amqp.Table{}
	}
	f.Headers[name] = value
}

func (f *Frame) setText(name, value string) {
	if value != "" {
		f.set(name, value)
	}
}

func millis(d time.Duration) string {
	if d <= 0 {
		return ""
	}
	return strconv.FormatInt(route.Millis(d), 10)
}
