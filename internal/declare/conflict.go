package declare

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
)

// Conflict means that an exchange or queue exists with other settings. Nothing was changed.
type Conflict struct {
	// Queue is true for a queue, and false for an exchange.
	Queue bool
	Name  string
	// Field is the first setting that differs, such as x-message-ttl or durable.
	Field string
	// Live and Wanted are its values; "none" means that it is not set.
	Live, Wanted string

	broker error
}

func (c *Conflict) Error() string {
	what := fmt.Sprintf("%s is %s on the broker but %s here", c.Field, c.Live, c.Wanted)
	if c.Live == "" && c.Wanted == "" { // the broker cuts its text at 255 bytes
		what = c.Field + " differs from the broker's"
	}
	return fmt.Sprintf("%s: %s, and cannot be changed in place: %s", route.Dest{Queue: c.Queue, Name: c.Name}, what, WayOut(c.Queue))
}

// WayOut says what to do about a conflict on a queue, or on an exchange.
func WayOut(queue bool) string {
	if queue {
		return "replace it with `warren apply --migrate`, which keeps its messages; or use the live value; or mark it as existing"
	}
	return "mark it as existing, use the live value, or declare a new name"
}

// Absent is the error for a piece that is marked as existing, and does not.
func Absent(dest route.Dest) error {
	return fmt.Errorf("%s is marked as existing, but the broker has none: start its owner first, or remove the mark", dest)
}

// Harmless reports whether Declare uses piece as it is when its field has this live value.
func Harmless(piece spec.Piece, field, live string) bool {
	_, value, ok := harmless(piece, &Conflict{Field: field, Live: live})
	return ok && (value == nil || value == live)
}

// Unwrap returns the broker's error.
func (c *Conflict) Unwrap() error { return c.broker }

var (
	differs = regexp.MustCompile(`inequivalent arg '([^']+)'`)
	values  = regexp.MustCompile(`: received (?:the value )?(none|'.*?')(?: of type '\w+')? but current is (?:the value )?(none|'.*?')(?: of type '\w+')?$`)
)

const untoldField = "a setting"

// asConflict reads the broker's text, which is all that AMQP says of what a piece is like.
func asConflict(piece spec.Piece, err error) *Conflict {
	if errors.Is(err, link.ErrUntold) {
		return &Conflict{Queue: piece.Queue, Name: piece.Name, Field: untoldField, broker: err}
	}
	broker, ok := errors.AsType[*fault.BrokerError](err)
	if !ok || broker.Code != amqp.PreconditionFailed {
		return nil
	}
	field := differs.FindStringSubmatch(broker.Reason)
	if field == nil {
		return nil
	}
	c := &Conflict{Queue: piece.Queue, Name: piece.Name, Field: field[1], broker: err}
	if both := values.FindStringSubmatch(broker.Reason); both != nil {
		c.Wanted, c.Live = shown(both[1]), shown(both[2])
	}
	return c
}

func shown(value string) string {
	if value == "''" {
		return `""`
	}
	return strings.Trim(value, "'")
}

// harmless returns the one argument to change so that piece matches the live one, if the
// difference does not matter. A nil value means leaving the argument out.
func harmless(piece spec.Piece, c *Conflict) (arg string, value any, ok bool) {
	own := route.Alternate(piece.Name)
	if c.Field == untoldField && !piece.Queue {
		c = &Conflict{Field: spec.ArgAlternate} // the one difference that is worth a try
	}
	switch wanted, has := piece.Args[c.Field]; {
	case c.Field == spec.ArgAlternate && wanted == own && (c.Live == "none" || c.Live == ""):
		return c.Field, nil, true
	case c.Field == spec.ArgAlternate && wanted == own:
		return c.Field, c.Live, true // an alternate of the user's own wins
	case c.Field == spec.ArgAlternate && !has:
		return c.Field, own, true
	case c.Field == spec.ArgType && wanted == spec.Classic && (c.Live == "none" || c.Live == ""):
		return c.Field, nil, true // an old broker does not fill the default in
	}
	return "", nil, false
}

// checkLiveType refuses someone else's exchange whose type cannot stand behind a ladder. Only a
// failed declaration names the type, and an alternate that is a number makes sure that it fails.
func checkLiveType(line *link.Line, piece spec.Piece) error {
	err := line.About(piece.Name, conflictText, func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(piece.Name, "direct", true, false, false, false, amqp.Table{spec.ArgAlternate: int32(0)})
	})
	if fault.Code(err) == 0 {
		return err
	}
	if c := asConflict(piece, err); c != nil && c.Field == "type" && c.Live != "" {
		if err := spec.CheckBehindLadder(c.Live); err != nil {
			return fmt.Errorf("%s: %w", piece.Dest, err)
		}
	}
	return nil
}

// explain names the piece and, where the broker's text does not, the way out.
func explain(piece spec.Piece, err error) error {
	code := fault.Code(err)
	way := ""
	switch {
	case code == 0:
		return err
	case piece.Type == route.PluginType && (code == amqp.CommandInvalid || strings.Contains(err.Error(), "exchange type")):
		way = "the broker does not have the delayed-message plugin, which is archived; " +
			"use delay.Ladder() (`delay: ladder` in a file), which needs none: "
	case code == amqp.AccessRefused:
		way = "this account may not declare it; have an operator apply the topology, and call topology.Verify instead: "
	case strings.Contains(err.Error(), "transient_nonexcl_queues"):
		way = "the broker takes a transient queue only if it is exclusive; make it durable (Expires removes it once unused), or exclusive: "
	case strings.Contains(err.Error(), "queue limit"):
		way = "too many queues; give the ladder a maximum and a step, or use a fixed chain: "
	}
	return fmt.Errorf("declare %s: %s%w", piece.Dest, way, err)
}
