// Command orderservice takes orders, and cancels those that are not paid in time. An outbox and an
// inbox on SQLite see to it that no message is lost and no effect happens twice.
//
//	WARREN_URL=amqp://localhost go run ./examples/orderservice
package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/inbox"
	"github.com/warren/warren/topology"
)

func main() {
	if err := run(context.Background(), cmp.Or(os.Getenv("WARREN_URL"), "amqp://localhost"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	dir, err := os.MkdirTemp("", "orderservice") // a real service keeps its file
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_txlock=immediate")
	if err != nil {
		return err
	}
	defer db.Close()
	s, err := open(ctx, db)
	if err != nil {
		return err
	}

	// Orders are taken before there is any connection to the broker.
	for _, try := range []struct {
		item string
		pays bool
	}{{"kettle", true}, {"teapot", false}, {"teapot", true}} {
		order, err := s.place(ctx, try.item)
		if errors.Is(err, errSoldOut) {
			fmt.Fprintf(out, "%s: sold out, so the order and its message are rolled back\n", try.item)
			continue
		}
		if err == nil && try.pays {
			err = s.pay(ctx, order)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: ordered, paid: %t\n", try.item, try.pays)
	}
	if err := s.serve(ctx, url); err != nil {
		return err
	}
	var summary string
	err = db.QueryRowContext(ctx, `SELECT group_concat(item || ': ' || state || ', ' || units || ' in stock', char(10) ORDER BY item)
		FROM orders JOIN stock USING (item)`).Scan(&summary)
	fmt.Fprintln(out, summary)
	return err
}

// serve runs the relay and the consumers until the two orders are settled. A real service sets no limits.
func (s *service) serve(ctx context.Context, url string) error {
	dialing, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := warren.Dial(dialing, url, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, shop, timeouts, cancellations); err != nil {
		return err
	}

	all, ctx := errgroup.WithContext(ctx)
	relaying, stopRelay := context.WithCancel(ctx)
	defer stopRelay()
	all.Go(func() error { return s.outbox.Relay(relaying, conn) })
	all.Go(func() error {
		return consumer.Run(ctx, conn, timeouts, inbox.Handler(s.inbox, s.cancelIfUnpaid), consumer.Config{Limit: 2})
	})
	all.Go(func() error {
		defer stopRelay()
		return consumer.Run(ctx, conn, cancellations, inbox.Handler(s.inbox, restock), consumer.Config{Limit: 1})
	})
	return all.Wait()
}
