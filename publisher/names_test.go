package publisher_test

import (
	"context"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestMissingExchangeInAnyScriptFailsWithoutHoldingOthersUp(t *testing.T) {
	t.Parallel()
	r, q := rig.New(t), topology.Queue("orders")
	r.Declare(q)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()

	lost := publisher.New[string](r.Conn, topology.ExistingExchange("заказы")).PublishAsync(ctx, "key", "body")
	r.Must(publisher.New[string](r.Conn, q).Publish(ctx, "", "body"))
	if err := lost.Wait(); err == nil || ctx.Err() != nil {
		t.Fatalf("got %v, want an error before the context ends", err)
	}
}
