package integration_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/retry"
	"github.com/warren/warren/topology"
)

// delayWalk finds one message in each of the waiting queues in turn, and ends its wait there by
// rejecting it, which takes the same route as expiring.
func delayWalk(r *rig.Rig, prefix string, waits ...string) {
	r.T.Helper()
	ch := r.Channel()
	for _, wait := range waits {
		var d amqp.Delivery
		await.Until(r.T, "a message in "+prefix+wait, func() (found bool) {
			var err error
			d, found, err = ch.Get(prefix+wait, false)
			r.Must(err)
			return found
		})
		r.Must(d.Reject(false))
	}
}

func delayQueueNames(r *rig.Rig) (names []string) {
	r.T.Helper()
	queues, err := r.Management().ListQueuesIn(r.Vhost)
	r.Must(err)
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

func TestFullLadderKeepsAnyDelayInTheSameQueues(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	shop := topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder())
	r.Declare(topology.Queue("q").Bind(shop, "user.remind", "a.#"))
	const queues = 84 + 4 // with q, its exchange's two exits and the parked queue
	deliveries := delayWatch(r, "q")

	for waits, when := range map[string]publisher.Option{
		"30m":                       publisher.After(30 * time.Minute),
		"7d":                        publisher.After(7 * route.Day),
		"30d":                       publisher.After(30 * route.Day),
		"50d":                       publisher.After(50 * route.Day),
		"400d":                      publisher.After(400 * route.Day),
		"3000d 600d 50d":            publisher.After(3650 * route.Day),
		"100d 20d 3d 18h 5h 40m 5m": publisher.After(123*route.Day + 23*time.Hour + 45*time.Minute),
	} {
		gone := r.Dial(warren.Config{})
		r.Must(publisher.New[string](gone, shop).Publish(t.Context(), "user.remind", waits, when))
		r.Must(gone.Close())
		delayWalk(r, "warren.v1.wait.", strings.Fields(waits)...)
		if d := await.Receive(t, deliveries); string(d.Body) != waits || d.RoutingKey != "user.remind" {
			t.Errorf("after %s came %q with the key %q", waits, d.Body, d.RoutingKey)
		}
	}

	// The broker copies the route into the headers at every hop, and they must still fit one frame.
	wordy, longest := strings.Repeat("a.", 63)+"a", publisher.After(1111*route.Day+7*time.Hour+11*time.Minute+1110*time.Millisecond)
	bulky := publisher.New[int](r.Conn, shop, longest, publisher.Header("bulk", strings.Repeat("x", 64_000)))
	wantDelayRefused(t, bulky.Publish(t.Context(), wordy+".a", 0), "64 words")
	r.Must(bulky.Publish(t.Context(), wordy, 0))
	delayWalk(r, "warren.v1.wait.", "1000d", "100d", "10d", "1d", "6h", "1h", "10m", "1m")
	if d := await.Receive(t, deliveries); d.RoutingKey != wordy {
		t.Errorf("the key is %q", d.RoutingKey)
	}

	reminders := publisher.New[int](r.Conn, shop)
	r.Must(reminders.Publish(t.Context(), "user.remind", 0, publisher.At(time.Now().AddDate(10, 0, -1))))
	r.AwaitReady("warren.v1.wait.3000d", 1)
	wantDelayRefused(t, reminders.Publish(t.Context(), "user.remind", 0, publisher.At(time.Now().AddDate(11, 0, 0))), "ten years")
	wantDelayRefused(t, reminders.Publish(t.Context(), "user.remind", 0, publisher.After(time.Hour), publisher.Expiration(time.Minute)), "expiration")

	var batch []publisher.Message[int]
	add := func(d time.Duration) {
		batch = append(batch, publisher.Message[int]{Key: "user.remind", Options: []publisher.Option{publisher.After(d)}})
	}
	for _, minutes := range []time.Duration{1, 2, 5, 10, 20, 30} {
		add(minutes * time.Minute)
	}
	for i := range delayScale(300, 10_000) {
		add(time.Hour + time.Duration(i)*7_654_321*time.Millisecond)
	}
	r.Must(reminders.PublishBatch(t.Context(), batch))
	if names := delayQueueNames(r); len(names) != queues {
		t.Errorf("%d queues, want %d: %v", len(names), queues, names)
	}
}

