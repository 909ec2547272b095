// Command warren declares topologies, publishes, consumes and operates queues on RabbitMQ. It is a
// thin layer over the library's public API; docs/command.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
)

// exitStatus ends the program with that status and no message: the command has said all there is.
type exitStatus int

const (
	exitFailure exitStatus = 1
	exitChanges exitStatus = 2 // from plan
)

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() { os.Exit(execute()) }

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks the command to finish; a second one ends the process.
	context.AfterFunc(ctx, stop)

	a := newApp()
	err := a.root().ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	a.report(err)
	return int(exitFailure)
}
