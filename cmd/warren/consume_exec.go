package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/warren/warren/consumer"
)

const (
	// tailSize is how much of a command's standard error fits in a dead letter's error.
	tailSize = 1500
	// outputGrace is how long what a command has left running may keep its output open.
	outputGrace = time.Second
)

var errKilled = errors.New("a second signal killed the running commands, whose messages stay in the queue")

// executor runs the command of --exec. Nothing of a message gets into the command line.
type executor struct {
	*app
	command string
	killed  context.Context
}

func (e *executor) run(ctx context.Context, m consumer.Message[[]byte]) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.killed, cancel)()

	stdout, stderr := &relay{to: outputWriter{e.stdout}}, &relay{to: e.stderr}
	cmd := shellCommand(ctx, e.command)
	cmd.Env = append(os.Environ(), environment(&m)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(m.Body), stdout, stderr, outputGrace
	err := cmd.Run()
	switch {
	case stdout.err != nil:
		return stdout.err
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case e.killed.Err() != nil:
		return errKilled
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		err = errors.New("killed at its --timeout")
	}
	e.notef("message %q failed attempt %d: %v", m.ID, m.Attempt, err)
	if tail := strings.TrimSpace(strings.ToValidUTF8(string(stderr.tail), "")); tail != "" {
		return fmt.Errorf("%w: %s", err, tail)
	}
	return err
}

func environment(m *consumer.Message[[]byte]) []string {
	var headers strings.Builder
	_ = encodeJSON(&headers, printableHeaders(m.Headers), "") // they are printable
	vars := []string{
		"WARREN_QUEUE=" + m.Queue,
		"WARREN_EXCHANGE=" + m.Exchange,
		"WARREN_KEY=" + m.Key,
		"WARREN_ID=" + m.ID,
		"WARREN_ATTEMPT=" + strconv.Itoa(m.Attempt),
		"WARREN_IDEMPOTENCY_KEY=" + m.IdempotencyKey,
		"WARREN_CONTENT_TYPE=" + m.ContentType,
		"WARREN_HEADERS=" + strings.TrimSpace(headers.String()),
	}
	for i := range vars {
		vars[i] = strings.ReplaceAll(vars[i], "\x00", "\ufffd") // no variable can hold it
	}
	return vars
}

// relay passes a command's output on, and keeps its tail. The command never sees a write fail.
type relay struct {
	to   io.Writer
	tail []byte
	err  error
}

func (r *relay) Write(p []byte) (int, error) {
	if r.err == nil {
		_, r.err = r.to.Write(p)
	}
	r.tail = append(r.tail, p[max(len(p)-tailSize, 0):]...)
	r.tail = r.tail[max(len(r.tail)-tailSize, 0):]
	return len(p), nil
}

// secondSignal returns a context that ends at the second SIGINT or SIGTERM. Were that to end the
// process, commands would run on while their messages go to another consumer.
func (a *app) secondSignal() (ctx context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	var listener sync.WaitGroup
	listener.Go(func() {
		if _, open := <-signals; open {
			a.notef("stopping once the running commands have finished; a second signal kills them")
			<-signals
		}
		signal.Stop(signals)
		cancel()
	})
	return ctx, func() {
		signal.Stop(signals)
		close(signals)
		listener.Wait()
	}
}
