package deadletter

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"

	"golang.org/x/time/rate"

	"github.com/warren/warren/internal/wire"
)

// originalField ties a line of an export to its message, whatever else in it is edited.
const originalField = "original"

// Export writes each matching message to w as a line of JSON, and removes none. Each write holds
// whole lines. Nothing is lost: a body that is not text is written as {"base64": "…"}, and a header
// keeps its AMQP type. The field "original" tells [Queue.ReplayExport] which message a line replaces.
func (q *Queue) Export(ctx context.Context, w io.Writer, opts Options) (Result, error) {
	const chunk = 64 << 10
	var lines []byte
	return q.walk(ctx, opts, nil, func(batch []entry) error {
		for i := range batch {
			m := &batch[i].Message
			line, err := wire.EncodeJSON(m)
			if err != nil {
				return fmt.Errorf("message %q: %w", m.ShownID(), err)
			}
			lines = append(lines, line[:len(line)-1]...)
			if len(line) > len("{}") {
				lines = append(lines, ',')
			}
			if lines = fmt.Appendf(lines, "%q:%q}\n", originalField, identify(*m)); len(lines) > chunk || i == len(batch)-1 {
				if _, err := w.Write(lines); err != nil {
					return err
				}
				lines = lines[:0]
			}
		}
		return nil
	})
}

// identify digests a message, since not all have an id and an id need not be unique. It leaves out
// what changes when a look puts a copy back.
func identify(m wire.Message) string {
	m.Transient, m.Headers = false, maps.Clone(m.Headers)
	delete(m.Headers, "CC")
	line, _ := wire.EncodeJSON(&m) // it takes whatever was delivered
	sum := sha256.Sum256(line)
	return hex.EncodeToString(sum[:12])
}

// ErrMissing means that lines of an export were not sent, because their originals are gone.
var ErrMissing = errors.New("their originals are not in the queue, so they may have been replayed already")

// ReplayExport is [Queue.Replay] with the lines of an export in place of their originals, each of
// which is removed once its line is confirmed. Messages without a line stay. It reads all of r first,
// so a mistake anywhere in it changes nothing. The filter applies to the originals.
//
// A line whose original is gone is not sent, which makes it safe to run again, and the error is
// [ErrMissing]. [Queue.Restore] sends those too.
func (q *Queue) ReplayExport(ctx context.Context, r io.Reader, opts Options) (Result, error) {
	return q.replayExport(ctx, r, opts, false)
}

// Restore is [Queue.ReplayExport] that also sends the lines whose originals are gone, as after a
// purge. It takes no filter and no limit.
func (q *Queue) Restore(ctx context.Context, r io.Reader, opts Options) (Result, error) {
	if !opts.isZero() || opts.Limit != 0 {
		return Result{}, errors.New("a restore takes no filter and no limit: remove the unwanted lines instead")
	}
	return q.replayExport(ctx, r, opts, true)
}

func (q *Queue) replayExport(ctx context.Context, from io.Reader, opts Options, restore bool) (Result, error) {
	r, err := q.newReplay(opts)
	if err != nil {
		return Result{}, err
	}
	edits, err := readEdits(ctx, from)
	if err != nil {
		return Result{}, err
	}
	defer edits.close()

	claimed := map[string]int{} // by the batch in the making
	result, err := q.walk(ctx, opts, func(m *wire.Message) bool {
		original := identify(*m)
		claimed[original]++
		return q.belongsHome(m) && claimed[original] <= len(edits.byOriginal[original])
	}, func(batch []entry) error {
		clear(claimed)
		for i := range batch {
			var err error
			if batch[i].Message, err = edits.use(identify(batch[i].Message)); err != nil {
				return err
			}
		}
		return r.send(ctx, batch)
	})
	if err != nil || !opts.isZero() || opts.Limit > 0 && result.Matched == opts.Limit {
		return r.outcome(result, err) // which lines have no original is not known
	}
	rest := edits.unused()
	if result.Missing = len(rest); restore {
		result.Restored, err = r.restore(ctx, edits, rest, opts.Rate)
	}
	if result, err = r.outcome(result, err); !restore && len(rest) > 0 {
		err = errors.Join(err, fmt.Errorf("%d of the export's messages were not sent: %w", len(rest), ErrMissing))
	}
	return result, err
}

func (r *replay) restore(ctx context.Context, edits *edits, lines []span, perSecond float64) (sent int, err error) {
	const mostBytes = 16 << 20
	pace, size := rate.NewLimiter(rate.Inf, 0), 1024
	if perSecond > 0 && !r.dryRun {
		size = int(min(max(perSecond/10, 1), 1024))
		pace = rate.NewLimiter(rate.Limit(perSecond), size)
	}
	for len(lines) > 0 && err == nil {
		var batch []entry
		for bytes := 0; len(lines) > 0 && len(batch) < size && bytes < mostBytes; lines = lines[1:] {
			m, err := edits.load(lines[0])
			if err != nil {
				return sent, err
			}
			batch, bytes = append(batch, entry{m, func() { sent++ }}), bytes+len(m.Body)
		}
		if err = pace.WaitN(ctx, len(batch)); err == nil {
			err = r.send(ctx, batch)
		}
	}
	return sent, err
}
