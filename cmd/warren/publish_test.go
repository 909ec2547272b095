package main

import (
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

// numbered returns input for publish --jsonl whose bodies count from 0.
func numbered(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "{\"body\":%d}\n", i)
	}
	return lines.String()
}

// classicQueue declares the cheapest kind of queue.
func (c *cli) classicQueue(name string) topology.QueueSpec {
	q := topology.Queue(name).Classic()
	c.Declare(q)
	return q
}

func TestPublishFindsTheDelayByItself(t *testing.T) {
	t.Parallel()
	c := online(t)
	shop := topology.Exchange("shop", topology.Topic).Delayed(rig.SmallLadder)
	q := topology.Queue("orders").Bind(shop, "order.*")
	c.Declare(q)
	arrivals := rig.Listen[string](c.Rig, q, consumer.Config{})

	due := time.Now().Add(300 * time.Millisecond)
	c.ok("publish", "--exchange", "shop", "--key", "order.timeout", "--after", "300ms", "--idempotency-key", "7", `{"id": 7}`)
	m := await.Receive(t, arrivals)
	if m.Body != `{"id": 7}` || m.Key != "order.timeout" || m.IdempotencyKey != "7" || m.ContentType != jsonType || m.Due.Before(due) || m.At.Before(due) {
		t.Errorf("got %+v, due after %s", m, due)
	}

	due = time.Now().Add(time.Second)
	c.withInput(fmt.Sprintf(`{"key":"order.late","at":%q,"body":"at"}`, due.Format(time.RFC3339Nano))).
		ok("publish", "--jsonl", "--exchange", "shop", "--after", "1w")
	if m = await.Receive(t, arrivals); m.Body != "at" || m.At.Before(due) {
		t.Errorf("got %+v, due at %s", m, due)
	}
	c.run("publish", "--exchange", "shop", "--key", "order.x", "--after", "1w", "x").exits(1).says("over the ladder's maximum")
	c.run("publish", "--exchange", "shop", "--key", "nobody", "x").exits(1).says("nobody")
	c.ok("publish", "--exchange", "shop", "--key", "nobody", "--may-drop", "x")
}

func TestPublishSetsPropertiesAndReadsStandardInput(t *testing.T) {
	t.Parallel()
	c := online(t)
	arrivals := rig.Listen[string](c.Rig, c.classicQueue("q"), consumer.Config{})
	const body = "\xff\xfe\x00 bytes\n"
	c.withInput(body).ok(strings.Fields("publish --queue q --header a=b=c --header d=e,f --header n:=3 --content-type image/png --content-encoding gzip --id m1 " +
		"--correlation-id c1 --reply-to r --type t --app-id app --priority 3 --expiration 1d --timestamp 2030-05-17T09:00:00Z --transient")...)
	m := await.Receive(t, arrivals)
	m.Timestamp = m.Timestamp.UTC()
	want := warren.Properties{
		Headers: map[string]any{"a": "b=c", "d": "e,f", "n": int64(3)}, ContentType: "image/png", ContentEncoding: "gzip", MessageID: "m1", CorrelationID: "c1",
		ReplyTo: "r", Type: "t", AppID: "app", Priority: 3, Expiration: 24 * time.Hour, Timestamp: time.Date(2030, 5, 17, 9, 0, 0, 0, time.UTC), Transient: true,
	}
	if m.Body != body || !reflect.DeepEqual(m.Properties, want) {
		t.Errorf("got %q with %+v, want %+v", m.Body, m.Properties, want)
	}
}

func TestBadLinesAreReportedWhileTheOthersGoOn(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.classicQueue("q")
	cases := [][2]string{
		{`{"body":`, "malformed JSON"},
		{`[1]`, "this is not a JSON object"},
		{`{"body":1},`, "text follows"},
		{`{"body":1,"aftr":"1s"}`, `unknown field "aftr": the nearest is "after"`},
		{`{"body":1,"routingKey":"k"}`, `unknown field "routingKey": the nearest is "key"`},
		{`{"body":1,"after":30}`, `"after" cannot be this number: it needs a duration with a unit`},
		{`{"body":1,"after":"30"}`, `after: duration "30" needs a unit`},
		{`{"body":1,"after":"1s","at":"2030-05-17T09:00:00Z"}`, "after and at are both given"},
		{`{"key":"q"}`, `"body" is missing`},
		{`{"body_base64":"!"}`, `"body_base64"`},
		{"{\"body\":\"caf\xe9\"}", "this is neither UTF-8"},
		{`{"body":1,"key":"nobody"}`, `publish to queue "nobody"`},
		{`{"body":1,"exchange":"absent"}`, `publish to exchange "absent"`},
		{`{"body":"` + strings.Repeat("x", mostInput) + `"}`, "the line is longer than 64 MiB"},
	}
	var input strings.Builder
	var want []string
	for i, bad := range cases {
		input.WriteString(bad[0] + "\n" + `{"body":"good"}` + "\n")
		want = append(want, fmt.Sprintf("line %d: %s", 2*i+1, bad[1]))
	}
	c.withInput(input.String()).run("publish", "--jsonl", "--exchange=", "--key", "q").exits(1).
		says(want...).says(fmt.Sprintf("published %d messages, and %[1]d lines failed", len(cases)))
	if n := c.Ready("q"); n < len(cases) {
		t.Errorf("the queue has %d messages, want %d", n, len(cases))
	}
}

func TestEveryLineToAMissingExchangeIsReported(t *testing.T) {
	t.Parallel()
	online(t).withInput(numbered(5000)).run("publish", "--jsonl", "--exchange", "absent").exits(1).
		says(`line 5000: publish to exchange "absent"`, "published 0 messages, and 5000 lines failed")
}

func TestLinesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	t.Parallel()
	const clean = `{"key":"注文","body":"text"}` + "\n" + `{"after":"1w","headers":{"n":1},"body":{"id": 7.0}}` + "\n"
	read := func(input string) result {
		return offline(t).withInput(input).ok("publish", "--jsonl", "--dry-run", "--exchange", "shop", "--key", "k", "--header", "h=v")
	}
	want := read(clean).prints(`{"body":"text","exchange":"shop","key":"注文"`, `{"body":{"id": 7.0},"exchange":"shop","key":"k"`, `{"h":"v","n":1}`).stdout
	windows := strings.ReplaceAll(clean, "\n", "\r\n\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, input := range []string{"\ufeff" + clean, windows, utf16, strings.TrimSpace(clean)} {
		if got := read(input).stdout; got != want {
			t.Errorf("%q gives\n%swant\n%s", input, got, want)
		}
	}
}

func TestLinesArePublishedAsTheyArriveUntilASignal(t *testing.T) {
	t.Parallel()
	c := online(t)
	c.classicQueue("q")
	p := c.prepare("publish", "--jsonl", "--queue", "q")
	input, err := p.StdinPipe()
	c.Must(err)
	p.start()
	for n := range 2 {
		_, err = io.WriteString(input, numbered(1))
		c.Must(err)
		c.AwaitReady("q", n+1)
	}
	p.signal(os.Interrupt).wait().exits(1).says("published 2 messages", "nothing after line 2 was published")
}
