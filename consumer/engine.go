package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/time/rate"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/core"
	"github.com/warren/warren/internal/fault"
	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// engine is a consumer apart from its body type. It owns every goroutine, and their order of ending.
type engine struct {
	conn   *core.Conn
	vhost  string
	log    *slog.Logger
	queue  *spec.Queue
	target wire.Target
	cfg    Config
	batch  Batch
	policy retry.Policy
	pull   bool
	// handle runs the handler, and leaves each delivery's result in its err.
	handle func(context.Context, []*delivery)

	ready   *ready
	guard   *guard
	settler *settler
	tuner   tuner
	pulse   pulse
	limiter *rate.Limiter
	// retired has ended, but its channel is open until the next has subscribed, or the queue could go with it.
	retired *subscription

	// taking ends when no more handlers are to start, and working when the running ones must stop.
	taking, working context.Context //nolint:containedctx // both live exactly as long as run
	stop            context.CancelFunc
	jobs            jobs // workers, and failures on their way to the broker

	started  atomic.Bool
	taken    atomic.Int64 // deliveries that have counted toward the limit, or still may
	handled  atomic.Int64
	prefetch atomic.Int64
	trouble  atomic.Pointer[error] // why there is no subscription
	nudge    chan struct{}         // has the subscription look at its prefetch again
}

func newEngine(conn *warren.Conn, q topology.QueueSpec, cfg Config, b Batch) *engine {
	part := box.Open(q)
	e := &engine{
		conn: (*core.Conn)(conn), vhost: conn.Vhost(), queue: cmp.Or(part.Queue, &spec.Queue{}), target: part.Target(),
		cfg: cfg, batch: b, limiter: rate.NewLimiter(rate.Inf, 1), nudge: make(chan struct{}, 1),
	}
	e.log = e.conn.Log().With("queue", e.queue.Name)
	e.policy = cfg.policy(e.queue)
	e.ready = newReady(max(cfg.Concurrency, 1))
	e.guard, e.settler = newGuard(e), newSettler(e)
	e.setRate(cfg.Rate)
	return e
}

func (e *engine) run(ctx context.Context) (err error) {
	if !e.started.CompareAndSwap(false, true) {
		return errors.New("this consumer has already run: make a new one")
	}
	if e.handle == nil {
		return errors.New("the handler is nil")
	}
	if err := e.cfg.validate(e.queue, e.batch); err != nil {
		return err
	}
	var abort context.CancelFunc
	e.taking, e.stop = context.WithCancel(ctx)
	e.working, abort = context.WithCancel(context.WithoutCancel(ctx))
	defer e.stop()
	defer abort()
	defer context.AfterFunc(e.conn.Life(), func() { e.stop(); abort() })()
	e.trouble.Store(new(errors.New("not subscribed yet")))
	defer e.conn.Watch(e.health)()

	var helpers sync.WaitGroup
	finished := make(chan struct{})
	helpers.Go(func() { e.settler.run(finished) })
	helpers.Go(func() { e.guard.renew(finished) })
	helpers.Go(func() {
		<-e.taking.Done()
		e.ready.close()
		e.jobs.close()
		grace := time.AfterFunc(cmp.Or(e.cfg.ShutdownTimeout, 30*time.Second), abort)
		<-finished
		grace.Stop()
	})
	e.ready.start(func() { e.jobs.start(e.work) })

	err = e.subscribeUntilStopped()
	e.closeRetired()
	e.stop()
	<-e.jobs.idle()
	close(finished)
	helpers.Wait()
	e.guard.releaseAll()

	if ctx.Err() == nil && e.conn.Life().Err() != nil && e.handled.Load() < int64(cmp.Or(e.cfg.Limit, 1<<62)) {
		return fault.ErrClosed
	}
	return err
}

