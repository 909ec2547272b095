package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
)

// messageLine is a message as one line of JSON: what consume prints, and publish --jsonl reads.
type messageLine struct {
	Body       json.RawMessage `json:"body,omitempty"`
	BodyBase64 []byte          `json:"body_base64,omitempty"`
	// Exchange is nil if none is named, and empty for the default exchange.
	Exchange       *string        `json:"exchange,omitempty"`
	Queue          string         `json:"queue,omitempty"`
	Key            string         `json:"key"`
	ID             string         `json:"id"`
	Attempt        int            `json:"attempt,omitempty"` // only printed
	Headers        map[string]any `json:"headers"`
	After          string         `json:"after,omitempty"`
	At             string         `json:"at,omitempty"`
	IdempotencyKey string         `json:"idempotency_key,omitempty"`
	// ContentType is nil if it is to follow from the body.
	ContentType     *string `json:"content_type,omitempty"`
	ContentEncoding string  `json:"content_encoding,omitempty"`
	CorrelationID   string  `json:"correlation_id,omitempty"`
	ReplyTo         string  `json:"reply_to,omitempty"`
	Type            string  `json:"type,omitempty"`
	AppID           string  `json:"app_id,omitempty"`
	UserID          string  `json:"user_id,omitempty"`
	Priority        uint8   `json:"priority,omitempty"`
	Expiration      string  `json:"expiration,omitempty"`
	Timestamp       string  `json:"timestamp,omitempty"`
	Transient       bool    `json:"transient,omitempty"`
	// These are only printed.
	Redelivered bool       `json:"redelivered,omitempty"`
	Due         string     `json:"due,omitempty"`
	Dead        *deathLine `json:"dead,omitempty"`
}

type deathLine struct {
	Queue  string `json:"queue"`
	Reason string `json:"reason"`
	Error  string `json:"error,omitempty"`
	Count  int    `json:"count"`
	Time   string `json:"time"`
}

const jsonType = "application/json"

// lineOf describes a received message, apart from its body.
func lineOf(m *consumer.Message[[]byte]) messageLine {
	l := messageLine{
		Exchange: &m.Exchange, Key: m.Key, ID: m.ID, Attempt: m.Attempt, Headers: printableHeaders(m.Headers),
		IdempotencyKey: m.IdempotencyKey, ContentType: &m.ContentType, ContentEncoding: m.ContentEncoding,
		CorrelationID: m.CorrelationID, ReplyTo: m.ReplyTo, Type: m.Type, AppID: m.AppID, UserID: m.UserID,
		Priority: m.Priority, Timestamp: timeText(m.Timestamp), Transient: m.Transient,
		Redelivered: m.Redelivered, Due: timeText(m.Due),
	}
	if m.Expiration > 0 {
		l.Expiration = delay.FormatDuration(m.Expiration)
	}
	if d := m.Dead; d != nil {
		l.Dead = &deathLine{d.Queue, d.Reason, d.Error, d.Count, timeText(d.Time)}
	}
	return l
}

func timeText(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339Nano)
}

// printableHeaders turns into text what JSON cannot hold, such as NaN.
func printableHeaders(headers map[string]any) map[string]any {
	printable := make(map[string]any, len(headers))
	for name, value := range headers {
		if _, err := json.Marshal(value); err != nil {
			value = fmt.Sprint(value)
		}
		printable[name] = value
	}
	return printable
}

// print writes l with the given body, in one write and in a form that reads back to the same bytes.
func (l messageLine) print(w io.Writer, body []byte) error {
	line := bytes.NewBuffer(make([]byte, 0, len(body)+256))
	l.Body, l.BodyBase64 = nil, nil
	switch {
	case !utf8.Valid(body):
		l.BodyBase64 = body
		line.WriteString("{")
	case embeds(body, *l.ContentType):
		line.WriteString(`{"body":`)
		line.Write(body) // the encoder would drop its spaces
		line.WriteString(",")
	default:
		line.WriteString(`{"body":`)
		if err := encodeJSON(line, string(body), ""); err != nil {
			return err
		}
		line.Bytes()[line.Len()-1] = ',' // in place of the newline
	}
	var rest bytes.Buffer
	if err := encodeJSON(&rest, &l, ""); err != nil {
		return err
	}
	line.Write(rest.Bytes()[1:])
	_, err := w.Write(line.Bytes())
	return err
}

// embeds reports whether a body is JSON that can stand in a line exactly as it is.
func embeds(body []byte, contentType string) bool {
	if len(body) == 0 || body[0] == '"' || len(bytes.TrimSpace(body)) < len(body) || bytes.ContainsFunc(body, controls) {
		return false
	}
	if contentType == "" {
		return typeOf(body) == jsonType
	}
	media, _, _ := strings.Cut(contentType, ";")
	return strings.HasSuffix(strings.ToLower(strings.TrimSpace(media)), "json") && json.Valid(body)
}

// typeOf gives the content type of a body that comes without one.
func typeOf(body []byte) string {
	switch start := bytes.TrimSpace(body); {
	case !utf8.Valid(body):
		return "application/octet-stream"
	case len(start) > 0 && (start[0] == '{' || start[0] == '[') && json.Valid(body):
		return jsonType
	}
	return "text/plain"
}
