package consumer

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
)

// KeySource picks a message's idempotency key. Where it gives none, the default applies.
type KeySource struct {
	of func(*delivery) (string, error)
}

var errKeyGoexit = errors.New("the key function called runtime.Goexit")

// KeyFunc takes the key from a function of the message, such as a field of its body. A message
// whose body is no T is given up on, since its duplicates could not be told.
func KeyFunc[T any](f func(Message[T]) string) KeySource {
	of := func(d *delivery) (key string, err error) {
		m, err := view[T](d)
		if err != nil {
			d.reason = wire.ReasonUndecodable
			return "", retry.Permanent(fmt.Errorf("decode the body for the key function: %w", err))
		}
		err = d.e.protect(func() error { key = f(m); return nil })
		return key, err
	}
	return KeySource{func(d *delivery) (key string, err error) {
		err = errKeyGoexit
		var apart sync.WaitGroup // Goexit cannot be recovered from, and would end the feed's goroutine
		apart.Go(func() { key, err = of(d) })
		apart.Wait()
		return key, err
	}}
}

// ByMessageID takes another client's message_id for the key, unless there is an idempotency key.
// That is not the default because many clients reuse their ids.
func ByMessageID() KeySource {
	return KeySource{func(d *delivery) (string, error) {
		if d.IdempotencyKey != "" {
			return "", nil
		}
		return d.MessageID, nil
	}}
}

// fingerprint gives d its key within its scope. Stores keep the result, so it never changes.
func (e *engine) fingerprint(d *delivery) {
	var key string
	if e.cfg.Key.of != nil {
		key, d.err = e.cfg.Key.of(d)
	}
	kind := "key"
	switch {
	case key != "":
	case d.IdempotencyKey != "":
		key = d.IdempotencyKey
	case d.ID != "":
		kind, key = "id", d.ID
	default:
		return
	}
	if d.Dead != nil && d.Dead.Queue+route.DeadSuffix == e.queue.Name {
		// A message that is replayed and fails again is news to a dead-letter listener.
		kind += " died " + strconv.FormatInt(d.Dead.Time.UnixMilli(), 10)
	}
	d.key, d.keyed = idempotency.KeyOf(e.vhost, e.queue.Name, d.Exchange, d.Key, d.Type, kind, key), true
}
