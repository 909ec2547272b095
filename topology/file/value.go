package file

import (
	"encoding/base64"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.yaml.in/yaml/v3"

	"github.com/warren/warren/delay"
)

// scalar reports whether f is one value. A tag of no known kind is a key that began with "!".
func (d *decoder) scalar(f field, fix string) bool {
	ok := f.node.Kind == yaml.ScalarNode && !isNull(f.node) && strings.HasPrefix(f.node.ShortTag(), "!!")
	if !ok {
		d.wrong(f, fix)
	}
	return ok
}

// text returns a value as it was typed, so that 007, 1.10 and no are names like any other.
func (d *decoder) text(f field) string {
	d.scalar(f, `write text, in quotes if it is empty, null or begins with a sign, as in "#"`)
	return f.node.Value
}

func (d *decoder) choice(f field, choices ...string) string {
	if d.scalar(f, "use one of "+strings.Join(choices, ", ")) && !slices.Contains(choices, f.node.Value) {
		d.wrong(f, suggest(f.node.Value, choices))
	}
	return f.node.Value
}

func (d *decoder) flag(f field) bool {
	switch strings.ToLower(f.node.Value) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.wrong(f, "write true or false")
	}
	return false
}

var (
	wholeNumber = regexp.MustCompile(`^([-+]?\d+)(\.0+)?$`)
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	byteSize    = regexp.MustCompile(`^\d+ ?[kKMGT]i?B$`)
)

func (d *decoder) number(f field) int64 {
	match := wholeNumber.FindStringSubmatch(strings.ReplaceAll(f.node.Value, "_", ""))
	// 10.000 is ten thousand to half the world.
	if match != nil && len(match[2]) != len(".000") {
		if n, err := strconv.ParseInt(match[1], 10, 64); err == nil {
			return n
		}
	}
	d.wrong(f, "write a whole number of up to 18 digits, such as 10000")
	return 0
}

func (d *decoder) size(f field) int64 {
	if n, err := humanize.ParseBytes(f.node.Value); err == nil && n <= math.MaxInt64 && byteSize.MatchString(f.node.Value) {
		return int64(n)
	}
	return d.number(f)
}

func (d *decoder) duration(f field) time.Duration {
	if !d.scalar(f, "write a duration, such as 30m") {
		return 0
	}
	duration, err := delay.ParseDuration(f.node.Value)
	if err != nil {
		d.wrong(f, err.Error())
	}
	return duration
}

// table reads arguments, headers or a policy's definition.
func (d *decoder) table(f field) map[string]any {
	table := map[string]any{}
	for _, entry := range d.object(f.node, strconv.Quote(f.name)).fields {
		table[entry.name] = d.value(entry)
	}
	return table
}

// value reads a value of any type. Only what JSON calls a number is one: YAML alone would turn the
// postcode 01234 into 668, and a date into a timestamp that no header equals.
func (d *decoder) value(f field) any {
	n := f.node
	tagged := n.Style&yaml.TaggedStyle != 0
	var value any
	var err error
	switch tag := n.ShortTag(); {
	case n.Kind == yaml.MappingNode:
		return d.table(f)
	case n.Kind == yaml.SequenceNode:
		list := []any{}
		for _, entry := range d.list(f) {
			list = append(list, d.value(entry))
		}
		return list
	case tag == "!!null":
		return nil
	case tag == "!!bool":
		return d.flag(f)
	case tag == "!!binary":
		value, err = base64.StdEncoding.DecodeString(n.Value)
	case tag == "!!timestamp" && tagged:
		value, err = time.Parse(time.RFC3339, n.Value)
	case tag != "!!int" && tag != "!!float" || !jsonNumber.MatchString(n.Value):
		return d.text(f)
	case strings.ContainsAny(n.Value, ".eE"):
		value, err = strconv.ParseFloat(n.Value, 64)
	default:
		value, err = strconv.ParseInt(n.Value, 10, 64)
	}
	if err != nil {
		d.wrong(f, "it is malformed or too large; put it in quotes if it is text")
	}
	return value
}

// makeWhole turns 1000.0, as JSON tools write it, into the whole number that the broker insists on.
func makeWhole(table map[string]any, name string) {
	if n, ok := table[name].(float64); ok && math.Abs(n) < 1<<53 && n == math.Trunc(n) {
		table[name] = int64(n)
	}
}
