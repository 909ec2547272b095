package file

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/warren/warren/topology/internal/spell"
)

// mostProblems bounds the report on a file that is something else altogether.
const mostProblems = 1000

// Problem is one reason why a file cannot be read.
type Problem struct {
	File string `json:"file"`
	// Line counts from 1. It is 0 for a problem of the whole file.
	Line int    `json:"line"`
	Text string `json:"text"`
	Fix  string `json:"fix"`
}

func (p Problem) Error() string {
	if p.Line == 0 {
		return fmt.Sprintf("%s: %s: %s", p.File, p.Text, p.Fix)
	}
	return fmt.Sprintf("%s:%d: %s: %s", p.File, p.Line, p.Text, p.Fix)
}

// Problems is all that is wrong with a file, up to 1,000, by line. Find it with [errors.As].
type Problems []Problem

func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.Error()
	}
	return strings.Join(lines, "\n")
}

func (d *decoder) fail(line int, text, fix string) {
	if p := (Problem{d.name, line, text, fix}); !d.reported[p] && len(d.problems) < mostProblems {
		d.reported[p] = true // an anchor's fault is met once for each alias
		d.problems = append(d.problems, p)
	}
}

// suggest returns the fix for a name that is none of the choices.
func suggest(name string, choices []string) string {
	near, ok := spell.Nearest(name, choices)
	if ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	return fmt.Sprintf("the nearest is %q; use one of %s", near, strings.Join(choices, ", "))
}

// some quotes the first few names.
func some(names []string) string { return someOf(names, len(names)) }

const shown = 10

// someOf is some for a list that is cut short.
func someOf(names []string, total int) string {
	var quoted []string
	for _, name := range names[:min(len(names), shown)] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if total > shown {
		quoted = append(quoted, fmt.Sprintf("and %d more", total-shown))
	}
	return strings.Join(quoted, ", ")
}
