package consumer

import (
	"context"

	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/link"
)

// enlist lets warrentest ask whether s has work in hand, until leave is called.
func (s *subscription) enlist() (leave func()) {
	return core.Enlist(&core.Subscription{Vhost: s.e.vhost, Queue: s.queue, Load: func(ctx context.Context) core.Load {
		// Only the round trip matters: its answer comes behind the deliveries on this socket.
		_ = s.session.Do(ctx, func(line *link.Line) error {
			_, err := line.Exists(true, s.queue)
			return err
		})
		s.mu.Lock()
		defer s.mu.Unlock()
		return core.Load{Received: s.received, Unsettled: len(s.open), Consuming: s.e.prefetch.Load() > 0}
	}})
}
