package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warren/warren/internal/route"
)

// document is a Message in files and databases. Users keep those, so a field never changes its
// name or meaning. A reader refuses fields that it does not know, and so drops nothing unseen.
type document struct {
	ID             jsonText `json:"id,omitempty"`
	Exchange       jsonText `json:"exchange,omitempty"`
	Key            jsonText `json:"key,omitempty"`
	Body           jsonText `json:"body,omitempty"`
	IdempotencyKey jsonText `json:"idempotency_key,omitempty"`

	Headers         map[string]any `json:"headers,omitempty"`
	ContentType     jsonText       `json:"content_type,omitempty"`
	ContentEncoding jsonText       `json:"content_encoding,omitempty"`
	Transient       bool           `json:"transient,omitempty"`
	Priority        uint8          `json:"priority,omitempty"`
	CorrelationID   jsonText       `json:"correlation_id,omitempty"`
	ReplyTo         jsonText       `json:"reply_to,omitempty"`
	Expiration      jsonDuration   `json:"expiration,omitempty"`
	MessageID       jsonText       `json:"message_id,omitempty"`
	Timestamp       jsonTime       `json:"timestamp,omitzero"`
	Type            jsonText       `json:"type,omitempty"`
	UserID          jsonText       `json:"user_id,omitempty"`
	AppID           jsonText       `json:"app_id,omitempty"`

	Due        jsonTime       `json:"due,omitzero"`
	To         jsonText       `json:"to,omitempty"`
	Retries    int            `json:"retries,omitempty"`
	RetryQueue jsonText       `json:"retry_queue,omitempty"`
	Schedule   jsonText       `json:"schedule,omitempty"`
	Version    int64          `json:"schedule_version,omitempty,string"`
	Dead       *deathDocument `json:"dead,omitempty"`
}

type deathDocument struct {
	Queue    jsonText `json:"queue,omitempty"`
	Reason   jsonText `json:"reason,omitempty"`
	Error    jsonText `json:"error,omitempty"`
	Count    int      `json:"count,omitempty"`
	Time     jsonTime `json:"time,omitzero"`
	Exchange jsonText `json:"exchange,omitempty"`
	Key      jsonText `json:"key,omitempty"`
}

// EncodeJSON writes m as one line of JSON, without a newline, from which [DecodeJSON] restores all
// that can be sent. The line is valid UTF-8 and has no NUL. It fails only for a header value that
// came from neither [Table] nor a delivery.
//
// Text, the body included, is a string, or {"base64": "…"} if it is binary. In headers, a string,
// bool, null, list or small int64 stands for itself, and any other value is an object that names
// its type, as in {"int32": 7}, {"bytes": "AQI="} or {"table": {…}}.
func EncodeJSON(m *Message) ([]byte, error) {
	headers, err := encodeTable(m.Headers)
	if err != nil {
		return nil, fmt.Errorf("header %w", err)
	}
	d := document{
		ID: jsonText(m.ID), Exchange: jsonText(m.Exchange), Key: jsonText(m.Key), Body: jsonText(m.Body),
		IdempotencyKey: jsonText(m.IdempotencyKey), Headers: headers, ContentType: jsonText(m.ContentType),
		ContentEncoding: jsonText(m.ContentEncoding), Transient: m.Transient, Priority: m.Priority,
		CorrelationID: jsonText(m.CorrelationID), ReplyTo: jsonText(m.ReplyTo), Expiration: jsonDuration(m.Expiration),
		MessageID: jsonText(m.MessageID), Timestamp: jsonTime{m.Timestamp}, Type: jsonText(m.Type), UserID: jsonText(m.UserID),
		AppID: jsonText(m.AppID), Due: jsonTime{m.Due}, Retries: m.Retries, RetryQueue: jsonText(m.RetryQueue),
		Schedule: jsonText(m.Schedule), Version: m.Version,
	}
	if m.To.Name != "" {
		d.To = jsonText(m.To.Header())
	}
	if dead := m.Dead; dead != nil {
		d.Dead = &deathDocument{
			Queue: jsonText(dead.Queue), Reason: jsonText(dead.Reason), Error: jsonText(dead.Error), Count: dead.Count,
			Time: jsonTime{dead.Time}, Exchange: jsonText(dead.Exchange), Key: jsonText(dead.Key),
		}
	}
	return marshal(&d)
}

// DecodeJSON reads what [EncodeJSON] wrote, or a person has edited since. Times come back in UTC.
func DecodeJSON(data []byte) (Message, error) {
	d, err := parseDocument(data)
	if err != nil {
		return Message{}, err
	}
	m := Message{
		ID: string(d.ID), Exchange: string(d.Exchange), Key: string(d.Key), IdempotencyKey: string(d.IdempotencyKey),
		Properties: Properties{
			ContentType: string(d.ContentType), ContentEncoding: string(d.ContentEncoding), Transient: d.Transient,
			Priority: d.Priority, CorrelationID: string(d.CorrelationID), ReplyTo: string(d.ReplyTo),
			Expiration: time.Duration(d.Expiration), MessageID: string(d.MessageID), Timestamp: d.Timestamp.Time,
			Type: string(d.Type), UserID: string(d.UserID), AppID: string(d.AppID),
		},
		Due: d.Due.Time, To: route.ParseDest(string(d.To)), Retries: d.Retries, RetryQueue: string(d.RetryQueue),
		Schedule: string(d.Schedule), Version: d.Version,
	}
	if d.To != "" && m.To.Name == "" {
		return Message{}, fmt.Errorf(`"to" is %.40q: write exchange:NAME or queue:NAME`, string(d.To))
	}
	if d.Body != "" {
		m.Body = []byte(d.Body)
	}
	if dead := d.Dead; dead != nil {
		m.Dead = &Death{
			Queue: string(dead.Queue), Reason: string(dead.Reason), Error: string(dead.Error), Count: dead.Count,
			Time: dead.Time.Time, Exchange: string(dead.Exchange), Key: string(dead.Key),
		}
	}
	if len(d.Headers) > 0 {
		if m.Headers, err = decodeTable(d.Headers, 0); err != nil {
			return Message{}, fmt.Errorf("header %w", err)
		}
	}
	return m, nil
}

func parseDocument(data []byte) (*document, error) {
	if !readable(string(data)) {
		return nil, errors.New("the message is not UTF-8 text: save it as UTF-8")
	}
	var d *document
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&d)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return nil, fmt.Errorf("%q cannot be this %s", wrong.Field, wrong.Value)
	} else if ok || err == nil && d == nil {
		return nil, errors.New("a message must be a JSON object")
	}
	if err != nil {
		return nil, fmt.Errorf("read the message: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("more text follows the message: put each on a line of its own")
	}
	return d, nil
}

// marshal is json.Marshal that leaves <, > and & readable.
func marshal[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
