package main

import (
	"testing"

	"github.com/warren/warren/examples/internal/transcript"
)

func TestFailuresAreRetriedAndThenReachTheListener(t *testing.T) {
	transcript.Check(t, run,
		"busy@example.com, attempt 1: the server is busy",
		"busy@example.com, attempt 2: sent",
		"full@example.com, attempt 3: the mailbox is full",
		"dead after attempt 1: no address (the address is invalid)",
		"dead after attempt 3: full@example.com (the mailbox is full)")
}
