package retry

import (
	"errors"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/warren/warren/internal/route"
)

// Permanent marks err as one that no further attempt can mend, so the message is dead-lettered at
// once. It returns nil for nil, and is the same mark as [backoff.Permanent].
func Permanent(err error) error { return backoff.Permanent(err) }

// After marks err with the wait before the next attempt, in place of the policy's.
// The attempt counts, so the last one still dead-letters. It returns nil for nil.
func After(wait time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &waitError{error: err, wait: wait}
}

// Postpone has the message come back after wait without using up an attempt, for when it could
// not be tried at all. The reason may be nil.
func Postpone(wait time.Duration, reason error) error {
	if reason == nil {
		reason = errors.New("postponed")
	}
	return &waitError{error: reason, wait: wait, free: true}
}

type waitError struct {
	error
	wait time.Duration
	free bool
}

func (e *waitError) Unwrap() error { return e.error }

// Action is what becomes of a message after its handler has returned.
type Action string

// The actions.
const (
	Ack    Action = "ack"
	Retry  Action = "retry"
	Wait   Action = "wait" // come back without having used an attempt
	GiveUp Action = "give up"
)

// Decision is an action and, for Retry and Wait, how long the broker holds the message.
type Decision struct {
	Action Action
	After  time.Duration
}

// Decide tells what a consumer with this policy does when the given attempt, counted from 1,
// returns err. It needs no broker, so a handler's unit test can use it.
func (p Policy) Decide(attempt int, err error) Decision {
	if err == nil {
		return Decision{Action: Ack}
	}
	if _, permanent := errors.AsType[*backoff.PermanentError](err); permanent {
		return Decision{Action: GiveUp}
	}
	wait, again := p.Next(attempt)
	if chosen, ok := errors.AsType[*waitError](err); ok {
		wait = min(max(chosen.wait, 0), route.LongestTTL)
		if chosen.free {
			return Decision{Wait, wait}
		}
	}
	if !again {
		return Decision{Action: GiveUp}
	}
	return Decision{Retry, wait}
}
