package main

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestAnyPrintedBodyReadsBackExactly(t *testing.T) {
	t.Parallel()
	pieces := rapid.SampledFrom([]string{"{", "}", "[", "]", `"a"`, ":", ",", "1", "1.0", "null", " ", "\n", "\t", `"`, "\\", "\xff", "\u2028", `"` + "\u009b" + `"`, "<", "é"})
	rapid.Check(t, func(t *rapid.T) {
		body := []byte(strings.Join(rapid.SliceOfN(pieces, 0, 5).Draw(t, "body"), ""))
		contentType := rapid.SampledFrom([]string{"", "text/plain", jsonType, "application/ld+json; charset=utf-8"}).Draw(t, "type")
		var out bytes.Buffer
		if err := (messageLine{ContentType: &contentType}).print(&out, body); err != nil {
			t.Fatal(err)
		}
		line := bytes.TrimSuffix(out.Bytes(), []byte("\n"))
		l, got, err := parseLine(line, messageLine{})
		if err != nil || !bytes.Equal(got, body) || *l.ContentType != contentType || bytes.ContainsFunc(line, controls) {
			t.Fatalf("%q reads back as %q: %v", line, got, err)
		}
	})
}

func TestLinesKeepTheirNumbersHoweverTheyArrive(t *testing.T) {
	t.Parallel()
	const input = "\ufeffa\r\n\r\n b \rc\n\n\ufeffd"
	for _, r := range []io.Reader{strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input))} {
		var got []string
		_, err := eachLine(t.Context(), r, func(number int, text []byte, _ error) { got = append(got, fmt.Sprint(number, string(text))) })
		if want := []string{"1a", "3b", "4c", "6d"}; err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q and %v, want %q", got, err, want)
		}
	}
}
