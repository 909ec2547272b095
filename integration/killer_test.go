package integration_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

const killerMessage = 3 // early, so that some of the others are prefetched with it and most are not

var killerQueues = map[string]topology.QueueSpec{
	"work":  topology.WorkQueue("work").Delayed(delay.Fixed(time.Second)),
	"plain": topology.Queue("plain"),
}

// consumeUntilKilled is the child process. It prints each body, and dies of one.
func consumeUntilKilled(t *testing.T, url, queue string) {
	conn, err := warren.Dial(t.Context(), url, warren.Config{})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	defer cancel()
	t.Fatal(consumer.Run(ctx, conn, killerQueues[queue], func(ctx context.Context, m consumer.Message[int]) error {
		if fmt.Println(m.Body); m.Body == killerMessage {
			self, _ := os.FindProcess(os.Getpid())
			_ = self.Kill()
			<-ctx.Done()
		}
		return nil
	}, consumer.Config{}))
}

// runUntilKilled starts a child, and ends it early once enough reports true.
func runUntilKilled(r *rig.Rig, queue string, handled map[int]bool, enough func() bool) (killed bool) {
	child := exec.CommandContext(r.T.Context(), os.Args[0], "-test.run=^TestMessageThatKillsItsConsumerSparesTheOthers$")
	child.Env = append(os.Environ(), "WARREN_TEST_KILLER="+queue+" "+r.URL)
	output, err := child.StdoutPipe()
	r.Must(err)
	r.Must(child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	for lines := bufio.NewScanner(output); !enough() && lines.Scan(); {
		n, err := strconv.Atoi(lines.Text())
		r.Must(err)
		if n == killerMessage {
			return true
		}
		handled[n] = true
	}
	return false
}

func TestMessageThatKillsItsConsumerSparesTheOthers(t *testing.T) {
	if queue, url, child := strings.Cut(os.Getenv("WARREN_TEST_KILLER"), " "); child {
		consumeUntilKilled(t, url, queue)
	}
	t.Parallel()
	for name, q := range killerQueues {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			r.Declare(q)
			batch := make([]publisher.Message[int], 100)
			for i := range batch {
				batch[i].Body = i
			}
			r.Must(publisher.New[int](r.Conn, q).PublishBatch(t.Context(), batch))

			// A work queue ends the killing; on a plain one it goes on.
			handled, deaths, rest := map[int]bool{}, 0, q
			if name == "work" {
				rest = q.DeadLetters()
			}
			for deaths < 25 && runUntilKilled(r, name, handled, func() bool { return name == "work" && deaths > 20 && len(handled) == 99 }) {
				deaths++
			}
			if len(handled) != 99 {
				t.Errorf("after %d deaths, %d of the other 99 are handled", deaths, len(handled))
			}
			for arrivals := rig.Listen[int](r, rest, consumer.Config{}); ; {
				m := await.Receive(t, arrivals)
				if m.Body == killerMessage {
					break
				}
				if name == "work" {
					t.Errorf("message %d was dead-lettered with the killer", m.Body)
				}
			}
		})
	}
}
