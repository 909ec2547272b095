package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"
)

// Process is a program started in a Sandbox. It is safe for concurrent use.
type Process struct {
	name, log string
	watchdog  *os.File

	mu     sync.Mutex
	os     *os.Process // nil once the process has exited
	status int
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.os == nil {
		return true
	}
	status, exited := reap(p.os.Pid)
	if exited {
		_, _ = fmt.Fprintln(p.watchdog, "-", p.os.Pid) // fails only when the watchdog is gone too
		_ = p.os.Release()
		p.os, p.status = nil, status
	}
	return exited
}

// Output returns what the process has printed so far.
func (p *Process) Output() string {
	out, err := os.ReadFile(p.log)
	if err != nil {
		return err.Error()
	}
	return string(out)
}

// Await polls ready until it succeeds. It fails, with the end of the process's output,
// when the process exits or ctx ends first.
func (p *Process) Await(ctx context.Context, ready func(context.Context) error) error {
	var notReady error
	err := Poll(ctx, func() bool {
		notReady = ready(ctx)
		return notReady == nil || p.Exited()
	})
	switch {
	case err != nil:
		return p.failure(fmt.Errorf("not ready (%w): %w", notReady, err))
	case p.Exited():
		return p.failure(errors.New("exited while starting"))
	}
	return nil
}

// Stop asks the process to shut down, with SIGTERM, and waits until it has.
func (p *Process) Stop(ctx context.Context) error { return p.end(ctx, syscall.SIGTERM) }

// Kill ends the process with SIGKILL and waits until it is gone.
func (p *Process) Kill() error { return p.end(context.Background(), syscall.SIGKILL) }

// Freeze suspends the process with SIGSTOP. Its sockets stay open and silent.
func (p *Process) Freeze() error { return p.signal(sigStop) }

// Thaw resumes a frozen process.
func (p *Process) Thaw() error { return p.signal(sigCont) }

// interrupt gives the process a moment to leave by itself, as the watchdog would.
func (p *Process) interrupt() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if p.end(ctx, syscall.SIGINT) == nil {
		return nil
	}
	return p.Kill()
}

func (p *Process) end(ctx context.Context, sig syscall.Signal) error {
	if err := errors.Join(p.Thaw(), p.signal(sig)); err != nil && !p.Exited() {
		return err
	}
	return p.wait(ctx)
}

func (p *Process) signal(sig syscall.Signal) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.os == nil {
		return fmt.Errorf("%s is not running", p.name)
	}
	return signalGroup(p.os.Pid, sig)
}

func (p *Process) wait(ctx context.Context) error { return Poll(ctx, p.Exited) }

func (p *Process) failure(err error) error {
	const tail = 4 << 10
	out := p.Output()
	return fmt.Errorf("%s: %w; its output ends:\n%s", p.name, err, out[max(0, len(out)-tail):])
}

// Poll calls done until it returns true, or returns the error of ctx.
func Poll(ctx context.Context, done func() bool) error {
	tick := time.NewTicker(25 * time.Millisecond)
	defer tick.Stop()
	for !done() {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick.C:
		}
	}
	return nil
}
