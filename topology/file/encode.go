package file

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.yaml.in/yaml/v3"
)

// encoder builds the tree of a file, and collects what cannot be written.
type encoder struct {
	subject string
	errs    []error
}

func (e *encoder) fail(text string) { e.errs = append(e.errs, fmt.Errorf("%s: %s", e.subject, text)) }

type mapping struct {
	*yaml.Node
	e *encoder
}

func (e *encoder) mapping(style yaml.Style) mapping {
	return mapping{&yaml.Node{Kind: yaml.MappingNode, Style: style}, e}
}

func (m mapping) set(name string, value any) {
	m.Content = append(m.Content, m.e.node(name), m.e.node(value))
}

func (m mapping) flag(name string, on bool) {
	if on {
		m.set(name, true)
	}
}

func (m mapping) list(name string, entries []*yaml.Node) {
	if len(entries) > 0 {
		m.set(name, &yaml.Node{Kind: yaml.SequenceNode, Content: entries})
	}
}

var plainText = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]*$`)

// node takes a node, or a value in the wire's types.
func (e *encoder) node(value any) *yaml.Node {
	scalar := func(tag, text string, style yaml.Style) *yaml.Node {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: tag, Value: text, Style: style}
	}
	switch v := value.(type) {
	case *yaml.Node:
		return v
	case nil:
		return scalar("!!null", "null", 0)
	case string:
		if !utf8.ValidString(v) {
			e.fail(fmt.Sprintf("%q is not UTF-8, so a file cannot hold it: change it", v))
		}
		if plainText.MatchString(v) {
			return scalar("!!str", v, 0) // the encoder quotes what would read as a number
		}
		return scalar("!!str", v, yaml.DoubleQuotedStyle)
	case bool, int8, int16, int32, int64, uint8, uint16, uint32:
		return scalar("", fmt.Sprint(v), 0)
	case float32, float64:
		text := strconv.FormatFloat(reflect.ValueOf(v).Float(), 'g', -1, 64)
		if !strings.ContainsAny(text, ".e") {
			text += ".0"
		}
		if jsonNumber.MatchString(text) {
			return scalar("", text, 0)
		}
	case []byte:
		return scalar("!!binary", base64.StdEncoding.EncodeToString(v), yaml.TaggedStyle|yaml.DoubleQuotedStyle)
	case time.Time:
		return scalar("!!timestamp", v.UTC().Format(time.RFC3339), yaml.TaggedStyle|yaml.DoubleQuotedStyle)
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for _, item := range v {
			list.Content = append(list.Content, e.node(item))
		}
		return list
	case amqp.Table:
		return e.node(map[string]any(v))
	case map[string]any:
		m := e.mapping(yaml.FlowStyle)
		for _, name := range slices.Sorted(maps.Keys(v)) {
			m.set(name, v[name])
		}
		return m.Node
	}
	e.fail(fmt.Sprintf("a file cannot hold the %T %[1]v: use text or a finite number", value))
	return scalar("!!null", "null", 0)
}

func appendJSON(out *bytes.Buffer, n *yaml.Node) error {
	switch {
	case n.Style&yaml.TaggedStyle != 0:
		return fmt.Errorf("JSON cannot hold the argument %s %s: write YAML", n.Tag, n.Value)
	case n.Tag == "!!str":
		text := json.NewEncoder(out)
		text.SetEscapeHTML(false)
		return text.Encode(n.Value)
	case n.Kind == yaml.ScalarNode:
		out.WriteString(n.Value)
		return nil
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out.WriteByte(brackets[0])
	for i, child := range n.Content {
		if i > 0 {
			out.WriteByte(separators[i%2])
		}
		if err := appendJSON(out, child); err != nil {
			return err
		}
	}
	out.WriteByte(brackets[1])
	return nil
}
