package wire

import (
	"bytes"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"
	"pgregory.net/rapid"

	"github.com/warren/warren/internal/route"
)

var (
	anyText = rapid.OneOf(
		rapid.StringN(0, 20, -1), rapid.SampledFrom([]string{"", "\x00", "base64:", "base64:AA==", "table", `"\`, "\ufffd"}),
		rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 20), func(b []byte) string { return string(b) }),
	)
	anyTime = rapid.OneOf(
		rapid.Just(time.Time{}),
		rapid.Map(rapid.Int64(), func(n int64) time.Time { return time.Unix(0, n).UTC() }),
		rapid.Map(rapid.Int64(), func(n int64) time.Time { return time.Unix(n, 0).UTC() }),
	)
)

func anyHeaderValue(depth int) *rapid.Generator[any] {
	kinds := []*rapid.Generator[any]{
		rapid.Just[any](nil), rapid.Bool().AsAny(), anyText.AsAny(), anyTime.AsAny(), rapid.Make[amqp.Decimal]().AsAny(),
		rapid.Int8().AsAny(), rapid.Int16().AsAny(), rapid.Int32().AsAny(), rapid.Int64().AsAny(),
		rapid.Uint8().AsAny(), rapid.Uint16().AsAny(), rapid.Uint32().AsAny(), rapid.Float32().AsAny(), rapid.Float64().AsAny(),
		rapid.SliceOf(rapid.Byte()).AsAny(),
	}
	if depth > 0 {
		inner := anyHeaderValue(depth - 1)
		kinds = append(kinds, rapid.SliceOfN(inner, 0, 4).AsAny(),
			rapid.Map(rapid.MapOfN(anyText, inner, 0, 4), func(m map[string]any) any { return amqp.Table(m) }))
	}
	return rapid.OneOf(kinds...)
}

// fillAll sets every field, so that one which is added to Message and not to its JSON form is noticed.
func fillAll(t *rapid.T, v reflect.Value) {
	switch field := v.Addr().Interface().(type) {
	case *string:
		*field = anyText.Draw(t, "text")
	case *[]byte:
		*field = append([]byte(nil), anyText.Draw(t, "body")...)
	case *time.Time:
		*field = anyTime.Draw(t, "time")
	case *bool:
		*field = rapid.Bool().Draw(t, "flag")
	case *uint8:
		*field = rapid.Uint8().Draw(t, "byte")
	case *int, *int64, *time.Duration:
		v.SetInt(rapid.Int64().Draw(t, "number"))
	case *map[string]any:
		*field = rapid.MapOfN(anyText, anyHeaderValue(3), 1, 8).Draw(t, "headers")
	case *route.Dest:
		*field = route.ParseDest(rapid.SampledFrom([]string{"", "queue:", "exchange:"}).Draw(t, "kind") + anyText.Draw(t, "name"))
	case **Death:
		if rapid.Bool().Draw(t, "dead") {
			*field = &Death{}
			fillAll(t, v.Elem())
		}
	default:
		for i := range v.NumField() {
			fillAll(t, v.Field(i))
		}
	}
}

func TestJSONKeepsEveryMessage(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var m Message
		fillAll(t, reflect.ValueOf(&m).Elem())
		m.Returns = 0
		line, err := EncodeJSON(&m)
		if err != nil || !utf8.Valid(line) || bytes.ContainsAny(line, "\x00\n") {
			t.Fatalf("EncodeJSON = %q, %v", line, err)
		}
		if got, err := DecodeJSON(line); err != nil || !reflect.DeepEqual(got, m) {
			t.Fatalf("%s\ngave %#v, %v\nwant %#v", line, got, err, m)
		}
	})
}

func TestStoredJSONKeepsItsForm(t *testing.T) {
	t.Parallel()
	const stored = `{"id":"a","exchange":"shop","key":"k","body":"{\"a\":\"<b>\"}","headers":{"base64:/w==":{"base64":"AA=="},` +
		`"big":{"int64":"9007199254740993"},"list":[1,null,{"bytes":"AQ=="},{"float64":"NaN"},{"float32":"-Inf"},{"decimal":"1999e-2"}],` +
		`"t":{"table":{"at":{"time":"1800000000000"},"n":{"int8":-1}}}},"expiration":"1m30s","due":"2027-01-15T08:00:00Z",` +
		`"to":"queue:q","schedule_version":"7","dead":{"queue":"q","reason":"failed","count":3}}`
	m := Message{
		ID: "a", Exchange: "shop", Key: "k", Body: []byte(`{"a":"<b>"}`), Due: time.Unix(1_800_000_000, 0), Version: 7,
		To: route.Dest{Queue: true, Name: "q"}, Dead: &Death{Queue: "q", Reason: ReasonFailed, Count: 3},
		Properties: Properties{Expiration: 90 * time.Second, Headers: map[string]any{
			"\xff": "\x00", "big": int64(1<<53 + 1), "t": amqp.Table{"at": time.Unix(1_800_000_000_000, 0), "n": int8(-1)},
			"list": []any{int64(1), nil, []byte{1}, math.NaN(), float32(math.Inf(-1)), amqp.Decimal{Value: 1999, Scale: 2}},
		}},
	}
	read, err := DecodeJSON([]byte(stored))
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range []Message{m, read} {
		if line, err := EncodeJSON(&m); err != nil || string(line) != stored {
			t.Errorf("got  %s, %v\nwant %s", line, err, stored)
		}
	}
}

func TestEditedJSONIsRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	for line, want := range map[string]string{
		`{"bdy":"x"}`:                    `"bdy"`,
		`{"body":{"a":1}}`:               `"body" cannot be this value: write a string`,
		`{"due":"tomorrow"}`:             `"due" cannot be this value: write a time`,
		`{"expiration":"soon"}`:          `"expiration"`,
		`{"priority":300}`:               `"priority"`,
		`{"to":"shop"}`:                  `exchange:NAME`,
		`{"headers":{"n":{"int8":300}}}`: `header "n": "300" is not a valid int8`,
		`{"headers":{"n":{"a":"b"}}}`:    `{"table"`,
		"{\"body\":\"caf\xe9\"}":         `UTF-8`,
		`{} {}`:                          `line of its own`,
		`null`:                           `JSON object`,
		`[]`:                             `JSON object`,
		`{"headers":{"n":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + `}}`: `nest`,
	} {
		if _, err := DecodeJSON([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", line, err, want)
		}
	}
}
