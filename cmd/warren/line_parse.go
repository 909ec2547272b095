package main

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// parseLine reads one line of publish --jsonl over the flags' defaults.
func parseLine(text []byte, defaults messageLine) (l messageLine, body []byte, err error) {
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return l, nil, errors.New("this is neither UTF-8 nor UTF-16 with a byte-order mark: save the input as UTF-8")
	}
	if text[0] != '{' {
		return l, nil, errors.New(`this is not a JSON object: write each message on one line, as in {"key": "k", "body": "text"}`)
	}
	l = defaults
	// The decoder would write through the pointers and the map, and the rest exclude each other.
	l.Exchange, l.ContentType, l.Headers, l.Queue, l.After, l.At = nil, nil, nil, "", "", ""
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	decoder.UseNumber()
	if err := decoder.Decode(&l); err != nil {
		return l, nil, explainLine(err)
	}
	if decoder.InputOffset() < int64(len(text)) {
		return l, nil, errors.New("text follows the JSON object: write one object a line, with no comma after it")
	}
	if l.Queue != "" && l.Exchange != nil {
		return l, nil, errors.New(`"exchange" and "queue" are both given: keep one`)
	}
	l.Exchange, l.Queue = cmp.Or(l.Exchange, defaults.Exchange), cmp.Or(l.Queue, defaults.Queue)
	if l.After == "" && l.At == "" {
		l.After, l.At = defaults.After, defaults.At
	}
	if _, err := typedNumbers(l.Headers); err != nil {
		return l, nil, err
	}
	if own := l.Headers; len(defaults.Headers) > 0 {
		l.Headers = maps.Clone(defaults.Headers)
		maps.Copy(l.Headers, own)
	}
	body, contentType, err := l.decodeBody()
	l.ContentType = cmp.Or(l.ContentType, defaults.ContentType, &contentType)
	return l, body, err
}

func (l *messageLine) decodeBody() (body []byte, contentType string, err error) {
	switch {
	case l.Body != nil && l.BodyBase64 != nil:
		return nil, "", errors.New(`"body" and "body_base64" are both given: keep one`)
	case l.BodyBase64 != nil:
		return l.BodyBase64, typeOf(l.BodyBase64), nil
	case l.Body == nil:
		return nil, "", errors.New(`"body" is missing: write "body": "" for an empty one`)
	case l.Body[0] != '"':
		return l.Body, jsonType, nil
	}
	var text string
	err = json.Unmarshal(l.Body, &text)
	return []byte(text), "text/plain", err
}

// typedNumbers replaces each json.Number within value by an integer if it is one, or else a float.
func typedNumbers(value any) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			value, err = v.Float64()
		} else {
			value, err = v.Int64()
		}
		if err != nil {
			return nil, fmt.Errorf("the number %.40s is too large for a header: put it in quotes", v)
		}
	case []any:
		for i := range v {
			if v[i], err = typedNumbers(v[i]); err != nil {
				break
			}
		}
	case map[string]any:
		for name := range v {
			if v[name], err = typedNumbers(v[name]); err != nil {
				break
			}
		}
	}
	return value, err
}

// explainLine puts the decoder's complaint in the terms of the line.
func explainLine(err error) error {
	// encoding/json has no type for this error.
	if quoted, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		name, _ := strconv.Unquote(quoted)
		name = name[:min(len(name), 64)]
		return fmt.Errorf("unknown field %q: the nearest is %q, and a message's own fields go inside \"body\"", name, nearestField(name))
	}
	if _, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return fmt.Errorf(`"body_base64": %w`, err)
	}
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return fmt.Errorf("malformed JSON: %w; each message is one object on one line", err)
	}
	want := "a string"
	switch wrong.Field {
	case "after", "expiration":
		want = `a duration with a unit, such as "30s" or "7d"`
	case "at", "timestamp":
		want = `an RFC 3339 time, such as "2030-05-17T09:00:00Z"`
	case "priority", "attempt":
		want = "a whole number from 0 to 255"
	case "headers", "dead":
		want = "an object"
	case "transient", "redelivered":
		want = "true or false"
	}
	return fmt.Errorf("%q cannot be this %.40s: it needs %s", wrong.Field, wrong.Value, want)
}

// synonyms are what other tools call a field.
var synonyms = map[string]string{"delay": "after", "routing_key": "key", "payload": "body", "message_id": "id", "ttl": "expiration"}

func nearestField(name string) string {
	names := slices.Sorted(maps.Keys(synonyms))
	for field := range reflect.TypeFor[messageLine]().Fields() {
		tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, tag)
	}
	name = strings.ToLower(name)
	nearest := slices.MinFunc(names, func(a, b string) int {
		return levenshtein.ComputeDistance(name, a) - levenshtein.ComputeDistance(name, b)
	})
	return cmp.Or(synonyms[nearest], nearest)
}
