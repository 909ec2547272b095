package spec

import "github.com/warren/warren/internal/route"

// Kind returns the queue's type, or nothing if that is left to the broker or unknown.
func (q *Queue) Kind() string {
	if kind, ok := q.Args[ArgType].(string); ok {
		return kind
	}
	switch {
	case q.Type != "" || q.Exact:
		return q.Type
	case q.Transient || q.AutoDelete || q.Exclusive || q.Has(ArgMaxPriority):
		return Classic
	case q.Existing:
		return ""
	}
	return Quorum
}

// Bounded reports whether the queue has a length limit.
func (q *Queue) Bounded() bool { return q.Has(ArgMaxLength) || q.Has(ArgMaxBytes) }

// Arguments returns the user's arguments with warren's defaults, which keep the broker from
// dropping messages that nobody asked it to drop.
func (q *Queue) Arguments() map[string]any {
	args := make(map[string]any, len(q.Args)+6)
	for name, value := range q.Args {
		args[name] = value
	}
	fallback := func(name string, value any) {
		if _, ok := args[name]; !ok {
			args[name] = value
		}
	}
	kind := q.Kind()
	if kind != "" {
		args[ArgType] = kind
	}
	if q.Exact || q.Existing || kind == Stream {
		return args
	}

	// A length limit on a queue with its own dead-letter exchange is there to push the oldest out to it.
	if q.Bounded() && !q.Has(ArgDeadExchange) {
		fallback(ArgOverflow, RejectPublish)
	}
	if kind != Quorum {
		return args // so retry can be turned on and off for a live classic queue
	}
	if q.Work {
		fallback(ArgDeliveryLimit, WorkDeliveryLimit)
		if !q.Has(ArgDeadExchange) {
			args[ArgDeadExchange], args[ArgDeadKey] = "", q.Name+route.DeadSuffix
		}
	}
	if _, dead := args[ArgDeadExchange]; !dead {
		fallback(ArgDeliveryLimit, NoDeliveryLimit)
		return args
	}
	if !q.Bounded() {
		fallback(ArgOverflow, RejectPublish) // at-least-once needs it, even with no limit
	}
	if args[ArgOverflow] == RejectPublish {
		fallback(ArgDeadStrategy, AtLeastOnce)
	}
	return args
}

// DeadLetters returns the queue that holds a work queue's dead letters.
func (q *Queue) DeadLetters() *Queue {
	return &Queue{Common: Common{Name: q.Name + route.DeadSuffix, Where: q.Where}}
}
