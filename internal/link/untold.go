package link

import (
	"context"
	"errors"
	"fmt"
	"math"
	"unicode/utf8"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
)

// ErrUntold means that the broker refused a request, and could not say why.
var ErrUntold = errors.New("the broker refused, and could not encode its reason")

// About is Call for a request whose refusal quotes name and the vhost among rest other bytes.
//
// A refusal that is not all ASCII can close the whole connection: on 3.13 always, and on 4.2 when
// it takes over 255 bytes. Where that may happen, the request gets a connection of its own.
func (l *Line) About(name string, rest int, request func(*amqp.Channel) error) error {
	quoted := name + l.session.Endpoint.Vhost()
	if l.session.Version >= 402 && len(quoted)+rest <= math.MaxUint8 || utf8.RuneCountInString(quoted) == len(quoted) {
		return l.Call(request)
	}
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout)
	defer cancel()
	aside, err := l.session.another(ctx)
	if err != nil {
		return err
	}
	defer aside.Close()
	err = aside.Do(ctx, func(line *Line) error { return line.Call(request) })
	if fault.Code(err) == amqp.InternalError {
		return fmt.Errorf("%w: %w", ErrUntold, err)
	}
	return err
}
