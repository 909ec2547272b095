package wire

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// readable reports whether s is text that a person can read and edit.
func readable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

// notA is the error to which package json adds the name of the field.
func notA(hint string) error {
	return &json.UnmarshalTypeError{Value: "value: " + hint, Type: reflect.TypeFor[string]()}
}

// jsonText is any bytes: a JSON string if they are readable, and otherwise {"base64": "…"}.
type jsonText string

func (t jsonText) MarshalJSON() ([]byte, error) {
	if readable(string(t)) {
		return marshal(string(t))
	}
	return append(base64.StdEncoding.AppendEncode([]byte(`{"base64":"`), []byte(t)), `"}`...), nil
}

func (t *jsonText) UnmarshalJSON(data []byte) error {
	switch {
	case data[0] == '"' && bytes.IndexByte(data, '\\') < 0:
		*t = jsonText(data[1 : len(data)-1])
		return nil
	case data[0] == '"' || data[0] == 'n':
		return json.Unmarshal(data, (*string)(t))
	}
	var binary map[string][]byte
	if json.Unmarshal(data, &binary) != nil || len(binary) != 1 || binary["base64"] == nil {
		return notA(`write a string, in which JSON has its quotes escaped, or {"base64": "…"}`)
	}
	*t = jsonText(binary["base64"])
	return nil
}

// jsonTime is RFC 3339 or, for years that it lacks, Unix seconds in a string. Clients that put
// milliseconds into an AMQP timestamp reach those years.
type jsonTime struct{ time.Time }

const (
	lastRFC3339 = 253402300799
	timeHint    = `write a time such as "2030-01-02T15:04:05Z"`
)

func formatTime(t time.Time) string {
	if seconds := t.Unix(); seconds < (time.Time{}).Unix() || seconds > lastRFC3339 {
		return strconv.FormatInt(seconds, 10)
	}
	return t.UTC().Format(time.RFC3339Nano)
}

func parseTime(s string) (time.Time, bool) {
	if t, err := time.Parse(time.RFC3339Nano, s); err == nil {
		return t.UTC(), true
	}
	seconds, err := strconv.ParseInt(s, 10, 64)
	return time.Unix(seconds, 0).UTC(), err == nil
}

func (t jsonTime) MarshalJSON() ([]byte, error) {
	return strconv.AppendQuote(nil, formatTime(t.Time)), nil
}

func (t *jsonTime) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	var ok bool
	if t.Time, ok = parseTime(strings.Trim(string(data), `"`)); !ok {
		return notA(timeHint)
	}
	return nil
}

// jsonDuration is a duration as Go writes it.
type jsonDuration time.Duration

func (d jsonDuration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

func (d *jsonDuration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return notA(`write a duration such as "1m30s"`)
	}
	*d = jsonDuration(parsed)
	return nil
}
