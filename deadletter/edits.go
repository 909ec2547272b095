package deadletter

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/warren/warren/internal/wire"
)

// longestLine has room for the largest body that a stock broker takes, as base64.
const longestLine = 192 << 20

// edits is an export that has been checked. It waits in a file, so that its size costs no memory.
type edits struct {
	file       *os.File
	size       int64
	byOriginal map[string][]span
}

type span struct{ at, size int64 }

// readEdits takes any white space between the messages, so also CRLF and what jq prints.
func readEdits(ctx context.Context, r io.Reader) (*edits, error) {
	file, err := os.CreateTemp("", "warren-")
	if err != nil {
		return nil, fmt.Errorf("set the export aside (TMPDIR says where): %w", err)
	}
	_ = os.Remove(file.Name()) // where an open file can be removed, not even a kill leaves it behind
	e := &edits{file: file, byOriginal: map[string][]span{}}
	text := &io.LimitedReader{R: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
	for decoder, n := json.NewDecoder(text), 1; ; n++ {
		text.N = longestLine
		var fields map[string]json.RawMessage
		err := decoder.Decode(&fields)
		_, otherValue := errors.AsType[*json.UnmarshalTypeError](err)
		switch {
		case text.N == 0:
			err = fmt.Errorf("it is longer than %d MiB", longestLine>>20)
		case errors.Is(err, io.EOF) && n == 1:
			e.close()
			return nil, errors.New("the export is empty: nothing was replayed")
		case errors.Is(err, io.EOF):
			return e, nil
		case otherValue || err == nil && fields == nil:
			err = errors.New("it is not a JSON object: write one object a line, with no list around them")
		case err == nil:
			err = cmp.Or(context.Cause(ctx), e.add(fields))
		}
		if err != nil {
			e.close()
			return nil, fmt.Errorf("message %d of the export: %w; nothing was replayed", n, err)
		}
	}
}

func (e *edits) add(fields map[string]json.RawMessage) error {
	var original string
	if raw, ok := fields[originalField]; ok && json.Unmarshal(raw, &original) != nil {
		return fmt.Errorf("%q must stay as it was exported", originalField)
	}
	delete(fields, originalField)
	line, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if _, err := wire.DecodeJSON(line); err != nil {
		return err
	}
	if _, err := e.file.Write(line); err != nil {
		return err
	}
	e.byOriginal[original] = append(e.byOriginal[original], span{e.size, int64(len(line))})
	e.size += int64(len(line))
	return nil
}

// use returns the next line for an original, which must have one.
func (e *edits) use(original string) (wire.Message, error) {
	lines := e.byOriginal[original]
	e.byOriginal[original] = lines[1:]
	return e.load(lines[0])
}

func (e *edits) load(s span) (wire.Message, error) {
	line := make([]byte, s.size)
	if _, err := e.file.ReadAt(line, s.at); err != nil {
		return wire.Message{}, err
	}
	return wire.DecodeJSON(line)
}

func (e *edits) unused() (all []span) {
	for _, lines := range e.byOriginal {
		all = append(all, lines...)
	}
	slices.SortFunc(all, func(a, b span) int { return cmp.Compare(a.at, b.at) })
	return all
}

func (e *edits) close() {
	_ = e.file.Close() // nothing in it is needed
	_ = os.Remove(e.file.Name())
}
