package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/warrentest"
)

func TestAReminderWaitsAWeekWithNoProcessRunning(t *testing.T) {
	const week = 7 * 24 * time.Hour
	broker, at := warrentest.New(t), time.Now().Add(week).Truncate(time.Second)
	if err := signUp(t.Context(), broker.URL, io.Discard, at); err != nil {
		t.Fatal(err)
	}
	if pending := broker.Pending(); len(pending) != 1 || pending[0].Queue != "reminders" || !pending[0].Due.Equal(at) {
		t.Fatalf("pending: %+v", pending)
	}
	broker.Advance(week)
	var out strings.Builder
	if err := remind(t.Context(), broker.URL, &out); err != nil || out.String() != "to user 17: finish your profile\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}
}
