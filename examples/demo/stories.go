package main

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/warren/warren/consumer"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
)

// Each story's consumer has a Limit so that the story ends. A service's runs until its context does.

type invoice = consumer.Message[string]

var backoff = retry.Waits(time.Second, 2*time.Second)

func (s *stage) orders(ctx context.Context) error {
	const window = 3 * time.Second
	for _, id := range []string{"1001", "1002"} {
		if err := publisher.New[string](s.conn, shop).Publish(ctx, "order.timeout", id, publisher.After(window)); err != nil {
			return err
		}
		s.say("order %s is placed; its timeout waits %s on the broker", id, window)
	}
	paid := map[string]bool{"1002": true}
	s.say("order 1002 is paid")

	return consumer.Run(ctx, s.conn, timeouts, func(_ context.Context, m consumer.Message[string]) error {
		if paid[m.Body] {
			s.say("order %s was paid: left alone", m.Body)
		} else {
			s.say("order %s is still unpaid: cancelled", m.Body)
		}
		return nil
	}, consumer.Config{Limit: 2})
}

func (s *stage) bill(ctx context.Context, id string, opts ...publisher.Option) error {
	s.say("invoice %s is published", id)
	return publisher.New[string](s.conn, shop).Publish(ctx, "invoice.due", id, opts...)
}

func (s *stage) outage(ctx context.Context) error {
	if err := s.bill(ctx, "2001"); err != nil {
		return err
	}
	return consumer.Run(ctx, s.conn, invoices, func(_ context.Context, m invoice) error {
		if m.Attempt == 3 {
			s.say("attempt %d succeeds: the bank is back", m.Attempt)
			return nil
		}
		wait, _ := backoff.Next(m.Attempt)
		s.say("attempt %d fails: the bank is down; the next is in %s", m.Attempt, wait)
		return errors.New("the bank is down")
	}, consumer.Config{Retry: backoff, Limit: 3})
}

func (s *stage) duplicate(ctx context.Context) error {
	for _, id := range []string{"2002", "2002", "2003"} {
		if err := s.bill(ctx, id, publisher.IdempotencyKey(id)); err != nil {
			return err
		}
	}
	c := consumer.New(s.conn, invoices, func(_ context.Context, m invoice) error {
		s.say("invoice %s is charged", m.Body)
		return nil
	}, consumer.Config{Limit: 2})
	if err := c.Run(ctx); err != nil {
		return err
	}
	if c.Stats().Duplicates == 1 {
		s.say("2002 ran once: its duplicate is dropped, by its idempotency key")
	}
	return nil
}

func (s *stage) poison(ctx context.Context) error {
	if err := s.bill(ctx, "2004"); err != nil {
		return err
	}
	err := consumer.Run(ctx, s.conn, invoices, func(_ context.Context, m invoice) error {
		s.say("attempt %d panics; the consumer carries on", m.Attempt)
		panic("the invoice has no currency")
	}, consumer.Config{Retry: backoff, Limit: 3})
	if err != nil {
		return err
	}
	return consumer.Run(ctx, s.conn, invoices.DeadLetters(), func(_ context.Context, m invoice) error {
		if m.Dead != nil {
			cause, _, _ := strings.Cut(m.Dead.Error, "\n")
			s.say("invoice %s is in %s after %d attempts, with its error: %s", m.Body, m.Queue, m.Dead.Count, cause)
		}
		return nil
	}, consumer.Config{Limit: 1})
}
