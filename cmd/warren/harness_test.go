package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
)

// binary is the path of the built command.
var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "warren-command")
	if err != nil {
		panic(err)
	}
	finish := func(status int) {
		_ = os.RemoveAll(dir)
		os.Exit(status)
	}
	binary = filepath.Join(dir, "warren.exe") // Windows needs the extension, and others do not mind it
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building the command: %v\n%s", err, out)
		finish(1)
	}
	goleak.VerifyTestMain(m, goleak.Cleanup(finish))
}

// cli runs the built command in a folder of its own.
type cli struct {
	*rig.Rig // nil when offline
	t        *testing.T
	dir      string
	env      []string
	input    io.Reader
}

// offline returns a cli that knows of no broker.
func offline(t *testing.T) *cli {
	return &cli{t: t, dir: t.TempDir(), env: []string{"WARREN_URL=", "WARREN_MANAGEMENT_URL="}}
}

// online returns a cli that is pointed at a fresh vhost.
func online(t *testing.T) *cli {
	r := rig.New(t)
	c := offline(t).withEnv("WARREN_URL="+r.URL, "WARREN_MANAGEMENT_URL="+r.ManagementURL)
	c.Rig = r
	return c
}

// withEnv returns a copy with more variables, each NAME=value.
func (c cli) withEnv(vars ...string) *cli {
	c.env = slices.Concat(c.env, vars)
	return &c
}

// withInput returns a copy for one run, with text on standard input.
func (c cli) withInput(text string) *cli {
	c.input = strings.NewReader(text)
	return &c
}

// write saves a file in the command's folder, and returns its name.
func (c *cli) write(name, content string) string {
	c.t.Helper()
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600); err != nil {
		c.t.Fatal(err)
	}
	return name
}

// run runs the command to its end.
func (c *cli) run(args ...string) result {
	c.t.Helper()
	return c.start(args...).wait()
}

// ok is run for a command that must exit 0.
func (c *cli) ok(args ...string) result {
	c.t.Helper()
	return c.run(args...).exits(0)
}

// process is a running command, which is killed if it outlives the test.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
	join           func() error
}

func (c *cli) start(args ...string) *process {
	c.t.Helper()
	return c.prepare(args...).start()
}

// prepare returns a process whose Cmd can still be changed before its start.
func (c *cli) prepare(args ...string) *process {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*await.Timeout)
	c.t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, binary, args...), t: c.t}
	p.Dir, p.Env = c.dir, append(os.Environ(), c.env...)
	p.Stdin, p.Stdout, p.Stderr = c.input, &p.stdout, &p.stderr
	p.join, p.WaitDelay = sync.OnceValue(p.Wait), await.Timeout
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if err := p.Start(); err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { _ = p.join() })
	return p
}

func (p *process) signal(s os.Signal) *process {
	p.t.Helper()
	if err := p.Process.Signal(s); err != nil {
		p.t.Fatalf("%v\n%s", err, &p.stderr)
	}
	return p
}

func (p *process) wait() result {
	_ = p.join() // the status tells
	return result{p.t, p.Args[1:], p.ProcessState.ExitCode(), p.stdout.String(), p.stderr.String()}
}

// transcript is output that may be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// result is a finished run. Its checks can be chained.
type result struct {
	t              *testing.T
	args           []string
	status         int
	stdout, stderr string
}

func (r result) String() string {
	return fmt.Sprintf("warren %q exited %d\nstdout: %.4000s\nstderr: %.4000s", r.args, r.status, r.stdout, r.stderr)
}

func (r result) exits(status int) result {
	r.t.Helper()
	if r.status != status {
		r.t.Fatalf("want exit status %d; %s", status, r)
	}
	return r
}

// prints checks that standard output holds each of the texts.
func (r result) prints(texts ...string) result {
	r.t.Helper()
	return r.holds("stdout", r.stdout, texts)
}

// says checks that standard error holds each of the texts.
func (r result) says(texts ...string) result {
	r.t.Helper()
	return r.holds("stderr", r.stderr, texts)
}

func (r result) holds(stream, output string, texts []string) result {
	r.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			r.t.Errorf("want %q on %s; %s", text, stream, r)
		}
	}
	return r
}

// omits checks that neither stream holds any of the texts.
func (r result) omits(texts ...string) result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(r.stdout+r.stderr, text) {
			r.t.Errorf("want no %q; %s", text, r)
		}
	}
	return r
}

// decoded returns the JSON values on standard output: one for --json, or one a line.
func decoded[T any](r result) []T {
	r.t.Helper()
	var values []T
	for decoder := json.NewDecoder(strings.NewReader(r.stdout)); decoder.More(); {
		var v T
		if err := decoder.Decode(&v); err != nil {
			r.t.Fatalf("%v; %s", err, r)
		}
		values = append(values, v)
	}
	return values
}
