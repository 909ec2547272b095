package deadletter

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/wire"
)

// Letter is a dead or parked message. Anyone who can publish can write any of its fields.
type Letter struct {
	// ID is its message id, or else the id that warren gave it, if any.
	ID string
	// Exchange and Key are those that it was first published with.
	Exchange, Key  string
	Body           []byte
	IdempotencyKey string
	warren.Properties

	// Queue is the queue in which it died, or for which a parked retry is meant.
	Queue string
	// Reason is failed, undecodable or rejected from a consumer; rejected, expired, maxlen or
	// delivery_limit from the broker; parked; or empty if the message has no record of a death.
	Reason string
	// Error is the text of the handler's last error.
	Error string
	// Attempts counts the handler's attempts, or else how often the broker dead-lettered it.
	Attempts int
	// Time is when it died, or when a parked message was or will be due. It is zero if unknown.
	Time time.Time
}

const reasonParked = "parked"

func (q *Queue) letter(m *wire.Message) Letter {
	l := Letter{
		ID: m.ShownID(), Exchange: m.Exchange, Key: m.Key, Body: m.Body, IdempotencyKey: m.IdempotencyKey,
		Properties: warren.Properties(m.Properties),
	}
	switch d := m.Dead; {
	case q.name == Parked:
		l.Reason, l.Attempts, l.Time = reasonParked, m.Retries, m.Due
		if l.Error = "it names no destination"; m.To.Name != "" {
			l.Error = "not delivered to " + m.To.String()
		}
		if m.To.Queue {
			l.Queue = m.To.Name
		}
	case d != nil:
		l.Queue, l.Reason, l.Error, l.Attempts, l.Time = d.Queue, d.Reason, d.Error, d.Count, d.Time
	}
	return l
}

// Filter picks messages. One must meet every field that is set.
type Filter struct {
	// IDs lists message ids, warren's ids or idempotency keys.
	IDs []string
	// Error is a part of the error's text or of the reason, in any case.
	Error string
	// Key is the whole routing key.
	Key string
	// OlderThan and NewerThan bound the time since [Letter.Time]. A message without one meets neither.
	OlderThan, NewerThan time.Duration
}

func (f Filter) isZero() bool {
	return len(f.IDs) == 0 && f.Error == "" && f.Key == "" && f.OlderThan == 0 && f.NewerThan == 0
}

func (q *Queue) matcher(f Filter) (func(*wire.Message) bool, error) {
	if f.OlderThan < 0 || f.NewerThan < 0 {
		return nil, errors.New("an age may not be negative")
	}
	if slices.Contains(f.IDs, "") {
		return nil, errors.New("an id may not be empty")
	}
	ids := make(map[string]bool, len(f.IDs))
	for _, id := range f.IDs {
		ids[id] = true
	}
	now, part := time.Now(), strings.ToLower(f.Error)
	return func(m *wire.Message) bool {
		l := q.letter(m)
		age := now.Sub(l.Time)
		return (len(ids) == 0 || ids[m.ID] || ids[m.MessageID] || ids[m.IdempotencyKey]) &&
			(f.Key == "" || f.Key == m.Key) &&
			(part == "" || strings.Contains(strings.ToLower(l.Error), part) || strings.Contains(strings.ToLower(l.Reason), part)) &&
			(f.OlderThan == 0 || !l.Time.IsZero() && age > f.OlderThan) &&
			(f.NewerThan == 0 || !l.Time.IsZero() && age < f.NewerThan)
	}, nil
}
