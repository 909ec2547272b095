package link

import (
	"context"
	"math"
	"time"
)

// Outlast returns a context that ends grace after ctx does, for work that should not be cut off halfway.
func Outlast(ctx context.Context, grace time.Duration) (_ context.Context, cancel func()) {
	later, end := context.WithCancelCause(context.WithoutCancel(ctx))
	limit := time.AfterFunc(math.MaxInt64, func() { end(context.Cause(ctx)) })
	stop := context.AfterFunc(ctx, func() { limit.Reset(grace) })
	return later, func() { stop(); limit.Stop(); end(nil) }
}
