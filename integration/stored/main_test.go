// Package stored_test holds samples of what version 1 leaves on brokers, in stores and in files.
// A sample is never edited: a changed format gets new samples beside the old ones, which must still open.
package stored_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const frozen = "this is a stored format: a change needs a new version with a migration, see CONTRIBUTING.md"

func sample(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// sameLines shows only the lines that one side lacks.
func sameLines(t *testing.T, v1, today []string) {
	t.Helper()
	var diff []string
	for mark, sides := range map[string][2][]string{"v1:    ": {v1, today}, "today: ": {today, v1}} {
		for _, line := range sides[0] {
			if line != "" && !slices.Contains(sides[1], line) {
				diff = append(diff, mark+line)
			}
		}
	}
	if slices.Sort(diff); len(diff) > 0 {
		t.Errorf("%s\n%s", frozen, strings.Join(diff, "\n"))
	}
}
