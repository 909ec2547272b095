package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

type consumeFlags struct {
	config      consumer.Config
	exec, store string
	attempts    int
	backoff     []time.Duration
}

func (a *app) consumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume QUEUE",
		Short: "Print a queue's messages, or run a command for each",
		Long: `Take messages from a queue, and print each as a line of JSON that publish --jsonl
can read. A message is acked once its line is written. To take only a few, use
--count rather than head, which discards the lines that it does not show.

With --exec, the shell runs CMD for each message, with the body on standard input
and WARREN_QUEUE, WARREN_EXCHANGE, WARREN_KEY, WARREN_ID, WARREN_ATTEMPT,
WARREN_IDEMPOTENCY_KEY, WARREN_CONTENT_TYPE and WARREN_HEADERS in the environment.
Exit status 0 acks. Any other retries the message and, on a work queue, at last
dead-letters it.

SIGINT or SIGTERM lets running commands finish, and hands the rest back. A second
signal kills them.`,
		Example: `  warren consume audit --count 10 | jq .body
  warren consume orders.timeout --exec ./cancel-order --concurrency 8
  warren consume mail --exec 'sendmail -t' --attempts 5 --backoff 10s,1m,10m --store seen.db`,
		Args:              takes("QUEUE"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.check(cmd); err != nil {
				return usageError(cmd, err)
			}
			return a.consume(cmd.Context(), &f, args[0])
		},
	}
	flags, cfg := cmd.Flags(), &f.config
	flags.SortFlags = false
	flags.IntVar(&cfg.Limit, "count", 0, "stop after `N` messages, and take no more; a retry counts again")
	flags.StringVar(&f.exec, "exec", "", "pipe each body to `CMD`, in place of printing it")
	flags.IntVar(&f.attempts, "attempts", 0, "dead-letter a message after `N` attempts (default 10, or one more than a list of waits)")
	flags.Var(&parsedFlag[[]time.Duration]{into: &f.backoff, parse: parseWaits, kind: "durations"},
		"backoff", "the wait between attempts, or a list such as 1s,1m,1h (default: doubling from 1s)")
	durationFlag(flags, &cfg.Timeout, "timeout", 0, "kill CMD after this long, which fails the attempt")
	flags.IntVar(&cfg.Concurrency, "concurrency", 1, "handle `N` messages at once")
	flags.IntVar(&cfg.Prefetch, "prefetch", 0, "hold at most `N` unacked messages (default: follows the speed)")
	flags.Float64Var(&cfg.Rate, "rate", 0, "handle at most `N` messages a second")
	flags.StringVar(&f.store, "store", "", "share idempotency keys and bookings in this SQLite file, or postgres:// or redis:// `URL` (default $WARREN_STORE, else memory)")
	flags.BoolVar(&cfg.AllowDuplicates, "allow-duplicates", false, "handle duplicates too, in place of dropping them")
	return cmd
}

func parseWaits(list string) (waits []time.Duration, err error) {
	for text := range strings.SplitSeq(list, ",") {
		wait, err := delay.ParseDuration(text)
		if err != nil {
			return nil, err
		}
		waits = append(waits, wait)
	}
	return waits, nil
}

// check finds what is wrong with the command line, and completes the config.
func (f *consumeFlags) check(cmd *cobra.Command) error {
	given, cfg := cmd.Flags().Changed, &f.config
	for name, n := range map[string]int{"count": cfg.Limit, "attempts": f.attempts, "concurrency": cfg.Concurrency, "prefetch": cfg.Prefetch} {
		if given(name) && n < 1 {
			return fmt.Errorf("--%s is %d: give 1 or more, or leave it out", name, n)
		}
	}
	if given("exec") && strings.TrimSpace(f.exec) == "" {
		return errors.New("--exec is empty, and would ack every message unhandled: give a command")
	}
	if given("timeout") && !given("exec") {
		return errors.New("--timeout limits the command of --exec, and there is none")
	}
	if len(f.backoff) == 1 {
		cfg.Retry = retry.Constant(f.backoff[0])
	} else if len(f.backoff) > 1 {
		cfg.Retry = retry.Waits(f.backoff...)
	}
	if f.attempts > 0 {
		cfg.Retry = cfg.Retry.Attempts(f.attempts)
	}
	cfg.ShutdownTimeout = 365 * 24 * time.Hour // it is for a second signal to end a command
	return nil
}

// errOutput means that standard output takes no more, which is no fault of the message.
var errOutput = errors.New("cannot write to standard output")

func (a *app) consume(ctx context.Context, f *consumeFlags, name string) error {
	conn, err := a.dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	queue, err := topology.FindQueue(ctx, conn, name)
	if err != nil {
		return err
	}
	store, closeStore, err := a.openStore(ctx, f.store)
	if err != nil {
		return fmt.Errorf("--store: %w", err)
	}
	defer closeStore() //nolint:errcheck // all that it holds is committed
	f.config.Store = store

	// Otherwise a closed pipe ends the process, before the lines that were written are acked.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	handle := a.printMessage
	if f.exec != "" {
		killed, release := a.secondSignal()
		defer release()
		handle = (&executor{app: a, command: f.exec, killed: killed}).run
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var cutShort atomic.Pointer[error]
	handler := func(ctx context.Context, m consumer.Message[[]byte]) error {
		err := handle(ctx, m)
		if errors.Is(err, errOutput) || errors.Is(err, errKilled) {
			cutShort.CompareAndSwap(nil, new(err))
			stop()
			_ = m.Requeue() // fails only if the broker already has it back
			return nil
		}
		return err
	}
	c := consumer.New(conn, queue, handler, f.config)
	err = c.Run(ctx)
	// AMQP does not show the delays of a fixed chain. Printing needs none, since it never retries.
	if errors.Is(err, send.ErrNotAttached) && f.exec == "" && f.config.Retry == (retry.Policy{}) {
		f.config.Retry = f.config.Retry.Attempts(1)
		c = consumer.New(conn, queue, handler, f.config)
		err = c.Run(ctx)
	}
	if errors.Is(err, send.ErrNotAttached) {
		return fmt.Errorf("%w; if it has a fixed chain, list the chain's delays with --backoff", err)
	} else if err != nil {
		return err
	}
	a.notef("%s", tally(c.Stats()))
	if err := cutShort.Load(); err != nil {
		return *err
	}
	return nil
}

func (a *app) printMessage(_ context.Context, m consumer.Message[[]byte]) error {
	return lineOf(&m).print(outputWriter{a.stdout}, m.Body)
}

func tally(s consumer.Stats) string {
	text := "acked " + counted(int(s.Acked), "message")
	add := func(n int64, what string) {
		if n > 0 {
			text += fmt.Sprintf(", %d %s", n, what)
		}
	}
	add(s.Retried, "retried")
	add(s.Postponed, "postponed")
	add(s.DeadLettered, "dead-lettered")
	add(s.Duplicates, "dropped as duplicate")
	add(s.Cancelled, "cancelled")
	add(s.HandedBack, "handed back")
	return text
}

// outputWriter marks its failures with errOutput.
type outputWriter struct{ io.Writer }

func (w outputWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if err != nil {
		err = fmt.Errorf("%w, so the remaining messages stay in the queue: %w", errOutput, err)
	}
	return n, err
}
