//go:build unix

package main

import (
	"context"
	"os/exec"
	"syscall"
)

// shellCommand runs command in a session of its own, which the terminal's Ctrl-C does not reach.
// When ctx ends, all that it started is killed with it.
func shellCommand(ctx context.Context, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", command)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}
