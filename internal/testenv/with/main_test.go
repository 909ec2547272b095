//go:build linux || darwin

package main

import (
	"errors"
	"io/fs"
	"testing"
)

func TestCommandGetsTheServersAndItsStatusIsReturned(t *testing.T) {
	t.Setenv("WARREN_TEST_URL", "amqp://given.invalid")
	t.Setenv("WARREN_TEST_MANAGEMENT_URL", "http://given.invalid")
	t.Setenv("WARREN_URL", "amqp://production.invalid")
	for script, want := range map[string]int{
		`[ "$WARREN_URL $WARREN_MANAGEMENT_URL" = "amqp://given.invalid http://given.invalid" ]`: 0,
		"exit 7":     7,
		"kill -9 $$": 137,
	} {
		if got, err := run(&servers{}, []string{"sh", "-c", script}); got != want || err != nil {
			t.Errorf("%s: got %d, %v, want %d", script, got, err, want)
		}
	}
	if got, err := run(&servers{}, []string{t.TempDir() + "/missing"}); got != 127 || !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing command: got %d, %v", got, err)
	}
}
