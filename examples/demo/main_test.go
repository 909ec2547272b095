package main

import (
	"testing"

	"github.com/warren/warren/examples/internal/transcript"
)

func TestTheTimelineTellsEveryStory(t *testing.T) {
	transcript.Check(t, run,
		"order 1002 is paid", "order 1001 is still unpaid: cancelled", "order 1002 was paid: left alone",
		"attempt 1 fails", "attempt 2 fails", "attempt 3 succeeds",
		"invoice 2002 is charged", "its duplicate is dropped",
		"attempt 3 panics", "in demo.invoices.dead after 3 attempts", "Done.")
}
