package link

import (
	"context"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Silence is how long a queue may give no sign of life before that counts as ill health. It outlasts an election.
const Silence = 10 * time.Second

// Counts is what a queue says of itself.
type Counts struct {
	Messages, Consumers int
	// Sure is false where the counts may be made up: a quorum queue that takes 250 ms is reported as empty and unused.
	Sure bool
}

// counter is the one channel for a session's counts, which consumers ask for again and again. It goes with the connection.
type counter struct {
	mu   sync.Mutex
	line Line
}

// Count asks a queue for its ready messages and its consumers.
func (s *Session) Count(ctx context.Context, queue string) (Counts, error) {
	var counts Counts
	err := s.Call(ctx, func() error {
		s.counter.mu.Lock()
		defer s.counter.mu.Unlock()
		return s.counter.line.Call(func(ch *amqp.Channel) error {
			began := time.Now()
			q, err := ch.QueueDeclarePassive(queue, false, false, false, false, nil)
			counts = Counts{q.Messages, q.Consumers, q.Messages+q.Consumers > 0 || time.Since(began) < 200*time.Millisecond}
			return err
		})
	})
	if err != nil {
		return Counts{}, err
	}
	return counts, nil
}

// Count is [Session.Count] on whichever session is live.
func (l *Link) Count(ctx context.Context, queue string) (counts Counts, err error) {
	err = l.Retry(ctx, func(s *Session) (err error) {
		counts, err = s.Count(ctx, queue)
		return err
	})
	return counts, err
}
