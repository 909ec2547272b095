// Package spell finds the name that was meant.
package spell

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
)

var separators = strings.NewReplacer("_", "", "-", "", " ", "")

// Nearest returns the choice that is most like name, and whether it is close enough to be meant.
func Nearest(name string, choices []string) (string, bool) {
	plain := func(s string) string {
		return separators.Replace(strings.ToLower(norm.NFKC.String(fmt.Sprintf("%.255s", s))))
	}
	name = plain(name)
	best, least := "", 1<<30
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(name, plain(choice)); distance < least {
			best, least = choice, distance
		}
	}
	return best, least <= max(2, len(name)/4)
}