// subscribeUntilStopped replaces each subscription that ends. Only the first can fail for good:
// later, a missing queue or permission is likely to come back.
func (e *engine) subscribeUntilStopped() error {
	if err := e.checkRetryPath(); err != nil && e.taking.Err() == nil {
		return err
	}
	waits, first := link.Backoff(), true
	for e.taking.Err() == nil {
		session, err := e.conn.Link().Session(e.taking)
		if err != nil {
			return nil //nolint:nilerr // stopped, or closed, which run reports
		}
		began := time.Now()
		subscribed, err := e.subscribe(session)
		if e.taking.Err() != nil {
			return nil
		}
		// An exclusive queue of this connection's own is locked until the broker drops the session before this one.
		ownLock := fault.Code(err) == amqp.ResourceLocked && e.conn.Declarer().Declared(e.target.Dest)
		if first = first && !subscribed && !ownLock; first && isFinal(err) {
			return explain(err)
		}
		if previous := e.trouble.Swap(&err); !session.Lost() && (previous == nil || (*previous).Error() != err.Error()) {
			e.log.Warn("the subscription ended; subscribing again", "error", err)
		}
		if time.Since(began) > time.Second {
			waits.Reset()
		}
		if session.Lost() && fault.Code(err) < 500 || !link.Sleep(e.taking, waits.NextBackOff()) {
			continue
		}
		// After a cancel someone else may have made the queue again already, without its bindings.
		if fault.Code(err) == amqp.NotFound || errors.Is(err, errCancelled) {
			_ = session.Call(e.taking, func() error { e.conn.Declarer().Replay(e.taking, session, true); return nil })
		}
	}
	return nil
}

func (e *engine) checkRetryPath() error {
	if !e.queue.Work {
		return nil
	}
	pieces := []spec.Piece{{Dest: e.target.Dest}, {Dest: route.Dest{Queue: true, Name: e.queue.Name + route.DeadSuffix}}}
	missing, err := e.conn.Declarer().Missing(e.taking, pieces)
	if err != nil {
		return err
	}
	if len(missing) > 0 {
		return fmt.Errorf("%s does not exist: declare the work queue first", missing[0].Dest)
	}
	wait, retries := e.policy.Next(1)
	if !retries && e.target.Via.Kind == route.None {
		return nil
	}
	if _, err := e.conn.Attached(e.taking, e.target, cmp.Or(wait, time.Second/10)); err != nil {
		return fmt.Errorf("it cannot retry: %w", err)
	}
	return nil
}

func explain(err error) error {
	if fault.Code(err) == amqp.NotFound {
		return fmt.Errorf("it does not exist: declare it first: %w", err)
	}
	return err
}

func (e *engine) health() error {
	err := cmp.Or(e.guard.health(), e.pulse.health())
	if trouble := e.trouble.Load(); trouble != nil {
		err = *trouble
	}
	if e.ready.isPaused() {
		err = errors.New("paused")
	}
	if err != nil {
		return fmt.Errorf("queue %q is not being consumed: %w", e.queue.Name, err)
	}
	return nil
}

func (e *engine) setPaused(paused bool) {
	e.ready.pause(paused)
	link.Signal(e.nudge)
}

func (e *engine) setConcurrency(n int) {
	e.ready.resize(n)
	link.Signal(e.nudge)
}

func (e *engine) setRate(perSecond float64) {
	if !(perSecond > 0) {
		e.limiter.SetLimit(rate.Inf)
		return
	}
	// Timers overshoot, so a high rate is reached only with 10 ms of slack.
	e.limiter.SetBurst(int(min(max(perSecond/100, 1), mostPrefetch)))
	e.limiter.SetLimit(rate.Limit(perSecond))
}

// protect turns a panic in the user's code into an error.
func (e *engine) protect(f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
			e.log.Error("a handler panicked", "panic", value, "stack", string(debug.Stack()))
		}
	}()
	if err = f(); err != nil {
		_ = err.Error() // a nil pointer in an error panics here, rather than where nothing recovers
	}
	return err
}
