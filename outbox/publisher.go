package outbox

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/compose"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

const addSQL = `INSERT INTO warren_outbox (state, created_at, next_at, route, message, body)
	VALUES ('pending', {now}, {now}, $1, $2, $3)`

// Tx is a transaction on the outbox's database: a [*sql.Tx], or a pgx one through [Pgx].
// A [*sql.DB] stores the message by itself, for when nothing else has to commit with it.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// Pgx makes a [Tx] of a pgx.Tx.
func Pgx[Tag any](tx interface {
	Exec(ctx context.Context, query string, args ...any) (Tag, error)
},
) Tx {
	return execFunc[Tag](tx.Exec)
}

type execFunc[Tag any] func(context.Context, string, ...any) (Tag, error)

func (exec execFunc[Tag]) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	_, err := exec(ctx, query, args...)
	return driver.ResultNoRows, err
}

// Publisher adds bodies of type T for one exchange or queue to an outbox. It is safe for concurrent use.
type Publisher[T any] struct {
	outbox   *Outbox
	target   wire.Target
	defaults []publisher.Option
}

// NewPublisher is [publisher.New] with an outbox in place of the connection.
func NewPublisher[T any](o *Outbox, to topology.Destination, defaults ...publisher.Option) *Publisher[T] {
	return &Publisher[T]{outbox: o, target: box.Open(to).Target(), defaults: slices.Clone(defaults)}
}

// Add stores one message inside tx, so that a relay sends it once tx has committed. A delay counts
// from this call. A message that could never be sent gives [warren.ErrRefused], and leaves tx usable.
func (p *Publisher[T]) Add(ctx context.Context, tx Tx, key string, body T, opts ...publisher.Option) (err error) {
	e, err := compose.Envelope(ctx, p.target, key, body, p.defaults, opts)
	if hook := p.outbox.cfg.Hooks.Publish; hook != nil && err == nil {
		m := warren.Publishing(e.Describe())
		m.Stored = true
		if done := hook(ctx, m); done != nil {
			defer func() { done(err) }()
		}
	}
	if err == nil {
		err = p.outbox.add(ctx, tx, e)
	}
	if err != nil {
		return wrap("add a message for "+p.target.String(), err)
	}
	return nil
}

func (o *Outbox) add(ctx context.Context, tx Tx, e *wire.Envelope) error {
	if tx == nil || tx == (*sql.Tx)(nil) {
		return errors.New("the transaction is nil: begin one on the outbox's database")
	}
	if err := e.Check(wire.DefaultFrame); err != nil {
		return fault.Invalid(err)
	}
	s, err := store(e)
	if err != nil {
		return fault.Invalid(err)
	}
	_, err = tx.ExecContext(ctx, o.table.sql(addSQL), s.route, s.message, s.body)
	return err
}
