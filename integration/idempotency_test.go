package integration_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
)

func TestAMessageThatArrivesThreeTimesHasItsEffectOnce(t *testing.T) {
	eachKeyStore(t, allKeyStores, func(_ *testing.T, r *keyRig) {
		r.send("a", "a", "b")
		first, stop := r.start(consumer.Config{Concurrency: 4}, nil)
		r.awaitSettled(2, 1, first)
		stop()
		r.send("a")
		second, _ := r.start(consumer.Config{}, nil)
		r.awaitSettled(0, 1, second)
		r.requireOnce("a", "b")
	})
}

func TestAKeyThatFailsIsRetriedAndSucceedsOnce(t *testing.T) {
	eachKeyStore(t, allKeyStores, func(_ *testing.T, r *keyRig) {
		var runs atomic.Int64
		c, _ := r.start(consumer.Config{Concurrency: 2}, func(context.Context, consumer.Message[string]) error {
			if runs.Add(1) <= 3 {
				return errors.New("not yet")
			}
			return nil
		})
		r.send("a", "a")
		r.awaitSettled(1, 1, c)
		r.requireOnce("a")
	})
}

func TestAKeyWhoseConsumerLosesItsConnectionSucceedsOnce(t *testing.T) {
	eachKeyStore(t, allKeyStores, func(t *testing.T, r *keyRig) {
		link := proxy.New(t, r.URL)
		conn, err := warren.Dial(t.Context(), link.URL, warren.Config{Logger: slog.New(slog.DiscardHandler)})
		r.Must(err)
		t.Cleanup(func() { _ = conn.Close() })
		r.send("a")
		r.Conn = conn
		started := make(chan struct{})
		c, _ := r.start(consumer.Config{}, func(ctx context.Context, m consumer.Message[string]) error {
			if m.Redelivered {
				return nil
			}
			close(started)
			<-ctx.Done()
			return ctx.Err()
		})
		await.Receive(t, started)
		link.Cut()
		link.Restore()
		r.awaitSettled(1, 0, c)
		r.requireOnce("a")
	})
}

func TestADuplicateWaitsWhileALongHandlerRenewsItsLease(t *testing.T) {
	eachKeyStore(t, allKeyStores, func(t *testing.T, r *keyRig) {
		cfg := consumer.Config{Prefetch: 1, Lease: 3 * time.Second}
		hold, started, release := r.hold()
		first, _ := r.start(cfg, hold)
		r.send("a")
		await.Receive(t, started)
		second, _ := r.start(cfg, nil)
		r.send("a")
		await.Until(t, "five waits of a second, which outlast the first lease", func() bool {
			return second.Stats().Postponed >= 5 || second.Stats().Handled > 0
		})
		r.requireOnce()
		release()
		r.awaitSettled(1, 1, first, second)
		r.requireOnce("a")
	})
}

func TestAShutdownLeavesNoKeyClaimedAndLosesNoAck(t *testing.T) {
	eachKeyStore(t, allKeyStores, func(_ *testing.T, r *keyRig) {
		keys := make([]string, 300)
		for i := range keys {
			keys[i] = strconv.Itoa(i)
		}
		r.send(keys...)
		cfg := consumer.Config{Prefetch: 200, Lease: time.Hour}
		for range 3 { // each stops while claims are held or under way
			_, stop := r.start(cfg, func(context.Context, consumer.Message[string]) error {
				time.Sleep(10 * time.Millisecond)
				return nil
			})
			stop()
		}
		left := len(keys) - len(r.successes)
		last, _ := r.start(cfg, nil)
		r.awaitSettled(int64(left), 0, last)
		r.requireOnce(keys...)
	})
}