func TestNamedLadderDeclaresOnlyWhatItsLimitsNeed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	billing := func(most time.Duration) topology.QueueSpec {
		return topology.Queue("q").Delayed(delay.Ladder(delay.Name("billing"), delay.Step(10*time.Minute), delay.Max(most)))
	}
	r.Declare(billing(30 * time.Minute))
	want := "billing.warren.v1.wait.10m billing.warren.v1.wait.20m billing.warren.v1.wait.30m q warren.parked"
	if got := strings.Join(slices.Sorted(slices.Values(delayQueueNames(r))), " "); got != want {
		t.Errorf("the queues are %s", got)
	}
	publish := func(to topology.QueueSpec, d time.Duration) error {
		return publisher.New[string](r.Conn, to).Publish(t.Context(), "", "x", publisher.After(d))
	}
	stranger := topology.Queue("q")
	r.Must(publish(stranger, 11*time.Minute))
	delayWalk(r, "billing.warren.v1.wait.", "20m")
	for _, to := range []topology.QueueSpec{billing(30 * time.Minute), billing(2 * time.Hour), stranger} {
		wantDelayRefused(t, publish(to, 70*time.Minute), "maximum")
	}
	r.Must(publish(stranger, 10*time.Minute))
	r.Declare(billing(2 * time.Hour))
	delayWalk(r, "billing.warren.v1.wait.", "10m")
	r.Must(publish(stranger, 70*time.Minute))
	delayWalk(r, "billing.warren.v1.wait.", "1h", "10m")
	r.AwaitReady("q", 3)
}

// The hour's queue exists, but no route leads from it to the queues that the fine ladder has.
func TestDiscoveredLadderRefusesADelayThatOnlyAnotherDestinationsQueuesStart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Declare(topology.Queue("fine").Delayed(delayByLadder(delayTick)),
		topology.Queue("coarse").Delayed(delay.Ladder(delay.Step(time.Hour), delay.Max(time.Hour))))
	err := publisher.New[string](r.Conn, topology.Queue("fine")).Publish(t.Context(), "", "x", publisher.After(time.Hour+delayTick))
	wantDelayRefused(t, err, "maximum")
}

func TestRetryOverADiscoveredLadderOutlastsItsMaximum(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Declare(topology.WorkQueue("jobs").Delayed(delay.Ladder(delay.Name("billing"), delay.Step(delayTick), delay.Max(3*delayTick))))
	found, err := topology.FindQueue(t.Context(), r.Conn, "jobs")
	r.Must(err)
	waits := []time.Duration{time.Second, time.Millisecond}
	delayRetries(r, found, waits, retry.Waits(waits...))
}

func TestRetryOverAFixedChainTakesItsDelaysByDefault(t *testing.T) {
	t.Parallel()
	r, waits := rig.New(t), []time.Duration{delayTick, 3 * delayTick}
	jobs := topology.WorkQueue("jobs").Delayed(delay.Fixed(waits...))
	r.Declare(jobs)
	delayRetries(r, jobs, waits, retry.Policy{})
}

func TestFixedChainKeepsThirtyDaysAndRefusesWhatIsNotListed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	queue := topology.Queue("q").Delayed(delay.Fixed(30*route.Day, 30*time.Minute))
	r.Declare(queue)
	to := publisher.New[string](r.Conn, queue)
	wantDelayRefused(t, to.Publish(t.Context(), "", "x", publisher.After(time.Minute)), "1m", "30m, 30d")
	r.Must(to.Publish(t.Context(), "", "x", publisher.After(30*route.Day)))
	delayWalk(r, "warren.v1.fixed.", "30d.q.q")
	r.Must(to.Publish(t.Context(), "", "x", publisher.After(0)))
	r.Must(to.Publish(t.Context(), "", "x", publisher.At(time.Now().Add(-time.Hour))))
	r.AwaitReady("q", 3)
}

func TestPermissionsCanFollowALaddersName(t *testing.T) {
	t.Parallel()
	const wait = 3 * time.Second
	r := rig.New(t)
	own := topology.Queue("billing.jobs").Delayed(delay.Ladder(delay.Name("billing"), delay.Step(time.Second), delay.Max(wait)))
	other := topology.Queue("jobs").Delayed(delayByLadder(wait))
	r.Declare(own, other)
	conn, err := warren.Dial(t.Context(), r.Account(rabbithole.Permissions{Configure: "^$", Write: `^billing\.`, Read: "^$"}).String(), warren.Config{})
	r.Must(err)
	defer conn.Close()
	r.Must(topology.Verify(t.Context(), conn, own))
	r.Must(publisher.New[string](conn, own).Publish(t.Context(), "", "x", publisher.After(wait)))
	wantDelayRefused(t, publisher.New[string](conn, other).Publish(t.Context(), "", "x", publisher.After(wait)), "403")
	r.AwaitReady("billing.jobs", 1)
}
