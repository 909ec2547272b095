package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// isTerminal takes one of app's streams.
func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

type colour string

const (
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

// paint makes text safe, and colours it if standard output is a terminal that wants colour.
func (a *app) paint(c colour, text string) string {
	if !isTerminal(a.stdout) || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return safe(text)
	}
	return "\x1b[" + string(c) + "m" + safe(text) + "\x1b[0m"
}

// progress is a bar on standard error, which shows only on a terminal.
type progress struct{ bar *progressbar.ProgressBar }

// progress returns a bar that appears at its first update. Call its done before printing results.
func (a *app) progress(what string) progress {
	return progress{progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(a.stderr),
		progressbar.OptionSetVisibility(isTerminal(a.stderr)),
		progressbar.OptionSetDescription(safe(what)),
		progressbar.OptionSetSpinnerChangeInterval(0),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionShowCount(),
		progressbar.OptionClearOnFinish(),
	)}
}

// update shows that n of total are finished. A total of 0 is not known.
func (p progress) update(n, total int) {
	if total > 0 && max(n, total) != p.bar.GetMax() {
		p.bar.ChangeMax(max(n, total))
	}
	_ = p.bar.Set(n) // a bar that cannot be drawn is no reason to stop
}

// done wipes the bar.
func (p progress) done() { _ = p.bar.Clear() }

// confirm asks a question on the terminal, and returns nil for a yes. Commands that call it offer
// --yes to skip it.
func (a *app) confirm(ctx context.Context, question string) error {
	if !isTerminal(a.stdin) {
		return fmt.Errorf("%s There is no terminal to ask on: pass --yes to go ahead", question)
	}
	fmt.Fprintf(a.stderr, "%s [y/N] ", safe(question))
	answer, _ := bufio.NewReader(interruptible(ctx, a.stdin)).ReadString('\n')
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return errors.New("not confirmed: nothing was changed")
	}
	return nil
}
