package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

// Severity is how bad a finding is.
type Severity string

// The severities.
const (
	// Error means that the topology cannot be declared, or loses or strands messages.
	Error Severity = "error"
	// Warning means that it may well not do what was meant.
	Warning Severity = "warning"
)

// Finding is one thing that is wrong with a topology.
type Finding struct {
	Severity Severity `json:"severity"`
	// Rule is invalid, cycle, dead-end, binding, name, argument, restart or policy.
	Rule string `json:"rule"`
	// File and Line are zero for a topology that was built in Go.
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
	Text string `json:"text"`
	Fix  string `json:"fix"`
}

func (f Finding) String() string {
	text := fmt.Sprintf("%s: %s: %s", f.Severity, f.Text, f.Fix)
	if f.File == "" {
		return text
	}
	return fmt.Sprintf("%s:%d: %s", f.File, f.Line, text)
}

// Findings are in the order of their lines.
type Findings []Finding

// Errors counts the findings that are errors.
func (fs Findings) Errors() int {
	n := 0
	for _, f := range fs {
		if f.Severity == Error {
			n++
		}
	}
	return n
}

// Lint finds what cannot be declared, dead-letter cycles, dead letters and bindings that lead
// nowhere, arguments that are ignored or refused, paths that a restart would cut, and policies
// that break warren's own queues. Of a file with several vhosts it checks each.
func Lint(p topology.Part) Findings {
	parts := []topology.Part{p}
	if f, ok := p.(*file.File); ok && len(f.Vhosts) > 1 {
		parts = nil
		for _, vhost := range f.Vhosts {
			if one, err := f.ForVhost(vhost); err == nil {
				parts = append(parts, one)
			}
		}
	}
	l := linter{findings: Findings{}}
	for _, part := range parts {
		l.model = newModel(part)
		l.invalid()
		users := l.users()
		for _, n := range users {
			l.name(n)
			l.bindings(n)
			l.arguments(n)
			l.restart(n)
		}
		l.deadLetters(users)
		l.policies()
	}
	slices.SortStableFunc(l.findings, func(a, b Finding) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) })
	return l.findings
}

type linter struct {
	*model
	findings Findings
}

func (l *linter) report(severity Severity, rule, where, text, fix string) {
	f := Finding{Severity: severity, Rule: rule, File: where, Text: text, Fix: fix}
	if i := strings.LastIndex(where, ":"); i >= 0 {
		if line, err := strconv.Atoi(where[i+1:]); err == nil {
			f.File, f.Line = where[:i], line
		}
	}
	l.findings = append(l.findings, f)
}

// invalid reports what stops a declare. Such a problem's text ends in its fix.
func (l *linter) invalid() {
	for _, p := range l.problems {
		text, fix := p.Text, "correct it"
		if i := strings.LastIndex(text, ": "); i >= 0 {
			text, fix = text[:i], text[i+2:]
		}
		if p.Subject != (route.Dest{}) {
			text = fmt.Sprintf("%s: %s", p.Subject, text)
		}
		l.report(Error, "invalid", p.Where, text, fix)
	}
}

// few names the first nodes of a list.
func few(nodes []*node) string {
	const shown = 3
	var names []string
	for _, n := range nodes[:min(len(nodes), shown)] {
		names = append(names, n.String())
	}
	if len(nodes) > shown {
		names = append(names, fmt.Sprintf("and %d more", len(nodes)-shown))
	}
	return strings.Join(names, ", ")
}
