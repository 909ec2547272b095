package main

import (
	"context"
	"io"
)

// interruptible returns a reader of r that fails once ctx has ended. A read of standard input cannot
// be cancelled, so the goroutine that does it is left to the end of the process.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	out, in := io.Pipe()
	context.AfterFunc(ctx, func() { in.CloseWithError(context.Cause(ctx)) })
	go func() {
		_, err := io.Copy(in, r)
		in.CloseWithError(err)
	}()
	return out
}
