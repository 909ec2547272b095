package wire

import (
	"fmt"
	"math"
	"reflect"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A table past the client's limits (32 deep, 8192 wide) closes the connection of whoever receives it.
const (
	deepest = 24
	widest  = 8000
)

// Table returns a deep copy of values in the types that AMQP carries, or names the value that it
// cannot. Every int becomes an int64, because the client would cut it to 32 bits.
func Table(values map[string]any) (amqp.Table, error) {
	if len(values) == 0 {
		return nil, nil //nolint:nilnil // a nil table is the empty one
	}
	table, err := portable(values, 0)
	if err != nil {
		return nil, err
	}
	return table.(amqp.Table), nil
}

func portable(value any, depth int) (any, error) {
	switch value.(type) {
	case nil, bool, string, int8, int16, int32, int64, uint8, uint16, uint32, float32, float64, time.Time, amqp.Decimal:
		return value, nil
	case time.Duration:
		return nil, fmt.Errorf("AMQP has no type for the duration %s: give it in milliseconds", value)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return v.Int(), nil
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return int64(v.Uint()), nil //nolint:gosec // checked above
	case v.CanFloat():
		return v.Float(), nil
	case v.Kind() == reflect.String:
		return v.String(), nil
	case v.Kind() == reflect.Bool:
		return v.Bool(), nil
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return append([]byte{}, v.Bytes()...), nil
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Map && v.Type().Key().Kind() == reflect.String:
		return portableGroup(v, depth)
	}
	return nil, fmt.Errorf("AMQP cannot carry this %T: use a string, number, bool, time, []byte, list or map", value)
}

func portableGroup(v reflect.Value, depth int) (any, error) {
	if depth > deepest || v.Len() > widest {
		return nil, fmt.Errorf("a value may nest %d deep and hold %d entries: move it into the body", deepest, widest)
	}
	var err error
	if v.Kind() == reflect.Slice {
		list := make([]any, v.Len())
		for i := range list {
			if list[i], err = portable(v.Index(i).Interface(), depth+1); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	table := make(amqp.Table, v.Len())
	for key, entry := range v.Seq2() {
		name := key.String()
		if len(name) > longestShort {
			return nil, fmt.Errorf("the name %.20q… has %d bytes: AMQP allows %d", name, len(name), longestShort)
		}
		if table[name], err = portable(entry.Interface(), depth+1); err != nil {
			if depth == 0 {
				err = fmt.Errorf("%q: %w", name, err)
			}
			return nil, err
		}
	}
	return table, nil
}

// tableSize is at least the encoded size of a table, and at most 8 bytes a value more.
func tableSize(table map[string]any) int {
	size := 4
	for name, value := range table {
		size += 1 + len(name) + valueSize(value)
	}
	return size
}

func valueSize(value any) int {
	switch v := value.(type) {
	case string:
		return 5 + len(v)
	case []byte:
		return 5 + len(v)
	case amqp.Table:
		return 1 + tableSize(v)
	case []any:
		size := 5
		for _, item := range v {
			size += valueSize(item)
		}
		return size
	}
	return 9
}
