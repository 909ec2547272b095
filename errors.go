package warren

import "github.com/warren/warren/internal/fault"

// A publish that is not confirmed ends with exactly one of the first three. Test with [errors.Is].
var (
	// ErrRefused means that the message was not taken: it is invalid, the broker rejected it, or
	// the context ended before it was sent.
	ErrRefused = fault.ErrRefused
	// ErrUnroutable means that no queue is bound for the message.
	ErrUnroutable = fault.ErrUnroutable
	// ErrUnknown means that the message was sent, but the context ended or the connection was closed
	// before its confirm. It may still arrive, so send it again under the same idempotency key.
	ErrUnknown = fault.ErrUnknown

	// ErrBlocked accompanies the above while a memory or disk alarm keeps the broker from reading.
	ErrBlocked = fault.ErrBlocked
	// ErrClosed means that [Conn.Close] was called.
	ErrClosed = fault.ErrClosed
)

// BrokerError is an error that the broker sent. Its fields are Code, the AMQP reply code such as
// 403, 404 or 406, and Reason, the broker's text. Find it with [errors.As].
type BrokerError = fault.BrokerError
