//go:build !linux && !darwin

package proc

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"syscall"
)

// No sandbox can be made here, so no process is ever signalled or reaped.
const sigStop, sigCont = syscall.Signal(0), syscall.Signal(0)

// Detach does nothing on this system.
func Detach(*exec.Cmd) {}

func runAs(*exec.Cmd, *owner) {}

func signalGroup(int, syscall.Signal) error { return errors.ErrUnsupported }

func reap(int) (status int, exited bool) { return -1, true }

func dataRoot(bool) (string, error) {
	return "", fmt.Errorf("local test servers on %s: %w; start Docker instead", runtime.GOOS, errors.ErrUnsupported)
}
