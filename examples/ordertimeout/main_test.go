package main

import (
	"bufio"
	"io"
	"testing"
	"time"

	"github.com/warren/warren/warrentest"
)

func TestOnlyTheUnpaidOrderIsCancelledAfterThirtyMinutes(t *testing.T) {
	broker := warrentest.New(t)
	printed, out := io.Pipe()
	defer printed.Close()
	go func() { out.CloseWithError(run(t.Context(), broker.URL, out, 30*time.Minute)) }()
	lines := bufio.NewScanner(printed)
	expect := func(want string) {
		t.Helper()
		if lines.Scan(); lines.Text() != want || lines.Err() != nil {
			t.Fatalf("got %q (%v), want %q", lines.Text(), lines.Err(), want)
		}
	}
	expect("order 1001 is placed, to be paid within 30m")
	expect("order 1002 is placed, to be paid within 30m")
	expect("order 1001 is paid")

	broker.Advance(25 * time.Minute)
	if pending := broker.Pending(); len(pending) != 2 {
		t.Fatalf("after 25 minutes, %d of 2 timeouts still wait", len(pending))
	}
	broker.Advance(5 * time.Minute)
	expect("order 1002 is cancelled")
	expect("")
}
