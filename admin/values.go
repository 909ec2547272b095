package admin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/warren/warren/internal/wire"
)

// table is a set of arguments in the wire's types, read from JSON.
type table map[string]any

func (t *table) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	values, _ := withNumbers(value).(map[string]any) // the broker writes some empty tables as []
	portable, err := wire.Table(values)
	*t = table(portable)
	return err
}

func withNumbers(value any) any {
	switch v := value.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64() // the decoder has checked its form
		return f
	case map[string]any:
		for name := range v {
			v[name] = withNumbers(v[name])
		}
	case []any:
		for i := range v {
			v[i] = withNumbers(v[i])
		}
	}
	return value
}

// canonical writes a value so that those that the API cannot tell apart are equal, such as
// integers of different widths.
func canonical(value any) string {
	switch v := value.(type) {
	case time.Time:
		value = v.Unix()
	case []byte:
		value = string(v)
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprint(value)
	}
	return string(bytes.TrimSpace(text.Bytes()))
}

// none is how a setting that is absent is shown.
const none = "none"

func shown(args map[string]any, name string) string {
	value, ok := args[name]
	if !ok {
		return none
	}
	if text, isText := value.(string); isText && text != "" && text != none && !json.Valid([]byte(text)) {
		return text
	}
	return canonical(value)
}

// Count is a number that the broker may not have reported. In JSON it is a number or null.
type Count struct {
	// N is 0 unless Known.
	N     int64
	Known bool
}

func known(n int64) Count { return Count{n, true} }

// String writes the number, or ? if it is unknown.
func (c Count) String() string {
	if !c.Known {
		return "?"
	}
	return strconv.FormatInt(c.N, 10)
}

// MarshalJSON writes the number, or null.
func (c Count) MarshalJSON() ([]byte, error) {
	if !c.Known {
		return []byte("null"), nil
	}
	return json.Marshal(c.N)
}

// UnmarshalJSON takes anything but a whole number as unknown, since that is how brokers write it.
func (c *Count) UnmarshalJSON(data []byte) error {
	*c = Count{}
	if n, err := strconv.ParseInt(string(data), 10, 64); err == nil {
		*c = known(n)
	}
	return nil
}

func (c Count) plus(other Count) Count {
	if !c.Known || !other.Known {
		return Count{}
	}
	return known(c.N + other.N)
}
