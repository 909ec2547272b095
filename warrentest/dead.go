package warrentest

import (
	"context"

	"github.com/warren/warren"
	"github.com/warren/warren/deadletter"
	"github.com/warren/warren/internal/core"
)

// Dead lists the dead letters of a work queue, oldest first, and leaves them where they are.
// It also takes [deadletter.Parked].
func (b *Broker) Dead(queue string) (letters []deadletter.Letter) {
	b.t.Helper()
	b.do("Dead", func(ctx context.Context, conn *core.Conn) error {
		q, err := deadletter.Open(ctx, (*warren.Conn)(conn), queue)
		if err != nil {
			return err
		}
		_, err = q.Each(ctx, deadletter.Options{}, func(l deadletter.Letter) error {
			letters = append(letters, l)
			return nil
		})
		return err
	})
	return letters
}
