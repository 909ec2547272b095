// Package fault holds the errors that the root package exports, below everything that returns them.
package fault

import (
	"errors"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

// See the root package for what each means.
var (
	ErrRefused    = errors.New("message refused")
	ErrUnroutable = errors.New("message unroutable")
	ErrUnknown    = errors.New("outcome unknown")
	ErrBlocked    = errors.New("the broker blocks publishers")
	ErrClosed     = errors.New("the connection is closed")
	// ErrInvalid is a refusal that sending the same message again cannot mend.
	ErrInvalid = fmt.Errorf("%w", ErrRefused)
)

// BrokerError is an error that the broker sent.
type BrokerError struct {
	// Code is the AMQP reply code, such as 403, 404 or 406.
	Code int
	// Reason is the broker's text.
	Reason string
}

func (e *BrokerError) Error() string {
	return fmt.Sprintf("the broker answered %d %s", e.Code, e.Reason)
}

// FromAMQP turns the client's report of a broker's error into a BrokerError, and leaves others alone.
func FromAMQP(err error) error {
	if e, ok := errors.AsType[*amqp.Error](err); ok && e != nil && e.Server {
		return &BrokerError{Code: e.Code, Reason: e.Reason}
	}
	return err
}

// Code returns the broker's reply code in err, or 0.
func Code(err error) int {
	if e, ok := errors.AsType[*BrokerError](err); ok {
		return e.Code
	}
	return 0
}

// Invalid marks err as a refusal that no later attempt can mend.
func Invalid(err error) error { return fmt.Errorf("%w: %w", ErrInvalid, err) }
