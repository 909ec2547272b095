package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// mostInput is the longest line, and the largest body on standard input.
const mostInput = 64 << 20

var errLongLine = fmt.Errorf("the line is longer than %d MiB: write one message a line, and keep large data outside messages", mostInput>>20)

// interruptible returns a reader of r that fails once ctx has ended. A read of standard input cannot
// be cancelled, so the goroutine that does it is left to the end of the process.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}

// eachLine calls f, as they arrive, with the trimmed lines of r that are not blank. A line over the
// limit comes as errLongLine. It returns the number of the last line that it took.
func eachLine(ctx context.Context, r io.Reader, f func(number int, text []byte, err error)) (last int, err error) {
	var split lineSplitter
	lines := bufio.NewScanner(transform.NewReader(interruptible(ctx, r), unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, 64<<10), mostInput+1)
	lines.Split(split.next)
	for lines.Scan() {
		if ctx.Err() != nil {
			return last, context.Cause(ctx)
		}
		last++
		// Files that were joined have a byte-order mark where each one starts.
		text := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if split.skipping {
			f(last, nil, errLongLine)
		} else if len(text) > 0 {
			f(last, text, nil)
		}
	}
	return last, lines.Err()
}

// lineSplitter ends a line at LF, CRLF or CR, without waiting to see what follows a CR.
type lineSplitter struct {
	searched int  // how much of the data is known to hold no line end
	afterCR  bool // the last line ended in CR, so an LF now belongs to it
	skipping bool // the last line was too long, and its rest is still to come
}

func (s *lineSplitter) next(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for {
		rest := data[advance:]
		if len(rest) == 0 {
			return advance, nil, nil
		}
		if s.afterCR {
			if s.afterCR = false; rest[0] == '\n' {
				advance++
				continue
			}
		}
		end := bytes.IndexAny(rest[s.searched:], "\r\n")
		switch {
		case end >= 0:
			end += s.searched
			advance, s.searched, s.afterCR = advance+end+1, 0, rest[end] == '\r'
			if !s.skipping {
				return advance, rest[:end], nil
			}
			s.skipping = false
		case s.skipping:
			return len(data), nil, nil
		case atEOF || len(rest) > mostInput:
			s.searched, s.skipping = 0, len(rest) > mostInput
			return len(data), rest, nil
		default:
			s.searched = len(rest)
			return advance, nil, nil
		}
	}
}
