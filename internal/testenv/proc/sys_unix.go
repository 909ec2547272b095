//go:build linux || darwin

package proc

import (
	"errors"
	"os"
	"os/exec"
	"syscall"
)

const (
	sigStop = syscall.SIGSTOP
	sigCont = syscall.SIGCONT
)

// Detach gives cmd a session of its own, out of reach of a Ctrl-C or a kill meant for this process's group.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

func runAs(cmd *exec.Cmd, o *owner) {
	if o != nil {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: o.uid, Gid: o.gid}
	}
}

func signalGroup(pid int, sig syscall.Signal) error { return syscall.Kill(-pid, sig) }

// reap collects pid if it has exited. Unlike exec.Cmd.Wait, it needs no goroutine to sit in.
func reap(pid int) (status int, exited bool) {
	var ws syscall.WaitStatus
	got, err := syscall.Wait4(pid, &ws, syscall.WNOHANG, nil)
	return ws.ExitStatus(), got == pid || errors.Is(err, syscall.ECHILD)
}

func dataRoot(onDisk bool) (string, error) {
	if onDisk {
		return "/var/tmp", nil // /tmp is a RAM disk on many systems
	}
	// Inside a container the RAM disk is often only 64 MiB, which would raise the broker's disk alarm.
	const ramDisk, room = "/dev/shm", 2 << 30
	var fs syscall.Statfs_t
	if syscall.Statfs(ramDisk, &fs) == nil && fs.Bavail*uint64(fs.Bsize) >= room {
		return ramDisk, nil
	}
	return os.TempDir(), nil
}