// TestKeyHolderProcess is the other process of the test below. It handles the key "done", and
// holds on to any other.
func TestKeyHolderProcess(t *testing.T) {
	var job struct {
		Broker string
		Store  keyStore
	}
	if json.Unmarshal([]byte(os.Getenv("WARREN_TEST_KEY_HOLDER")), &job) != nil {
		t.Skip("runs only as another test's child")
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // ends with the parent
		os.Exit(1)
	}()
	conn, err := warren.Dial(t.Context(), job.Broker, warren.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Fatal(consumer.Run(t.Context(), conn, keyedQueue, func(ctx context.Context, m consumer.Message[string]) error {
		if m.Body != "done" {
			fmt.Println("holding")
			<-ctx.Done()
		}
		return ctx.Err()
	}, consumer.Config{Store: job.Store.open(t), Prefetch: 1, Lease: 3 * time.Second, Remember: 10 * time.Minute}))
}

func TestTwoProcessesShareKeysAndOneIsKilledWhileItHoldsOne(t *testing.T) {
	eachKeyStore(t, sharedKeyStores, func(t *testing.T, r *keyRig) {
		job, err := json.Marshal(map[string]any{"Broker": r.URL, "Store": r.store})
		r.Must(err)
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKeyHolderProcess$")
		child.Env, child.Stderr = append(os.Environ(), "WARREN_TEST_KEY_HOLDER="+string(job)), os.Stderr
		_, err = child.StdinPipe()
		r.Must(err)
		out, err := child.StdoutPipe()
		r.Must(err)
		r.Must(child.Start())
		t.Cleanup(func() { _ = child.Wait() })
		said := make(chan string, 1)
		go func() {
			line, _ := bufio.NewReader(out).ReadString('\n')
			said <- line
		}()
		r.send("done", "held")
		if line := await.Receive(t, said); line != "holding\n" {
			t.Fatalf("the other process said %q", line)
		}

		c, _ := r.start(consumer.Config{}, func(_ context.Context, m consumer.Message[string]) error {
			if m.Attempt != 1 {
				t.Errorf("waiting for the key used %d attempts", m.Attempt-1)
			}
			return nil
		})
		r.send("done", "done", "held")
		await.Until(t, "the duplicate's wait", func() bool { return c.Stats().Postponed > 0 || c.Stats().Handled > 0 })
		r.awaitSettled(0, 2, c)
		r.requireOnce()

		r.Must(child.Process.Kill())
		r.awaitSettled(1, 3, c)
		r.requireOnce("held")
	})
}

// eachFailingStore runs a test on each store that is a server, behind a link that it can break.
func eachFailingStore(t *testing.T, test func(*testing.T, *keyRig, *proxy.Proxy)) {
	t.Helper()
	eachKeyStore(t, []string{"postgres", "redis"}, func(t *testing.T, r *keyRig) {
		link := proxy.New(t, r.store.URL)
		r.store.URL = link.URL
		test(t, r, link)
	})
}

func (r *keyRig) awaitStoreDown() {
	r.t.Helper()
	await.Until(r.t, "the health check to name the store", func() bool {
		return strings.Contains(fmt.Sprint(r.Conn.Health()), "the idempotency store is down")
	})
}

func TestMessagesWaitWhileTheStoreIsDown(t *testing.T) {
	eachFailingStore(t, func(t *testing.T, r *keyRig, link *proxy.Proxy) {
		c, _ := r.start(consumer.Config{}, nil)
		link.Cut()
		r.send("a", "b", "a", "c")
		r.awaitStoreDown()
		r.requireOnce()

		link.Restore()
		r.awaitSettled(3, 1, c)
		r.requireOnce("a", "b", "c")
		if s := c.Stats(); s.Retried+s.Postponed+s.HandedBack+s.DeadLettered > 0 {
			t.Errorf("the outage moved messages: %+v", s)
		}
		r.Must(r.Conn.Health())
	})
}

func TestASuccessIsRecordedOnceTheStoreIsBack(t *testing.T) {
	eachFailingStore(t, func(t *testing.T, r *keyRig, link *proxy.Proxy) {
		hold, started, release := r.hold()
		c, _ := r.start(consumer.Config{}, hold)
		r.send("a")
		await.Receive(t, started)
		link.Cut()
		release()
		r.awaitStoreDown()
		link.Restore()
		r.send("a")
		r.awaitSettled(1, 1, c)
		r.requireOnce("a")
	})
}

func TestShutdownDuringAStoreOutageAcksWhatRanAndHandsTheRestBack(t *testing.T) {
	for name, fail := range map[string]func(*proxy.Proxy){"cut": (*proxy.Proxy).Cut, "silent": (*proxy.Proxy).Stall} {
		t.Run(name, func(t *testing.T) {
			eachFailingStore(t, func(t *testing.T, r *keyRig, link *proxy.Proxy) {
				hold, started, release := r.hold()
				_, stop := r.start(consumer.Config{Prefetch: 10, ShutdownTimeout: 100 * time.Millisecond}, hold)
				r.send("a")
				await.Receive(t, started)
				fail(link)
				r.send("b", "c", "d")
				r.AwaitReady("keyed", 0)
				release()
				stop()
				link.Cut()
				r.AwaitReady("keyed", 3)
				r.requireOnce("a")
			})
		})
	}
}
