package wire

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/warren/warren/internal/route"
)

// Target is a destination and how it is delayed.
type Target struct {
	route.Dest
	// Via is the mechanism. With none, the sender asks the broker what is attached.
	Via route.Mechanism
	// Exit is how a ladder leads to the destination.
	Exit route.Exit
	// SelfDelaying marks an exchange that is itself of the plugin's type.
	SelfDelaying bool
	// Key, if set, routes an undelayed copy in place of the key of its origin.
	Key *string
}

// Envelope is a message on its way to a target. It waits until Message.Due.
type Envelope struct {
	Message
	Target Target
	// Delay is the wait that was asked for, if it was given as a duration.
	Delay time.Duration
	// Copy marks a message that was received and is sent again: a retry, a dead letter or a replay.
	// A copy is persistent, keeps its origin, expiration and user id in headers, and has no CC keys.
	// It may take any wait: where the mechanism falls short, its consumer sends it round again.
	Copy bool
	// Undelayed sends the message at once, with its due time only noted on it.
	Undelayed bool
	// MayDrop sends the message without the mandatory flag.
	MayDrop bool
	// Anonymous sends a message that has no id without giving it one.
	Anonymous bool

	moved bool // see Move
}

// CopyTo returns an envelope that takes m to one queue, at once.
func CopyTo(queue string, m Message) *Envelope {
	return &Envelope{Message: m, Target: Target{Dest: route.Dest{Queue: true, Name: queue}}, Copy: true}
}

// Wait returns how long the broker should hold the message if it is sent at now.
//
// A message that is only a little behind keeps the delay that it asked for: 30m is one hop, and
// 29m59.98s is six.
func (e *Envelope) Wait(now time.Time) time.Duration {
	if e.Due.IsZero() || e.Undelayed {
		return 0
	}
	left := e.Due.Sub(now)
	if behind := e.Delay - left; left > 0 && behind >= 0 && behind <= min(e.Delay/50, time.Second) {
		return e.Delay
	}
	return max(left, 0)
}

const (
	longestShort = 255
	longestBody  = 512 << 20
	// mostWords keeps a route within a frame: each of its keys is as wordy as the real one, and the
	// broker copies them all into the headers at every hop.
	mostWords = 64
	// DefaultFrame is the frame size of a stock broker.
	DefaultFrame = 128 << 10
)

// Check reports what would close the channel or the connection, or break the delay, if e were sent
// over a connection with the given frame size.
func (e *Envelope) Check(frame int) error {
	size := 0
	for _, field := range [...]struct{ name, value string }{
		{"destination's name", e.Target.Name}, {"routing key", e.Key}, {"content type", e.ContentType},
		{"content encoding", e.ContentEncoding}, {"correlation id", e.CorrelationID}, {"reply-to", e.ReplyTo},
		{"message id", e.MessageID}, {"type", e.Type}, {"user id", e.UserID}, {"app id", e.AppID},
	} {
		if len(field.value) > longestShort {
			return fmt.Errorf("the %s has %d bytes: AMQP allows %d", field.name, len(field.value), longestShort)
		}
		size += len(field.value)
	}
	if len(e.Body) > longestBody {
		return fmt.Errorf("the body has %d bytes, and no broker takes more than 512 MiB: send a reference to it", len(e.Body))
	}
	if e.Expiration < 0 || e.Expiration > route.LongestTTL {
		return fmt.Errorf("expiration %s: use a value from 1ms to %s", e.Expiration, route.Label(route.LongestTTL))
	}
	delayed := !e.Due.IsZero() && e.Wait(time.Now()) > 0
	if !e.Copy {
		if err := e.checkFresh(delayed); err != nil {
			return err
		}
	}

	// All properties share one frame, and the broker adds to them at every dead-letter hop.
	size += tableSize(e.Headers) + len(e.IdempotencyKey) + len(e.Schedule)
	limit := frame - frame/8
	switch {
	case delayed:
		limit = frame / 2
		if !e.Copy {
			size += len(route.Levels) * (valueSize(e.Headers["CC"]) + valueSize(e.Headers["BCC"]))
		}
	case e.Copy:
		limit = frame - 2<<10
	}
	if e.Dead != nil {
		size += len(e.Dead.Error)
	}
	if size > limit {
		return fmt.Errorf("headers and properties take %d bytes, and the limit is %d: move the large values into the body", size, limit)
	}
	return nil
}

func (e *Envelope) checkFresh(delayed bool) error {
	if delayed && e.Expiration > 0 {
		return errors.New("a delay cannot be combined with an expiration, which would cut the wait short: " +
			"give the destination queue a TTL instead")
	}
	if err := e.checkKey(e.Key, delayed); err != nil || len(e.Headers) == 0 {
		return err
	}
	for _, name := range [...]string{"CC", "BCC"} {
		value, present := e.Headers[name]
		keys, isList := value.([]any)
		if present && !isList {
			return fmt.Errorf("header %s must be a list of routing keys, not %T", name, value)
		}
		for _, key := range keys {
			if err := e.checkKey(text(key), delayed); err != nil {
				return err
			}
		}
		if delayed && e.Target.Queue && len(keys) > 0 {
			return fmt.Errorf("header %s cannot be combined with a delay straight to a queue: publish to each queue", name)
		}
	}
	return nil
}

func (e *Envelope) checkKey(key string, delayed bool) error {
	if kind := e.Target.Via.Kind; delayed && !e.Target.Queue && kind != route.Fixed && kind != route.Plugin && strings.Count(key, ".") >= mostWords {
		return fmt.Errorf("routing key %.30q… has over %d words, which a delay ladder cannot carry: use fewer, or a fixed chain", key, mostWords)
	}
	if route.HasReserved(key) {
		return fmt.Errorf("routing key %q has a word that begins with %s, which warren reserves: choose another", key, route.Reserved)
	}
	return nil
}
