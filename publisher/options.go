package publisher

import (
	"cmp"
	"maps"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/compose"
)

// Option adjusts one message or, given to [New], every message. A later option wins.
type Option func(*compose.Draft)

// After delivers the message once d has passed, and never before. Zero or less means now.
func After(d time.Duration) Option {
	return func(m *compose.Draft) { m.Delay, m.Due = d, time.Time{} }
}

// At delivers the message at t, and never before. A time in the past means now.
// A fixed chain cannot keep a time; use [After] there.
func At(t time.Time) Option { return func(m *compose.Draft) { m.Delay, m.Due = 0, t } }

// IdempotencyKey names the message's effect. Of the messages that reach a queue with the same
// key, exchange, routing key and type, a consumer handles one. Without it, only copies of this very
// publish count as duplicates.
func IdempotencyKey(key string) Option { return func(m *compose.Draft) { m.IdempotencyKey = key } }

// Header sets one header. Names that begin with warren- are reserved.
func Header(name string, value any) Option {
	return func(m *compose.Draft) {
		if m.Headers == nil {
			m.Headers = map[string]any{}
		}
		m.Headers[name] = value
	}
}

// Expiration drops or dead-letters the message once it has waited for d in a queue.
// It cannot be combined with a delay.
func Expiration(d time.Duration) Option { return Properties(warren.Properties{Expiration: d}) }

// Priority sets the priority, for queues that honour one.
func Priority(p uint8) Option { return func(m *compose.Draft) { m.Priority = p } }

// CorrelationID sets the correlation id.
func CorrelationID(id string) Option { return func(m *compose.Draft) { m.CorrelationID = id } }

// Properties sets every AMQP property that is not zero in p, and adds p's headers.
func Properties(p warren.Properties) Option {
	return func(m *compose.Draft) {
		if m.Headers == nil {
			m.Headers = maps.Clone(p.Headers)
		} else {
			maps.Copy(m.Headers, p.Headers)
		}
		m.ContentType = cmp.Or(p.ContentType, m.ContentType)
		m.ContentEncoding = cmp.Or(p.ContentEncoding, m.ContentEncoding)
		m.Transient = p.Transient || m.Transient
		m.Priority = cmp.Or(p.Priority, m.Priority)
		m.CorrelationID = cmp.Or(p.CorrelationID, m.CorrelationID)
		m.ReplyTo = cmp.Or(p.ReplyTo, m.ReplyTo)
		m.Expiration = cmp.Or(p.Expiration, m.Expiration)
		m.MessageID = cmp.Or(p.MessageID, m.MessageID)
		m.Timestamp = cmp.Or(p.Timestamp, m.Timestamp)
		m.Type = cmp.Or(p.Type, m.Type)
		m.UserID = cmp.Or(p.UserID, m.UserID)
		m.AppID = cmp.Or(p.AppID, m.AppID)
	}
}

// Codec encodes the body with c in place of JSON.
func Codec(c warren.Codec) Option { return func(m *compose.Draft) { m.Codec = c } }

// MayDrop lets the broker discard an immediate message that no queue is bound for, as suits an
// event that may have no listeners. Without it that is [warren.ErrUnroutable].
func MayDrop() Option { return func(m *compose.Draft) { m.MayDrop = true } }

// Settings is what a list of options asks for.
type Settings struct {
	// After or At is the delay, whichever was given last.
	After          time.Duration
	At             time.Time
	IdempotencyKey string
	warren.Properties
}

// Inspect reads options without a broker, so that a unit test can check what its code would publish.
func Inspect(opts ...Option) Settings {
	var m compose.Draft
	compose.Apply(&m, opts)
	return Settings{After: m.Delay, At: m.Due, IdempotencyKey: m.IdempotencyKey, Properties: warren.Properties(m.Properties)}
}
