package schedule_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/warren/warren"
	"github.com/warren/warren/consumer"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/schedule"
	"github.com/warren/warren/topology"
)

// jobVariable makes the test binary the second process.
const jobVariable = "SCHEDULE_TEST_JOB"

type job struct {
	Broker, Redis, Prefix string
	Count                 int
	Window                time.Duration
}

type appointment struct {
	N     int
	Moved bool
	Due   time.Time
}

type change int

const (
	kept change = iota
	cancelled
	moved
)

// changes gives both processes the same random thirds.
func (j job) changes() []change {
	all := make([]change, j.Count)
	for i, n := range mathrand.New(mathrand.NewPCG(1, 2)).Perm(j.Count) {
		all[n] = change(i % 3)
	}
	return all
}

func (j job) store() (*redisstore.Store, *redis.Client, error) {
	options, err := redis.ParseURL(j.Redis)
	if err != nil {
		return nil, nil, err
	}
	client := redis.NewClient(options)
	store, err := redisstore.New(client, redisstore.Config{Prefix: j.Prefix})
	return store, client, err
}

func (j job) each(do func(n int) error) error {
	var group errgroup.Group
	group.SetLimit(64)
	for n := range j.Count {
		group.Go(func() error { return do(n) })
	}
	return group.Wait()
}

// changeBookings knows only the queue's name, and prints which of its changes were in time.
func changeBookings(description string) error {
	var j job
	if err := json.Unmarshal([]byte(description), &j); err != nil {
		return err
	}
	ctx := context.Background()
	conn, err := warren.Dial(ctx, j.Broker, warren.Config{})
	if err != nil {
		return err
	}
	defer conn.Close()
	store, client, err := j.store()
	if err != nil {
		return err
	}
	defer client.Close()

	appointments := schedule.New[appointment](conn, topology.Queue("appointments"), store)
	changes, inTime := j.changes(), make([]bool, j.Count)
	err = j.each(func(n int) (err error) {
		switch changes[n] {
		case cancelled:
			inTime[n], err = schedule.Cancel(ctx, conn, store, strconv.Itoa(n))
		case moved:
			due := time.Now().Add(mathrand.N(j.Window))
			err = appointments.Move(ctx, strconv.Itoa(n), "", appointment{n, true, due}, publisher.At(due))
			if inTime[n] = err == nil; errors.Is(err, schedule.ErrTooLate) {
				return nil
			}
		case kept:
		}
		return err
	})
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(inTime))
}

// The consumer runs while the changes are made, so each answer is also checked against a race.
func TestASecondProcessCancelsAndMovesBookings(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	j := job{Broker: r.URL, Redis: testenv.Redis(t), Prefix: rand.Text() + ":", Count: 300, Window: 4 * time.Second}
	if os.Getenv("WARREN_TEST_FULL") == "1" {
		j.Count, j.Window = 10_000, 59*time.Second
	}
	store, client, err := j.store()
	r.Must(err)
	t.Cleanup(func() { _ = client.Close() })
	queue := topology.WorkQueue("appointments").Delayed(delay.Ladder(delay.Max(j.Window), delay.Step(time.Second)))
	r.Declare(queue)

	appointments := schedule.New[appointment](r.Conn, queue, store)
	r.Must(j.each(func(n int) error {
		due := time.Now().Add(j.Window/2 + mathrand.N(j.Window/2))
		return appointments.Book(t.Context(), strconv.Itoa(n), "", appointment{n, false, due}, publisher.At(due))
	}))

	var mu sync.Mutex
	ran := make([][]bool, j.Count)
	c := consumer.New(r.Conn, queue, func(_ context.Context, m consumer.Message[appointment]) error {
		if early := time.Until(m.Body.Due); early > 0 {
			t.Errorf("%+v ran %s early", m.Body, early)
		}
		mu.Lock()
		defer mu.Unlock()
		ran[m.Body.N] = append(ran[m.Body.N], m.Body.Moved)
		return nil
	}, consumer.Config{Store: store, Concurrency: 8})

	description, err := json.Marshal(j)
	r.Must(err)
	second := exec.CommandContext(t.Context(), os.Args[0])
	second.Env, second.Stderr = append(os.Environ(), jobVariable+"="+string(description)), t.Output()
	stop := r.Start(c)
	output, err := second.Output()
	r.Must(err)
	var inTime []bool
	r.Must(json.Unmarshal(output, &inTime))

	want, done := make([][]bool, j.Count), map[change]int64{}
	for n, change := range j.changes() {
		if !inTime[n] {
			change = kept
		}
		if done[change]++; change != cancelled {
			want[n] = []bool{change == moved}
		}
	}
	await.Within(t, j.Window+await.Timeout, "every message to be settled", func() bool {
		s := c.Stats()
		return s.Acked >= done[kept]+done[moved] && s.Cancelled >= done[cancelled]+done[moved]
	})
	stop()
	for n := range want {
		if !slices.Equal(ran[n], want[n]) {
			t.Errorf("booking %d ran as moved = %v, want %v", n, ran[n], want[n])
		}
	}
	t.Logf("%d ran as booked, %d were cancelled and %d moved", done[kept], done[cancelled], done[moved])
}
