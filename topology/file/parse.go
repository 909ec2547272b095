package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decoder turns one file into values. It goes on after a problem, so as to report them all.
type decoder struct {
	name     string
	problems Problems
	reported map[Problem]bool
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// parse returns the file's one document, or nil after a problem.
func (d *decoder) parse(data []byte) *yaml.Node {
	if len(data) > maxSize {
		d.fail(0, "the file is over 16 MiB", "split it")
		return nil
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	text := lineEnds.Replace(string(data))
	number := 0
	for line := range strings.Lines(text) {
		if number++; err != nil || !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			d.fail(number, "this is neither UTF-8 nor UTF-16 with a byte-order mark", "save the file as UTF-8")
			return nil
		}
	}
	// YAML is not quite a superset of JSON: it refuses \/ and surrogate pairs.
	start := strings.TrimSpace(text)
	if start != "" && strings.EqualFold(filepath.Ext(d.name), ".json") || strings.HasPrefix(start, "{") && json.Valid([]byte(text)) {
		return d.parseJSON([]byte(text))
	}
	return d.parseYAML(text)
}

func (d *decoder) parseYAML(text string) *yaml.Node {
	var root *yaml.Node
	lines := &lineReader{text: text}
	for documents := yaml.NewDecoder(lines); ; {
		var document yaml.Node
		err := documents.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			d.failYAML(lines, err)
			return nil
		}
		if isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			d.fail(document.Line, "a second YAML document begins", "join the documents, or give each its own file")
			return nil
		}
		root = document.Content[0]
	}
	if root == nil {
		d.fail(0, "the file is empty", "list exchanges and queues in it")
		return nil
	}
	a := aliases{sizes: map[*yaml.Node]int{}}
	if a.measure(root); a.culprit != nil {
		d.fail(a.culprit.Line, fmt.Sprintf("aliases expand to more than %d values", maxAliased), "nest fewer aliases, and none inside its own anchor")
		return nil
	}
	return root
}

// aliases measures what aliases would add, in one pass and without expanding any.
type aliases struct {
	sizes   map[*yaml.Node]int
	added   int
	culprit *yaml.Node
}

func (a *aliases) measure(n *yaml.Node) int {
	if a.culprit != nil {
		return 0
	}
	if n.Kind == yaml.AliasNode {
		size, closed := a.sizes[n.Alias]
		if a.added += size; !closed || a.added > maxAliased {
			a.culprit = n
		}
		return size
	}
	size := 1 + len(n.Value)/64
	for _, child := range n.Content {
		size += a.measure(child)
	}
	if n.Anchor != "" {
		a.sizes[n] = size
	}
	return size
}

// parseJSON builds the tree that YAML would, with lines.
func (d *decoder) parseJSON(data []byte) *yaml.Node {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(data[:max(syntax.Offset-1, 0)], []byte("\n"))
		d.fail(line, fmt.Sprintf("invalid JSON (%v)", syntax), "mend it; JSON has one top value, double quotes, no comments and no comma before a closing bracket")
		return nil
	}
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	open := []*yaml.Node{{}}
	line, counted := 1, int64(0)
	for {
		token, err := tokens.Token()
		if err != nil { // the text is valid, so this is its end
			return open[0].Content[0]
		}
		line += bytes.Count(data[counted:tokens.InputOffset()], []byte("\n"))
		counted = tokens.InputOffset()
		if token == json.Delim('}') || token == json.Delim(']') {
			open = open[:len(open)-1]
			continue
		}
		n, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		parent.Content = append(parent.Content, n)
		switch token := token.(type) {
		case json.Delim:
			if n.Kind = yaml.SequenceNode; token == '{' {
				n.Kind = yaml.MappingNode
			}
			open = append(open, n)
		case string:
			n.Tag, n.Value, n.Style = "!!str", token, yaml.DoubleQuotedStyle
		case nil:
			n.Value = "null"
		default:
			n.Value = fmt.Sprint(token)
		}
	}
}
