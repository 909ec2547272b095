// Demo shows delays, retries, duplicates and dead letters as a timeline. `make demo` starts a
// broker for it; on a broker of your own, all that it declares has a name that begins with demo.
// or warren.
//
//	WARREN_URL=amqp://guest:guest@localhost:5672/ go run ./examples/demo
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
)

var (
	ladder   = delay.Ladder(delay.Name("demo"), delay.Step(time.Second), delay.Max(5*time.Second))
	shop     = topology.Exchange("demo.shop", topology.Topic).Delayed(ladder)
	timeouts = topology.WorkQueue("demo.timeouts").Delayed(ladder).Bind(shop, "order.timeout")
	invoices = topology.WorkQueue("demo.invoices").Delayed(ladder).Bind(shop, "invoice.due")
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	err := run(ctx, os.Getenv("WARREN_URL"), os.Stdout)
	if cancel(); err != nil {
		log.Fatal(err)
	}
}

// stage is what the stories share.
type stage struct {
	conn  *warren.Conn
	start time.Time

	mu  sync.Mutex
	out io.Writer
}

func (s *stage) say(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	fmt.Fprintf(s.out, "  %5.1fs  %s\n", time.Since(s.start).Seconds(), fmt.Sprintf(format, args...))
}

func run(ctx context.Context, url string, out io.Writer) error {
	// The timeline says what warren's log would.
	conn, err := warren.Dial(ctx, url, warren.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := topology.Declare(ctx, conn, timeouts, invoices); err != nil {
		return err
	}

	s := &stage{conn: conn, start: time.Now(), out: out}
	for _, story := range []struct {
		title string
		tell  func(context.Context) error
	}{
		{"An unpaid order times out, and a paid one is left alone", s.orders},
		{"A failing handler backs off and recovers", s.outage},
		{"A duplicate is dropped", s.duplicate},
		{"A poison message is dead-lettered", s.poison},
	} {
		fmt.Fprintf(out, "\n%s\n", story.title)
		if err := story.tell(ctx); err != nil {
			return err
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	fmt.Fprintln(out, "\nDone. Every wait was held by the broker, with no plugin. The code is in examples/demo.")
	return nil
}
