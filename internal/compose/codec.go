package compose

import (
	"bytes"
	"encoding/json"
	"reflect"
)

// Codec is the root package's Codec.
type Codec interface {
	ContentType() string
	Marshal(body any) ([]byte, error)
	Unmarshal(data []byte, body any) error
}

// encode returns bytes of the message's own, and their content type.
func encode[T any](d *Draft, body T) ([]byte, string, error) {
	if d.Codec != nil {
		data, err := d.Codec.Marshal(body)
		return data, d.Codec.ContentType(), err
	}
	switch raw := any(body).(type) {
	case []byte:
		d.buffer = append(d.buffer[:0], raw...) // the caller may reuse its own while the message waits
		return d.buffer, "", nil
	case string:
		d.buffer = append(d.buffer[:0], raw...)
		return d.buffer, "text/plain", nil
	}
	data, err := json.Marshal(body)
	return data, "application/json", err
}

// Decode reads a body, and leaves data as it is for a retry or a dead letter.
func Decode[T any](codec Codec, data []byte, body *T) error {
	if codec != nil {
		if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
			*body = reflect.New(t.Elem()).Interface().(T)
			return codec.Unmarshal(bytes.Clone(data), *body)
		}
		return codec.Unmarshal(bytes.Clone(data), body)
	}
	switch raw := any(body).(type) {
	case *[]byte:
		*raw = bytes.Clone(data)
		return nil
	case *string:
		*raw = string(data)
		return nil
	}
	return json.Unmarshal(data, body)
}
