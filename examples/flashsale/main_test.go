package main

import (
	"testing"

	"github.com/warren/warren/examples/internal/transcript"
)

func TestTheFirstBuyersGetOneItemEach(t *testing.T) {
	transcript.Check(t, run, "105 clicks are queued", "buyer 1\n", "buyer 2\n", "buyer 3\n", "buyer 4\n", "buyer 5\n", "95 buyers came too late")
}
