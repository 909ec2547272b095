// Package await lets a test wait for something without guessing how long it takes.
// Its functions fail with t.Fatal, so call them from the test's own goroutine.
package await

import (
	"testing"
	"time"
)

// Timeout is how long a wait may last. It is generous because only a failing test uses it up.
const Timeout = time.Minute

// Until polls done until it returns true, and fails the test, naming what, after Timeout.
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	Within(t, Timeout, what, done)
}

// Within is Until with another limit, for the few things that may take over a minute.
func Within(t testing.TB, limit time.Duration, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting for: %s", limit, what)
		}
		time.Sleep(pause)
	}
}

// Receive returns the next value of ch, or the zero value when ch is closed.
// It fails the test after Timeout.
func Receive[T any](t testing.TB, ch <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-ch:
	case <-time.After(Timeout):
		t.Fatalf("gave up after %v waiting to receive from a %T", Timeout, ch)
	}
	return value
}
