// Command with runs a command beside the servers that it needs, then removes them:
//
//	go run ./internal/testenv/with [flags] -- COMMAND [ARG...]
//
// A server whose WARREN_TEST_* variable is set is used as it is. The command gets those variables,
// and WARREN_URL and WARREN_MANAGEMENT_URL. Signals go to the command, and its exit status is returned.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

var endSignals = []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}

func main() {
	log.SetFlags(0)
	log.SetPrefix("testenv: ")
	var s servers
	flag.BoolVar(&s.ownBrokers, "own-brokers", false, "start no broker, but see that one is installed for the command to start")
	flag.BoolVar(&s.postgres, "postgres", false, "also provide PostgreSQL")
	flag.BoolVar(&s.redis, "redis", false, "also provide Redis")
	flag.BoolVar(&s.broker.OnDisk, "disk", false, "keep data on a real disk, for benchmarks")
	flag.StringVar(&s.installer, "install", "", "run this `script` to install a server that is missing")
	flag.Func("advanced", "give the broker this advanced.config `file`", func(path string) error {
		content, err := os.ReadFile(path)
		s.broker.Advanced = string(content)
		return err
	})
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: with [flags] -- COMMAND [ARG...]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}

	status, err := run(&s, flag.Args())
	if err = errors.Join(err, s.stop()); err != nil {
		log.Print(err)
		status = max(status, 1)
	}
	os.Exit(status)
}

func run(s *servers, args []string) (status int, err error) {
	cmd := exec.Command(args[0], args[1:]...)
	if cmd.Err != nil {
		return 127, cmd.Err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, endSignals...)

	ctx, release := signal.NotifyContext(context.Background(), endSignals...)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, 15*time.Minute) // time enough to download the servers
	defer cancel()
	if err := s.start(ctx); err != nil {
		return 1, err
	}

	cmd.Env = append(os.Environ(), s.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		return 127, err
	}
	go func() {
		for sig := range signals {
			_ = cmd.Process.Signal(sig) // fails only when the command has already ended
		}
	}()
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 1, err
	}
	if ws, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && ws.Signaled() {
		return 128 + int(ws.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}
