package main

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/outbox"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

const paymentWindow = time.Second // 30 minutes in a real shop

var (
	ladder        = delay.Ladder(delay.Max(5 * time.Second))
	shop          = topology.Exchange("orderservice", topology.Topic).Delayed(ladder)
	timeouts      = topology.WorkQueue("orderservice.timeouts").Delayed(ladder).Bind(shop, "order.timeout")
	cancellations = topology.WorkQueue("orderservice.cancellations").Delayed(ladder).Bind(shop, "order.cancelled")

	errSoldOut = errors.New("sold out")
)

const tables = `
	CREATE TABLE orders (id text PRIMARY KEY, item text NOT NULL, state text NOT NULL);
	CREATE TABLE stock (item text PRIMARY KEY, units integer NOT NULL);
	INSERT INTO stock VALUES ('kettle', 1), ('teapot', 1)`

type order struct{ ID, Item string }

type service struct {
	db     *sql.DB
	outbox *outbox.Outbox
	inbox  *inbox.Inbox
	events *outbox.Publisher[order]
}

func open(ctx context.Context, db *sql.DB) (*service, error) {
	_, err := db.ExecContext(ctx, tables)
	if err := errors.Join(err, outbox.Migrate(ctx, db), inbox.Migrate(ctx, db)); err != nil {
		return nil, err
	}
	s := &service{db: db}
	if s.outbox, err = outbox.New(ctx, db, outbox.Config{}); err != nil {
		return nil, err
	}
	s.events = outbox.NewPublisher[order](s.outbox, shop)
	s.inbox, err = inbox.New(ctx, db, inbox.Config{})
	return s, err
}

// place stores an order and its timeout in one transaction, so there is never one without the other.
func (s *service) place(ctx context.Context, item string) (order, error) {
	o := order{ID: rand.Text(), Item: item}
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return o, err
	}
	defer tx.Rollback() //nolint:errcheck // fails only after the commit
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES (?, ?, 'placed')", o.ID, item); err != nil {
		return o, err
	}
	if err := s.events.Add(ctx, tx, "order.timeout", o, publisher.After(paymentWindow)); err != nil {
		return o, err
	}
	var left int
	if err := tx.QueryRowContext(ctx, "UPDATE stock SET units = units - 1 WHERE item = ? RETURNING units", item).Scan(&left); err != nil {
		return o, err
	}
	if left < 0 {
		return o, errSoldOut
	}
	return o, tx.Commit()
}

func (s *service) pay(ctx context.Context, o order) error {
	_, err := s.db.ExecContext(ctx, "UPDATE orders SET state = 'paid' WHERE id = ? AND state = 'placed'", o.ID)
	return err
}

// cancelIfUnpaid changes the order and announces that, in the inbox's transaction.
func (s *service) cancelIfUnpaid(ctx context.Context, tx *sql.Tx, m consumer.Message[order]) error {
	result, err := tx.ExecContext(ctx, "UPDATE orders SET state = 'cancelled' WHERE id = ? AND state = 'placed'", m.Body.ID)
	if err != nil {
		return err
	}
	if cancelled, err := result.RowsAffected(); err != nil || cancelled == 0 {
		return err
	}
	return s.events.Add(ctx, tx, "order.cancelled", m.Body)
}

// restock would count wrong if it ran twice for one message, which the inbox rules out.
func restock(ctx context.Context, tx *sql.Tx, m consumer.Message[order]) error {
	_, err := tx.ExecContext(ctx, "UPDATE stock SET units = units + 1 WHERE item = ?", m.Body.Item)
	return err
}
