// Package transcript runs an example in a test, and checks what it prints.
package transcript

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/warrentest"
)

// Check runs the example in a fresh vhost, and fails the test unless it prints the texts in this order.
func Check(t *testing.T, run func(ctx context.Context, url string, out io.Writer) error, texts ...string) {
	t.Helper()
	url := warrentest.New(t).URL
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	var out strings.Builder
	if err := run(ctx, url, &out); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	rest := out.String()
	for _, text := range texts {
		var found bool
		if _, rest, found = strings.Cut(rest, text); !found {
			t.Fatalf("%q is missing or out of order in:\n%s", text, &out)
		}
	}
}
