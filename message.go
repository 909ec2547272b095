package warren

import "time"

// Properties are a message's AMQP properties. Text fields hold up to 255 bytes.
type Properties struct {
	// Headers may hold strings, numbers, bools, times, []byte, and lists and maps of these.
	// Received headers are without warren's own and the broker's bookkeeping.
	Headers         map[string]any
	ContentType     string
	ContentEncoding string
	// Transient lets a classic queue lose the message in a broker restart.
	Transient     bool
	Priority      uint8
	CorrelationID string
	ReplyTo       string
	// Expiration drops or dead-letters the message once it has waited this long in a queue.
	Expiration time.Duration
	// MessageID is a unique id of warren's making unless the publisher sets one.
	MessageID string
	// Timestamp keeps whole seconds.
	Timestamp time.Time
	Type      string
	// UserID must be the publisher's own login; the broker checks it.
	UserID string
	AppID  string
}

// Codec turns bodies into bytes and back. Without one, []byte and string pass through and every
// other type is JSON.
type Codec interface {
	ContentType() string
	// Marshal encodes the publisher's body.
	Marshal(body any) ([]byte, error)
	// Unmarshal decodes into a non-nil pointer: the handler's body if its type is a pointer, as
	// protobuf messages are, and otherwise a pointer to it.
	Unmarshal(data []byte, body any) error
}
