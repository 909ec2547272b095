package topology

import (
	"crypto/rand"
	"time"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// QueueSpec describes a queue and the bindings that lead to it.
type QueueSpec struct{ part }

// Queue describes a durable queue. It is a quorum queue unless a setting needs a classic one:
// Transient, AutoDelete, Exclusive or MaxPriority.
func Queue(name string) QueueSpec {
	return QueueSpec{}.with(func(q *spec.Queue) { q.Name = name })
}

// WorkQueue describes a queue whose failed messages are retried after a wait, and at last kept in
// the queue name+".dead". They wait in [delay.Ladder] unless [QueueSpec.Delayed] says otherwise.
func WorkQueue(name string) QueueSpec {
	return Queue(name).Delayed(delay.Ladder()).with(func(q *spec.Queue) { q.Work = true })
}

// ServerNamedQueue describes an exclusive queue that the broker names, anew after each reconnect.
// [NameOn] returns its current name.
func ServerNamedQueue() QueueSpec {
	return Queue("server-named-" + rand.Text()).Exclusive().Transient().with(func(q *spec.Queue) { q.ServerNamed = true })
}

// Name returns the queue's name.
func (s QueueSpec) Name() string { return box.Open(s).Target().Name }

// DeadLetters returns the queue that holds this work queue's dead letters, to consume from.
func (s QueueSpec) DeadLetters() QueueSpec { return Queue(s.Name() + route.DeadSuffix) }

// Bind routes from source to this queue for each key, or for the empty key if there is none.
func (s QueueSpec) Bind(source ExchangeSpec, keys ...string) QueueSpec {
	return s.with(func(q *spec.Queue) { bind(&q.Common, source, keys, nil) })
}

// BindHeaders routes from a headers exchange to this queue.
func (s QueueSpec) BindHeaders(source ExchangeSpec, match Match, headers map[string]any) QueueSpec {
	return s.with(func(q *spec.Queue) { bind(&q.Common, source, nil, headerArgs(match, headers)) })
}

// Delayed sets the mechanism in which messages published straight to this queue wait, and a work
// queue's retries too.
func (s QueueSpec) Delayed(m delay.Mechanism) QueueSpec {
	return s.with(func(q *spec.Queue) {
		if q.Delay = box.Open(m); q.Work && q.Delay.Kind == route.None {
			q.Delay = route.FullLadder
		}
	})
}

// Existing leaves the queue to its owner: it is checked and bound, never declared or changed.
// Other settings then tell consumers what it is like; state a dead-letter exchange and
// SingleActiveConsumer if it has them, since AMQP does not reveal either.
func (s QueueSpec) Existing() QueueSpec { return s.with(func(q *spec.Queue) { q.Existing = true }) }

// Exact declares only the arguments that were set here, without warren's safe defaults, for a
// queue that other clients declare too.
func (s QueueSpec) Exact() QueueSpec { return s.with(func(q *spec.Queue) { q.Exact = true }) }

// Quorum makes it a replicated queue, which is the default.
func (s QueueSpec) Quorum() QueueSpec { return s.with(func(q *spec.Queue) { q.Type = spec.Quorum }) }

// Classic makes it a queue on one node.
func (s QueueSpec) Classic() QueueSpec { return s.with(func(q *spec.Queue) { q.Type = spec.Classic }) }

// Transient lets a broker restart remove the queue. RabbitMQ 4.3 allows that only with Exclusive.
func (s QueueSpec) Transient() QueueSpec { return s.with(func(q *spec.Queue) { q.Transient = true }) }

// AutoDelete removes the queue, with its messages, when its last consumer goes.
func (s QueueSpec) AutoDelete() QueueSpec { return s.with(func(q *spec.Queue) { q.AutoDelete = true }) }

// Exclusive ties the queue to the declaring connection; a reconnect brings it back empty.
func (s QueueSpec) Exclusive() QueueSpec { return s.with(func(q *spec.Queue) { q.Exclusive = true }) }

// TTL expires messages that have waited in the queue for d.
func (s QueueSpec) TTL(d time.Duration) QueueSpec { return s.Arg(spec.ArgTTL, route.Millis(d)) }

// Expires removes the queue, with its messages, when it has been unused for d.
func (s QueueSpec) Expires(d time.Duration) QueueSpec { return s.Arg(spec.ArgExpires, route.Millis(d)) }

// MaxLength limits the number of ready messages; see [QueueSpec.Overflow].
func (s QueueSpec) MaxLength(n int) QueueSpec { return s.Arg(spec.ArgMaxLength, n) }

// MaxBytes limits the total size of ready bodies; see [QueueSpec.Overflow].
func (s QueueSpec) MaxBytes(n int64) QueueSpec { return s.Arg(spec.ArgMaxBytes, n) }

// Overflow is what a full queue does.
type Overflow string

// The overflow behaviours.
const (
	DropHead                Overflow = spec.DropHead          // dead-letter or drop the oldest message
	RejectPublish           Overflow = spec.RejectPublish     // refuse the new message
	RejectPublishDeadLetter Overflow = spec.RejectPublishDead // refuse and dead-letter it; classic queues only
)

// Overflow sets what the queue does when it is full. The default loses nothing: [DropHead] if the
// queue has a dead-letter exchange to drop to, else [RejectPublish].
func (s QueueSpec) Overflow(o Overflow) QueueSpec { return s.Arg(spec.ArgOverflow, string(o)) }

// DeadLetter sends messages that expire, overflow or are rejected to an exchange, with their own
// routing key. A quorum queue holds each until a queue has taken it, unless it drops its head.
func (s QueueSpec) DeadLetter(to ExchangeSpec) QueueSpec {
	return s.Arg(spec.ArgDeadExchange, to.Name()).with(func(q *spec.Queue) { use(&q.Common, to) })
}

// DeadLetterKey replaces the routing key of dead-lettered messages.
func (s QueueSpec) DeadLetterKey(key string) QueueSpec { return s.Arg(spec.ArgDeadKey, key) }

// DeadLetterQueue dead-letters straight to another queue.
func (s QueueSpec) DeadLetterQueue(to QueueSpec) QueueSpec {
	return s.Arg(spec.ArgDeadExchange, "").DeadLetterKey(to.Name()).with(func(q *spec.Queue) { use(&q.Common, to) })
}

// DeliveryLimit sets how often a quorum queue takes a message back, as after a consumer's crash,
// before it dead-letters it. The default for a work queue is 20.
func (s QueueSpec) DeliveryLimit(n int) QueueSpec { return s.Arg(spec.ArgDeliveryLimit, n) }

// MaxPriority makes it a classic queue that delivers higher priorities, up to n, first.
func (s QueueSpec) MaxPriority(n int) QueueSpec { return s.Arg(spec.ArgMaxPriority, n) }

// SingleActiveConsumer delivers to one consumer at a time, while the others stand by.
func (s QueueSpec) SingleActiveConsumer() QueueSpec { return s.Arg(spec.ArgSingleActive, true) }

// Arg sets a raw argument.
func (s QueueSpec) Arg(name string, value any) QueueSpec {
	return s.with(func(q *spec.Queue) { setArg(&q.Common, name, value) })
}

func (s QueueSpec) with(change func(*spec.Queue)) QueueSpec {
	var q spec.Queue
	if old := box.Open(s).Queue; old != nil {
		q = *old
	}
	change(&q)
	return box.Make[QueueSpec](spec.Part{Queue: &q})
}
