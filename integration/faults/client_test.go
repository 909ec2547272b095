//go:build faults

package faults_test

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"os"
	"runtime"
	"runtime/metrics"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// The test binary is a client when this variable holds a clientSpec.
const clientVariable = "WARREN_FAULTS_CLIENT"

const retryWait = time.Second

var (
	ladder = delay.Ladder(delay.Max(20 * time.Second))
	jobs   = topology.Exchange("jobs", topology.Topic).Delayed(ladder)
	work   = topology.WorkQueue("work").Delayed(ladder).Bind(jobs, "job")
)

// clientSpec describes a process that publishes the jobs on its standard input, consumes, and
// writes what happens to its standard output. It ends when its input does.
type clientSpec struct {
	URL       string
	Heartbeat time.Duration
	// Database, if set, is where each job leaves its effect, through the inbox.
	Database string
	// The flaws that the checker must find.
	NoConfirms, AcksFirst bool
}

type jobKind int64

const (
	immediate jobKind = iota
	delayed
	retried // fails its first attempt
	doomed  // fails for good
)

type job struct {
	ID   int64
	Kind jobKind
	Due  int64
}

type body struct {
	job
	Padding string
}

var padding = strings.Repeat("x", 200)

// tell is unbuffered, so that what a client has told outlasts its death.
func tell(kind eventKind, value int64) { tellTo(os.Stdout, kind, value) }

func tellTo(w io.Writer, kind eventKind, value int64) {
	if binary.Write(w, binary.LittleEndian, event{kind, value, time.Now().UnixNano()}) != nil {
		os.Exit(1)
	}
}

func runClient(text string) error {
	var spec clientSpec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	orders := make(chan job, mostUnanswered)
	go func() {
		for input := bufio.NewReader(os.Stdin); ; {
			var j job
			if binary.Read(input, binary.LittleEndian, &j) != nil {
				os.Exit(0)
			}
			orders <- j
		}
	}()

	ctx := context.Background()
	conn, err := warren.Dial(ctx, spec.URL, warren.Config{
		Heartbeat: spec.Heartbeat, Hooks: warren.Hooks{Handle: tellDuplicates},
		Logger: slog.New(slog.NewTextHandler(withoutDoomed{os.Stderr}, nil)),
	})
	if err != nil {
		return err
	}
	if err := topology.Declare(ctx, conn, work); err != nil {
		return err
	}
	tell(started, 0)
	go sample()
	ended := make(chan error)
	for _, task := range []func() error{
		func() error { return spec.publish(ctx, conn, orders) },
		func() error { return spec.consume(ctx, conn) },
		func() error { return collect(ctx, conn, work.DeadLetters(), deadLettered) },
		func() error { return collect(ctx, conn, topology.Queue("warren.parked").Existing(), parked) },
	} {
		go func() { ended <- task() }()
	}
	return <-ended
}

var errDoomed = errors.New("doomed by design")

type withoutDoomed struct{ io.Writer }

func (w withoutDoomed) Write(line []byte) (int, error) {
	if strings.Contains(string(line), errDoomed.Error()) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}

func tellDuplicates(ctx context.Context, _ warren.Delivery) (context.Context, func(warren.Outcome, error)) {
	return ctx, func(outcome warren.Outcome, _ error) {
		if outcome == warren.Duplicate {
			tell(dropped, 0)
		}
	}
}

func sample() {
	heap := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(time.Second) {
		metrics.Read(heap)
		tell(heapBytes, int64(heap[0].Value.Uint64()))
		tell(goroutines, int64(runtime.NumGoroutine()))
	}
}

func (spec clientSpec) publish(ctx context.Context, conn *warren.Conn, orders <-chan job) error {
	if spec.NoConfirms {
		return publishBlindly(ctx, spec.URL, orders)
	}
	type sent struct {
		id int64
		*publisher.Confirmation
	}
	pending := make(chan sent, mostUnanswered)
	go func() {
		// Outcomes that are ready together share a write, which is small enough for a pipe to keep whole.
		outcomes := bufio.NewWriterSize(os.Stdout, 20*binary.Size(event{}))
		for s := range pending {
			select {
			case <-s.Done():
			default:
				_ = outcomes.Flush() // an error comes again at the next write
			}
			kind := refused
			if err := s.Wait(); err == nil {
				kind = confirmed
			} else if errors.Is(err, warren.ErrUnknown) {
				kind = unknown
			}
			if tellTo(outcomes, kind, s.id); len(pending) == 0 {
				_ = outcomes.Flush()
			}
		}
	}()
	p := publisher.New[body](conn, jobs)
	for j := range orders {
		var opts []publisher.Option
		if j.Kind == delayed {
			opts = append(opts, publisher.At(time.Unix(0, j.Due)))
		}
		pending <- sent{j.ID, p.PublishAsync(ctx, "job", body{j, padding}, opts...)}
	}
	return nil
}

// publishBlindly takes a write that returns no error for a confirm.
func publishBlindly(ctx context.Context, url string, orders <-chan job) error {
	var ch *amqp.Channel
	for j := range orders {
		if ch == nil || ch.IsClosed() {
			conn, err := amqp.Dial(url)
			if err == nil {
				ch, err = conn.Channel()
			}
			if err != nil {
				tell(refused, j.ID)
				continue
			}
		}
		encoded, err := json.Marshal(body{job: j})
		if err != nil {
			return err
		}
		if ch.PublishWithContext(ctx, jobs.Name(), "job", false, false, amqp.Publishing{Body: encoded, DeliveryMode: amqp.Persistent}) == nil {
			tell(confirmed, j.ID)
		} else {
			tell(unknown, j.ID)
		}
	}
	return nil
}

func (spec clientSpec) consume(ctx context.Context, conn *warren.Conn) error {
	cfg := consumer.Config{Concurrency: 4, Retry: retry.Constant(retryWait)}
	if spec.Database != "" {
		return consumeWithInbox(ctx, conn, spec.Database, cfg)
	}
	if spec.AcksFirst {
		cfg.Ack, cfg.Concurrency = consumer.AutoAck, 200
	}
	return consumer.Run(ctx, conn, work, func(_ context.Context, m consumer.Message[body]) error {
		if spec.AcksFirst {
			time.Sleep(time.Second) // the work that a crash interrupts
		}
		return handle(m)
	}, cfg)
}

func handle(m consumer.Message[body]) error {
	switch {
	case m.Body.Kind == doomed:
		return retry.Permanent(errDoomed)
	case m.Body.Kind == retried && m.Attempt == 1:
		tell(failed, m.Body.ID)
		return errors.New("first attempt")
	}
	tell(handled, m.Body.ID)
	return nil
}

func collect(ctx context.Context, conn *warren.Conn, q topology.QueueSpec, kind eventKind) error {
	return consumer.Run(ctx, conn, q, func(_ context.Context, m consumer.Message[body]) error {
		tell(kind, m.Body.ID)
		return nil
	}, consumer.Config{AllowDuplicates: true})
}
