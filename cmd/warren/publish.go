package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren/warren/delay"
)

// publishFlags holds the flags of publish. Those that describe a message are in defaults.
type publishFlags struct {
	defaults               messageLine
	jsonl, dryRun, mayDrop bool
	timeout                time.Duration
}

func (a *app) publishCommand() *cobra.Command {
	f := publishFlags{defaults: messageLine{Headers: map[string]any{}}}
	cmd := &cobra.Command{
		Use:   "publish [BODY]",
		Short: "Publish messages, now or for later",
		Long: `Publish a message, and wait for the broker's confirm. Without BODY, or with -,
the body is all of standard input.

With --jsonl, each line of standard input is a message, published as it arrives:
  {"exchange": ..., "key": ..., "after": ..., "at": ..., "idempotency_key": ..., "body": ...}
The flags give the defaults. A line that is bad or unconfirmed is reported with
its number while the others go on, and the exit status is then 1.`,
		Example: `  warren publish --exchange shop --key order.timeout --after 30m --idempotency-key 7 '{"id": 7}'
  warren publish --queue reminders --at 2030-05-17T09:00:00Z 'Renew the lease'
  warren publish --queue images --content-type image/png --header source=scanner < page.png
  warren publish --jsonl --exchange shop < orders.jsonl`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(args); err != nil {
				return usageError(cmd, err)
			}
			if f.jsonl {
				return a.publishLines(cmd.Context(), &f)
			}
			return a.publishOne(cmd.Context(), &f, args)
		},
	}
	flags, m := cmd.Flags(), &f.defaults
	flags.SortFlags = false
	optional := func(into **string, name, usage string) {
		flags.Func(name, usage, func(text string) error { *into = &text; return nil })
	}
	optional(&m.Exchange, "exchange", "the `name` of the exchange to publish to")
	flags.StringVar(&m.Key, "key", "", "the routing key")
	flags.StringVar(&m.Queue, "queue", "", "publish straight to the queue of this `name`")
	checkedFlag(flags, &m.After, delay.ParseDuration, "after", "deliver after this `duration`, such as 30m or 7d")
	checkedFlag(flags, &m.At, parseTime, "at", "deliver at this RFC 3339 `time`")
	flags.StringVar(&m.IdempotencyKey, "idempotency-key", "", "of the messages with this `key`, consumers handle one")
	flags.BoolVar(&f.jsonl, "jsonl", false, "publish each line of standard input")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print the messages as they are understood, and contact no broker")
	flags.BoolVar(&f.mayDrop, "may-drop", false, "succeed also when no queue is bound for an immediate message")
	durationFlag(flags, &f.timeout, "timeout", time.Minute, "give up when the broker confirms nothing for this long; 0s for no limit")
	headerFlag(flags, m.Headers)
	optional(&m.ContentType, "content-type", "the media `type` (default: JSON, text or bytes, as the body is)")
	flags.StringVar(&m.ContentEncoding, "content-encoding", "", "the content encoding, such as gzip")
	flags.StringVar(&m.ID, "id", "", "the message id (default: a unique one)")
	flags.StringVar(&m.CorrelationID, "correlation-id", "", "the correlation id")
	flags.StringVar(&m.ReplyTo, "reply-to", "", "where to send a reply")
	flags.StringVar(&m.Type, "type", "", "the message's type")
	flags.StringVar(&m.AppID, "app-id", "", "the publishing application")
	flags.StringVar(&m.UserID, "user-id", "", "the publisher's login, which the broker checks")
	flags.Uint8Var(&m.Priority, "priority", 0, "the priority, for queues that honour one")
	checkedFlag(flags, &m.Expiration, delay.ParseDuration, "expiration", "expire after this `duration` in a queue")
	checkedFlag(flags, &m.Timestamp, parseTime, "timestamp", "the timestamp, an RFC 3339 `time`")
	flags.BoolVar(&m.Transient, "transient", false, "let a classic queue lose the message in a restart")
	return cmd
}

// check finds what is wrong with the command line.
func (f *publishFlags) check(args []string) error {
	m := &f.defaults
	switch {
	case f.jsonl && len(args) > 0:
		return errors.New("--jsonl reads standard input and takes no BODY: for a file, write < FILE")
	case len(args) > 1:
		return fmt.Errorf("unexpected argument %q: put a body with spaces in quotes", args[1])
	case m.Queue != "" && (m.Exchange != nil || m.Key != ""):
		return errors.New("--queue takes the place of --exchange and --key: give one or the other")
	case !f.jsonl && m.Queue == "" && m.Exchange == nil:
		return errors.New("no destination: give --exchange or --queue")
	}
	_, err := m.options()
	return err
}

func (a *app) publishOne(ctx context.Context, f *publishFlags, args []string) error {
	body, err := a.readBody(ctx, args)
	if err != nil {
		return err
	}
	out, err := a.openOutlet(ctx, f)
	if err != nil {
		return err
	}
	defer out.close()
	defer context.AfterFunc(ctx, func() { out.stop(context.Cause(ctx)) })()
	m := f.defaults
	m.ContentType = cmp.Or(m.ContentType, new(typeOf(body)))
	return out.send(&m, body)()
}

func (a *app) readBody(ctx context.Context, args []string) ([]byte, error) {
	switch {
	case len(args) == 1 && args[0] != "-":
		return []byte(args[0]), nil
	case len(args) == 0 && isTerminal(a.stdin):
		return nil, errors.New("BODY is missing: give it as an argument, or on standard input")
	}
	body, err := io.ReadAll(io.LimitReader(interruptible(ctx, a.stdin), mostInput+1))
	if len(body) > mostInput {
		return nil, fmt.Errorf("the body is larger than %d MiB: keep large data outside messages, or use --jsonl for many", mostInput>>20)
	}
	return body, err
}

// linesAhead bounds the lines whose outcome is not reported yet. It is above the connection's
// window, so that the window sets the pace.
const linesAhead = 4096

// publishLines reads and sends on one goroutine, and reports the outcomes in order on another.
func (a *app) publishLines(ctx context.Context, f *publishFlags) error {
	out, err := a.openOutlet(ctx, f)
	if err != nil {
		return err
	}
	defer out.close()
	reading, stopReading := context.WithCancelCause(out.ctx)
	defer stopReading(nil)
	defer context.AfterFunc(ctx, func() { stopReading(context.Cause(ctx)) })()

	type sent struct {
		line    int
		outcome func() error
	}
	pending := make(chan sent, linesAhead)
	var last int
	var readErr error
	go func() {
		defer close(pending)
		last, readErr = eachLine(reading, a.stdin, func(number int, text []byte, err error) {
			var m messageLine
			var body []byte
			if err == nil {
				m, body, err = parseLine(text, f.defaults)
			}
			if err != nil {
				pending <- sent{number, known(err)}
				return
			}
			pending <- sent{number, out.send(&m, body)}
		})
	}()

	var good, bad int
	bar := a.progress("publishing")
	for s := range pending {
		if err := s.outcome(); err != nil {
			bad++
			bar.done()
			a.notef("line %d: %v", s.line, err)
		} else if good++; !f.dryRun {
			bar.update(good, 0)
		}
	}
	bar.done()

	summary := "published " + counted(good, "message")
	if f.dryRun {
		summary = "would publish " + counted(good, "message")
	}
	if bad > 0 {
		summary += ", and " + counted(bad, "line") + " failed"
	}
	a.notef("%s", summary)
	switch {
	case readErr != nil:
		return fmt.Errorf("nothing after line %d was published: %w", last, readErr)
	case bad > 0:
		return exitFailure
	}
	return nil
}
