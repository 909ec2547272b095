// Package wire is the format of a message on the broker: which headers warren writes, how it
// reads them back, and what it refuses to send. Headers are stored on brokers, so their names and
// meanings never change.
package wire

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warren/warren/internal/route"
)

// warren's headers. None begins with x-, which a headers exchange would ignore.
const (
	prefix = "warren-"

	// HeaderTo holds a delayed message's destination; alternate exchanges match it to park the message.
	HeaderTo = prefix + "to"

	headerID             = prefix + "id"
	headerIdempotencyKey = prefix + "idempotency-key"
	headerDue            = prefix + "due"
	headerExchange       = prefix + "exchange"
	headerKey            = prefix + "key"
	headerRetries        = prefix + "retries"
	headerRetryQueue     = prefix + "retry-queue"
	headerSchedule       = prefix + "schedule"
	headerVersion        = prefix + "version"
	headerExpiration     = prefix + "expiration"
	headerUserID         = prefix + "user-id"
	headerPriority       = prefix + "priority"
	headerDeadQueue      = prefix + "dead-queue"
	headerDeadReason     = prefix + "dead-reason"
	headerDeadError      = prefix + "dead-error"
	headerDeadCount      = prefix + "dead-count"
	headerDeadAt         = prefix + "dead-at"
)

// Properties are the AMQP properties. The root package has the documented twin that users see.
type Properties struct {
	Headers         map[string]any
	ContentType     string
	ContentEncoding string
	Transient       bool
	Priority        uint8
	CorrelationID   string
	ReplyTo         string
	Expiration      time.Duration
	MessageID       string
	Timestamp       time.Time
	Type            string
	UserID          string
	AppID           string
}

// Message is a message apart from its route. Headers holds the user's headers alone.
type Message struct {
	Exchange, Key string // where it was first published
	Body          []byte
	Properties

	ID             string // warren's own id; empty on another client's message until warren copies it
	IdempotencyKey string
	Due            time.Time
	To             route.Dest // where a received message was headed while it was delayed

	Retries    int // failed attempts so far, which count only on RetryQueue
	RetryQueue string

	Schedule string // the key and version of a booking
	Version  int64

	Dead    *Death
	Returns int // how often the queue has taken this delivery back; never sent
}

// Death says why a message left a queue unhandled.
type Death struct {
	Queue         string
	Reason        string
	Error         string
	Count         int
	Time          time.Time
	Exchange, Key string
}

// The reasons that warren gives. The broker's are rejected, expired, maxlen and delivery_limit.
const (
	ReasonFailed      = "failed"
	ReasonUndecodable = "undecodable"
	ReasonRejected    = "rejected"
)

const (
	idMark   = "w1-"
	idRandom = 20
)

var (
	idStem    = idMark + rand.Text()[:idRandom] + "-"
	idCounter atomic.Uint64
)

// NewID returns an id that no other message has. Its form tells it from other clients' ids.
func NewID() string {
	var buf [40]byte
	return string(strconv.AppendUint(append(buf[:0], idStem...), idCounter.Add(1), 36))
}

func isID(text string) bool {
	return len(text) > len(idStem) && strings.HasPrefix(text, idMark) && text[len(idStem)-1] == '-'
}

// longestError bounds a dead letter's error text, which has to share one frame with all other headers.
const longestError = 2000

// ErrorText returns err's text, cut to fit a header.
func ErrorText(err error) string {
	text := err.Error()
	if len(text) > longestError {
		text = text[:longestError] + "… (cut)"
	}
	return strings.ToValidUTF8(text, "")
}

// ShownID returns the id by which people know the message: its message id, or else warren's.
func (m *Message) ShownID() string {
	if m.MessageID != "" {
		return m.MessageID
	}
	return m.ID
}
