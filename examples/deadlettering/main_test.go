package main

import (
	"testing"

	"github.com/warren/warren/examples/internal/transcript"
)

func TestOffersOverflowAndExpire(t *testing.T) {
	transcript.Check(t, run,
		"the first offer left offers: maxlen",
		"the second offer left offers: expired",
		"the third offer left offers: expired")
}
