// Package proc runs servers for tests as child processes that cannot outlive the test process.
// It starts no goroutine that outlasts a call, so it is invisible to leak checkers.
package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

// watchdog tracks process groups from the lines "+ PID" and "- PID". Its input ends when the
// sandbox is closed or its owner dies, however it dies. SIGINT comes first because PostgreSQL
// needs it to give back its shared memory.
const watchdog = `
live=' '
while read -r op pid; do
	case $op$live in
	+*) live="$live$pid " ;;
	-*" $pid "*) live="${live%% $pid *} ${live#* $pid }" ;;
	esac
done
for pid in $live; do kill -s CONT -- "-$pid"; kill -s INT -- "-$pid"; done
for pid in $live; do
	for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$pid" && sleep 0.1; done
	kill -s KILL -- "-$pid"
done
for _ in 1 2 3 4 5; do rm -rf -- "$1" && exit; sleep 1; done
exit 1
`

// open keeps every sandbox reachable: collecting one would close its pipe and end its servers.
var open sync.Map

// Sandbox is a temporary folder and the processes that work in it. Both are gone after Close,
// or moments after this process ends.
type Sandbox struct {
	// Dir is the temporary folder.
	Dir string

	owner    *owner
	watchdog *exec.Cmd
	pipe     *os.File

	mu        sync.Mutex
	processes []*Process
}

// Options say where a sandbox lives and who owns it.
type Options struct {
	// OnDisk keeps the folder off the RAM disk, which is otherwise used when it has room.
	OnDisk bool
	// Unprivileged runs the processes as "nobody" when this process is root.
	Unprivileged bool
}

// NewSandbox creates an empty sandbox.
func NewSandbox(opts Options) (*Sandbox, error) {
	parent, err := dataRoot(opts.OnDisk)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(parent, "warren-test-")
	if err != nil {
		return nil, err
	}
	s := &Sandbox{Dir: dir}
	if err := s.guard(opts); err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	open.Store(s, nil)
	return s, nil
}

func (s *Sandbox) guard(opts Options) error {
	if opts.Unprivileged && os.Geteuid() == 0 {
		s.owner = &owner{uid: nobody, gid: nobody}
		if err := os.Chown(s.Dir, nobody, nobody); err != nil {
			return err
		}
	}
	r, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer r.Close()
	s.pipe = w
	s.watchdog = exec.Command("/bin/sh", "-c", watchdog, "warren-test-watchdog", s.Dir)
	s.watchdog.Stdin = r
	Detach(s.watchdog)
	if err := s.watchdog.Start(); err != nil {
		return errors.Join(fmt.Errorf("start the watchdog: %w", err), w.Close())
	}
	return nil
}

const nobody = 65534

type owner struct{ uid, gid uint32 }

// Path joins elem to the sandbox's folder.
func (s *Sandbox) Path(elem ...string) string {
	return filepath.Join(append([]string{s.Dir}, elem...)...)
}

// Start runs a program in the sandbox. Its environment is env on top of PATH, LANG and HOME
// (the sandbox), so the settings of a server installed on the machine cannot reach it.
func (s *Sandbox) Start(env []string, program string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(s.Dir, filepath.Base(program)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()

	// The child reports itself while it holds the pipe open, so it is never unknown to the watchdog.
	const enrol = `echo "+ $$" >&3 && exec "$@" 3>&-`
	cmd := exec.Command("/bin/sh", append([]string{"-c", enrol, "sh", program}, args...)...)
	cmd.Dir = s.Dir
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "LANG=C.UTF-8", "HOME=" + s.Dir}, env...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{s.pipe}
	Detach(cmd)
	runAs(cmd, s.owner)
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", program, err)
	}
	p := &Process{name: filepath.Base(program), log: log.Name(), os: cmd.Process, watchdog: s.pipe}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.processes = append(s.processes, p)
	return p, nil
}

// Run is Start, then waits for the program and returns what it printed.
// A non-zero exit status is an error.
func (s *Sandbox) Run(ctx context.Context, env []string, program string, args ...string) (string, error) {
	p, err := s.Start(env, program, args...)
	if err != nil {
		return "", err
	}
	if err := p.wait(ctx); err != nil {
		return p.Output(), errors.Join(p.failure(err), p.Kill())
	}
	if p.status != 0 {
		return p.Output(), p.failure(fmt.Errorf("exit status %d", p.status))
	}
	return p.Output(), nil
}

// Close ends every process and removes the folder. Closing again does nothing.
func (s *Sandbox) Close() error {
	if _, ok := open.LoadAndDelete(s); !ok {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var errs []error
	for _, p := range s.processes {
		errs = append(errs, p.interrupt())
	}
	errs = append(errs, s.pipe.Close())
	if err := s.watchdog.Wait(); err != nil {
		errs = append(errs, fmt.Errorf("remove %s: %w", s.Dir, err))
	}
	return errors.Join(errs...)
}
