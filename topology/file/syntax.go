package file

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// lineReader hands out one line at a time, so that it shows how far a parser has got.
type lineReader struct {
	text string
	read int
}

func (r *lineReader) Read(p []byte) (int, error) {
	rest := r.text[r.read:min(r.read+len(p), len(r.text))]
	if r.read == len(r.text) {
		return 0, io.EOF
	}
	if i := strings.IndexByte(rest, '\n'); i >= 0 {
		rest = rest[:i+1]
	}
	r.read += len(rest)
	return copy(p, rest), nil
}

var yamlError = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`)

// yamlReason returns why text is not YAML, or "EOF" if it is.
func yamlReason(text string) string {
	for documents := yaml.NewDecoder(strings.NewReader(text)); ; {
		if err := documents.Decode(new(yaml.Node)); err != nil {
			return yamlError.FindStringSubmatch(err.Error())[2]
		}
	}
}

// failYAML reports a syntax error at its line. The library names no line for some errors, and for
// others the start of the enclosing list, which may be far up. So this starts where the parser
// stopped reading, and drops lines for as long as the rest fails in the same way.
func (d *decoder) failYAML(r *lineReader, err error) {
	match := yamlError.FindStringSubmatch(err.Error())
	text, reason := strings.TrimRight(r.text[:r.read], "\n"), match[2]
	if opened, _ := strconv.Atoi(match[1]); opened > 0 && strings.Contains(reason, "end of stream") {
		// The line of an open quote is right, but for one on the first line, which is put past the last.
		if opened > strings.Count(text, "\n")+1 {
			opened = 1
		}
		text = strings.Join(strings.SplitN(text, "\n", opened+1)[:opened], "\n")
	}
	start := strings.LastIndexByte(text, '\n') + 1
	for budget := maxSize; budget > 0 && start > 0 && yamlReason(text[:start]) == reason; budget -= len(text) {
		text = text[:start-1]
		start = strings.LastIndexByte(text, '\n') + 1
	}
	// After a no-break space, "name: a" is plain text, and only the next line fails.
	if above := strings.LastIndexByte(text[:max(start-1, 0)], '\n') + 1; strings.Contains(text[above:start], ":\u00a0") {
		text, start = text[:start-1], above
	}
	d.fail(strings.Count(text, "\n")+1, fmt.Sprintf("invalid YAML (%.200s)", reason), yamlFix(reason, text[start:]))
}

var beginsWithSign = regexp.MustCompile("[:,\\[-] *[*#@%&!|>`]")

func yamlFix(reason, line string) string {
	switch {
	case strings.HasPrefix(line, "```"):
		return "remove the Markdown fence"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "indent with spaces, not tabs"
	case strings.ContainsAny(line, "\u00a0\u3000"):
		return "replace the no-break or wide spaces with plain ones"
	case strings.Contains(reason, "control characters"):
		return "remove them"
	case strings.Contains(reason, "escape"):
		return `put text that has a \ in single quotes`
	case strings.Contains(reason, "unknown anchor"):
		return "define the anchor above its first use, or quote text that begins with *"
	case strings.Contains(reason, "end of stream"):
		return "close the quote"
	case strings.Contains(reason, "depth"):
		return "nest less deeply"
	case beginsWithSign.MatchString(line) && !strings.Contains(reason, "expected key") && !strings.Contains(reason, "'-'"):
		return `quote text that begins with a sign, as in "*.paid" or "#"`
	case strings.Contains(reason, "expected ','"):
		return "close the bracket, or add the missing comma"
	}
	return `line it up with its neighbours, write each field here and above as "name: value", and quote text that has ": " in it`
}
