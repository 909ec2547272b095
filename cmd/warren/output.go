package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
)

// jsonFlag gives cmd and its subcommands --json, which sets a.json.
func (a *app) jsonFlag(cmd *cobra.Command) {
	cmd.PersistentFlags().BoolVar(&a.json, "json", false, "print JSON, for scripts")
}

// printJSON prints one indented JSON value.
func (a *app) printJSON(v any) error { return encodeJSON(a.stdout, v, "  ") }

// printJSONLine prints one JSON value on one line, in one write.
func (a *app) printJSONLine(v any) error { return encodeJSON(a.stdout, v, "") }

func encodeJSON(w io.Writer, v any, indent string) error {
	encoder := json.NewEncoder(safeJSON{w})
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(v)
}

// safeJSON escapes the control characters that encoding/json lets through. Each write must hold
// whole characters.
type safeJSON struct{ w io.Writer }

func (s safeJSON) Write(p []byte) (int, error) {
	var out []byte
	from := 0
	for i := 0; i < len(p); i++ {
		if p[i] < unicode.MaxASCII {
			continue
		}
		if r, size := utf8.DecodeRune(p[i:]); controls(r) {
			out = fmt.Appendf(append(out, p[from:i]...), `\u%04x`, r)
			from = i + size
		}
	}
	if out == nil {
		return s.w.Write(p)
	}
	_, err := s.w.Write(append(out, p[from:]...))
	return len(p), err
}

// controls reports whether r would steer a terminal, or reorder the text around it.
func controls(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// safe makes a name from a broker or a file one line of plain text: control characters and bytes
// that are not UTF-8 become escapes such as \x1b.
func safe(text string) string { return escape(text, "") }

// safeText is safe for a body or other long text, whose lines and tabs it keeps.
func safeText(text string) string { return escape(text, "\n\t") }

func escape(text, keep string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if r == utf8.RuneError && size == 1 || controls(r) && !strings.ContainsRune(keep, r) {
			b.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		} else {
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// A URL typed in the wrong place is quoted in the complaint about it.
var password = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)

// notef tells the user something on standard error, as safe text without passwords.
func (a *app) notef(format string, args ...any) {
	fmt.Fprintln(a.stderr, safeText(password.ReplaceAllString(fmt.Sprintf(format, args...), "${1}xxxxx@")))
}

func (a *app) report(err error) { a.notef("warren: %v", err) }

// printTable prints rows under a header, which may be nil. It makes the cells safe, and aligns them
// by the width that they take on a screen.
func (a *app) printTable(header []string, rows [][]string) error {
	if header != nil {
		rows = append([][]string{header}, rows...)
	}
	var widths []int
	for _, row := range rows {
		for i, cell := range row {
			if i == len(widths) {
				widths = append(widths, 0)
			}
			widths[i] = max(widths[i], uniseg.StringWidth(safe(cell)))
		}
	}
	out := bufio.NewWriter(a.stdout)
	for n, row := range rows {
		var b strings.Builder
		for i, cell := range row {
			cell = safe(cell)
			b.WriteString(cell + strings.Repeat(" ", widths[i]-uniseg.StringWidth(cell)+2))
		}
		line := strings.TrimRight(b.String(), " ")
		if n == 0 && header != nil {
			line = a.paint(bold, line)
		}
		fmt.Fprintln(out, line)
	}
	return out.Flush()
}

// counted writes "1 message" or "2 messages".
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
