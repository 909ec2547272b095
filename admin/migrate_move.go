package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/warren/warren/internal/drain"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/send"
	"github.com/warren/warren/internal/wire"
)

// expect sets the total that progress is measured against.
func (m *migration) expect(ctx context.Context, queues ...string) error {
	m.total = m.moved
	for _, queue := range queues {
		q, err := m.conn.Link().Count(ctx, queue)
		if err != nil {
			return err
		}
		m.total += q.Messages
	}
	return nil
}

// drainAll drains until a pass finds nothing.
func (m *migration) drainAll(ctx context.Context, from, to string) error {
	for range 20 {
		if n, err := m.drain(ctx, from, to); n == 0 || err != nil {
			return err
		}
	}
	if from == m.want.Name {
		return errStillFed
	}
	return fmt.Errorf("messages keep reaching %q: stop what publishes to it", from)
}

// drain moves the messages that are now in a queue to one of the fanouts, and returns their number.
func (m *migration) drain(ctx context.Context, from, to string) (int, error) {
	tally, err := drain.Walk(ctx, m.conn, from, drain.Options{}, func(ctx context.Context, batch []*drain.Message) (failure error) {
		results := make([]*send.Result, len(batch))
		for i, message := range batch {
			if len(message.Body) > 0 || message.Read().ID != m.name(seal) {
				results[i] = m.conn.Send(ctx, wire.Move(message.Delivery, m.name(to), to == back), nil)
			}
		}
		for i, result := range results {
			if result == nil { // a plug
				batch[i].Take()
				continue
			}
			if err := result.Wait(); err != nil {
				failure = err
				continue
			}
			batch[i].Take()
			if m.moved++; to == backlog {
				m.backlogBytes += int64(len(batch[i].Body))
			}
		}
		if m.progress != nil {
			m.progress(m.want.Name, m.moved, max(m.total, m.moved))
		}
		return failure
	})
	switch {
	case to == backlog && errors.Is(err, fault.ErrInvalid):
		err = obstaclef("one of its messages cannot be sent again: consume it first: %w", err)
	case to == back && errors.Is(err, fault.ErrRefused) && ctx.Err() == nil:
		err = fmt.Errorf("%w; if the queue is full, start its consumers", err)
	}
	return tally.Taken, err
}
