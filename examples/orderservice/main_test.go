package main

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/warrentest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestUnpaidOrderIsCancelledAndRestockedOnce(t *testing.T) {
	t.Parallel()
	url := warrentest.New(t).URL
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	const want = `kettle: ordered, paid: true
teapot: ordered, paid: false
teapot: sold out, so the order and its message are rolled back
kettle: paid, 0 in stock
teapot: cancelled, 1 in stock
`
	var out strings.Builder
	if err := run(ctx, url, &out); err != nil || out.String() != want {
		t.Errorf("got %v and\n%s", err, &out)
	}
}
