package wire

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	// binaryName marks a name in base64, since a JSON key cannot be an object.
	binaryName = "base64:"
	// exactInJSON is the last integer that survives a tool which reads numbers as floats.
	exactInJSON = 1<<53 - 1
	// What the client accepts in a delivery, which is more than [Table] lets a new message have.
	deepestReceived = 32
	widestReceived  = 8192
)

func encodeTable(table map[string]any) (map[string]any, error) {
	out := make(map[string]any, len(table))
	for name, value := range table {
		encoded, err := encodeValue(value)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
		if !readable(name) || strings.HasPrefix(name, binaryName) {
			name = binaryName + base64.StdEncoding.EncodeToString([]byte(name))
		}
		out[name] = encoded
	}
	return out, nil
}

func typed(kind string, value any) map[string]any { return map[string]any{kind: value} }

func encodeValue(value any) (_ any, err error) {
	switch v := value.(type) {
	case nil, bool:
		return v, nil
	case string:
		return jsonText(v), nil
	case int64:
		if -exactInJSON <= v && v <= exactInJSON {
			return v, nil
		}
		return typed("int64", strconv.FormatInt(v, 10)), nil
	case int8, int16, int32, uint8, uint16, uint32:
		return typed(fmt.Sprintf("%T", v), v), nil
	case float32, float64:
		return typed(fmt.Sprintf("%T", v), fmt.Sprint(v)), nil // in a string, for NaN, Inf and -0
	case []byte:
		return typed("bytes", base64.StdEncoding.EncodeToString(v)), nil
	case time.Time:
		return typed("time", formatTime(v)), nil
	case amqp.Decimal:
		return typed("decimal", fmt.Sprintf("%de-%d", v.Value, v.Scale)), nil
	case amqp.Table:
		table, err := encodeTable(v)
		return typed("table", table), err
	case []any:
		list := make([]any, len(v))
		for i := 0; i < len(v) && err == nil; i++ {
			list[i], err = encodeValue(v[i])
		}
		return list, err
	}
	return nil, fmt.Errorf("AMQP cannot carry this %T", value)
}

var errTooLarge = fmt.Errorf("a value may nest %d deep and hold %d entries: move it into the body", deepestReceived, widestReceived)

func decodeTable(table map[string]any, depth int) (amqp.Table, error) {
	if depth > deepestReceived || len(table) > widestReceived {
		return nil, errTooLarge
	}
	out := make(amqp.Table, len(table))
	for name, value := range table {
		if encoded, ok := strings.CutPrefix(name, binaryName); ok {
			raw, err := base64.StdEncoding.DecodeString(encoded)
			if err != nil {
				return nil, fmt.Errorf("%.40q: the name is not base64 after %s", name, binaryName)
			}
			name = string(raw)
		}
		if len(name) > longestShort {
			return nil, fmt.Errorf("%.20q… has a name of %d bytes: AMQP allows %d", name, len(name), longestShort)
		}
		var err error
		if out[name], err = decodeValue(value, depth); err != nil {
			return nil, fmt.Errorf("%q: %w", name, err)
		}
	}
	return out, nil
}

func decodeValue(value any, depth int) (_ any, err error) {
	switch v := value.(type) {
	case json.Number:
		if strings.ContainsAny(string(v), ".eE") {
			return decodeScalar("float64", string(v))
		}
		return decodeScalar("int64", string(v))
	case []any:
		if depth >= deepestReceived || len(v) > widestReceived {
			return nil, errTooLarge
		}
		for i := 0; i < len(v) && err == nil; i++ {
			v[i], err = decodeValue(v[i], depth+1)
		}
		return v, err
	case map[string]any:
		return decodeTyped(v, depth)
	}
	return value, nil
}

var errUntyped = errors.New(`an object must name one type, as in {"table": {…}} or {"int32": 7}`)

func decodeTyped(object map[string]any, depth int) (any, error) {
	if len(object) != 1 {
		return nil, errUntyped
	}
	if table, ok := object["table"].(map[string]any); ok {
		return decodeTable(table, depth+1)
	}
	for kind, value := range object {
		switch value.(type) {
		case string, json.Number:
			return decodeScalar(kind, fmt.Sprint(value))
		}
	}
	return nil, errUntyped
}

// scalars reads the text of each type, and reports whether it is valid.
var scalars = map[string]func(string) (any, bool){
	"int8": parseInteger[int8], "int16": parseInteger[int16], "int32": parseInteger[int32], "int64": parseInteger[int64],
	"uint8": parseInteger[uint8], "uint16": parseInteger[uint16], "uint32": parseInteger[uint32],
	"float32": func(s string) (any, bool) { f, err := strconv.ParseFloat(s, 32); return float32(f), err == nil },
	"float64": func(s string) (any, bool) { f, err := strconv.ParseFloat(s, 64); return f, err == nil },
	"bytes":   func(s string) (any, bool) { b, err := base64.StdEncoding.DecodeString(s); return b, err == nil },
	"base64":  func(s string) (any, bool) { b, err := base64.StdEncoding.DecodeString(s); return string(b), err == nil },
	"time":    func(s string) (any, bool) { return parseTime(s) },
	"decimal": parseDecimal,
}

func decodeScalar(kind, s string) (any, error) {
	parse := scalars[kind]
	if parse == nil {
		return nil, errUntyped
	}
	value, ok := parse(s)
	if !ok {
		return nil, fmt.Errorf("%.40q is not a valid %s", s, kind)
	}
	return value, nil
}

func parseInteger[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32](s string) (any, bool) {
	n, err := strconv.ParseInt(s, 10, 64)
	return T(n), err == nil && int64(T(n)) == n
}

func parseDecimal(s string) (any, bool) {
	digits, places, _ := strings.Cut(s, "e-")
	value, badValue := strconv.ParseInt(digits, 10, 32)
	scale, badScale := strconv.ParseUint(places, 10, 8)
	return amqp.Decimal{Value: int32(value), Scale: uint8(scale)}, badValue == nil && badScale == nil
}
