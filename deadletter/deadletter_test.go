package deadletter_test

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/warren/warren"
	"github.com/warren/warren/deadletter"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/internal/wire"
	"github.com/warren/warren/publisher"
	"github.com/warren/warren/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	shop   = topology.Exchange("shop", topology.Topic)
	orders = topology.WorkQueue("orders").Delayed(delay.Fixed(time.Hour)).Bind(shop, "#")
	all    = deadletter.Options{}
)

type fixture struct {
	*rig.Rig
	dead *deadletter.Queue
}

func setUp(t *testing.T) fixture {
	t.Parallel()
	f := fixture{Rig: rig.New(t)}
	f.Declare(shop, orders, topology.Queue("bystander").Classic().Bind(shop, "#"))
	f.dead = f.open("orders")
	return f
}

func (f fixture) open(name string) *deadletter.Queue {
	f.T.Helper()
	q, err := deadletter.Open(f.T.Context(), f.Conn, name)
	f.Must(err)
	return q
}

func (f fixture) put(queue string, m amqp.Publishing) {
	ch := f.Channel()
	defer ch.Close()
	confirm, err := ch.PublishWithDeferredConfirm("", queue, true, false, m)
	f.Must(err)
	confirm.Wait()
}

func (f fixture) bury(id, key, failure string, age time.Duration) {
	f.put("orders.dead", amqp.Publishing{MessageId: id, Body: []byte("body of " + id), Headers: amqp.Table{
		"warren-exchange": "shop", "warren-key": key, "warren-dead-queue": "orders", "warren-dead-reason": "failed",
		"warren-dead-error": failure, "warren-dead-at": time.Now().Add(-age).UnixMilli(),
	}})
}

// take empties a queue.
func (f fixture) take(queue string) (messages []wire.Message) {
	ch := f.Channel()
	defer ch.Close()
	for {
		d, found, err := ch.Get(queue, true)
		if f.Must(err); !found {
			return messages
		}
		messages = append(messages, wire.Read(&d))
	}
}

func (f fixture) ids(filter deadletter.Filter) string {
	var ids []string
	_, err := f.dead.Each(f.T.Context(), deadletter.Options{Filter: filter}, func(l deadletter.Letter) error {
		ids = append(ids, l.ID)
		return nil
	})
	f.Must(err)
	return strings.Join(ids, " ")
}

func (f fixture) export(q *deadletter.Queue) string {
	var out bytes.Buffer
	_, err := q.Export(f.T.Context(), &out, all)
	f.Must(err)
	return out.String()
}

func TestANameNeverMeansALiveQueue(t *testing.T) {
	f := setUp(t)
	f.Declare(topology.WorkQueue("play.dead").Delayed(delay.Fixed(time.Hour)))
	for name, want := range map[string]string{"orders": "orders.dead", "orders.dead": "orders.dead", "play.dead": "play.dead.dead"} {
		if got := f.open(name).Name(); got != want {
			t.Errorf("%s means %s", name, got)
		}
	}
	if _, err := deadletter.Open(t.Context(), f.Conn, "bystander"); !errors.Is(err, deadletter.ErrNoDeadQueue) {
		t.Error(err)
	}
	for _, name := range []string{"", "none", strings.Repeat("n", 300)} {
		if _, err := deadletter.Open(t.Context(), f.Conn, name); err == nil || !strings.Contains(err.Error(), "has no queue") {
			t.Error(err)
		}
	}
}

func TestFiltersGroupsAndPurge(t *testing.T) {
	f := setUp(t)
	f.bury("a", "paid", "no stock", 48*time.Hour)
	f.bury("b", "paid", "Timeout", 2*time.Hour)
	f.bury("c", "sent", "Timeout", 0)
	f.put("orders.dead", amqp.Publishing{MessageId: "d"})
	for want, filter := range map[string]deadletter.Filter{
		"a b c d": {}, "a d": {IDs: []string{"d", "a"}}, "b c": {Error: "timeo"}, "c": {Key: "sent"},
		"a b": {OlderThan: time.Hour}, "b": {NewerThan: 3 * time.Hour, Key: "paid"}, "a b c": {Error: "failed"},
	} {
		if got := f.ids(filter); got != want {
			t.Errorf("%+v picks %q, want %q", filter, got, want)
		}
	}
	s, err := f.dead.List(t.Context(), all)
	if err != nil || len(s.Groups) != 3 || s.Groups[0].Error != "Timeout" || s.Groups[0].Count != 2 || !s.Groups[0].Oldest.Before(s.Groups[0].Newest) {
		t.Fatalf("%+v, %v", s, err)
	}
	for _, dry := range []bool{true, false} {
		_, err := f.dead.Purge(t.Context(), deadletter.Options{Filter: deadletter.Filter{Error: "timeout"}, Limit: 1, DryRun: dry})
		f.Must(err)
	}
	if got := f.ids(deadletter.Filter{}); got != "a c d" {
		t.Errorf("left %q", got)
	}
}

func TestAReplayIgnoresWhereHeadersPoint(t *testing.T) {
	f := setUp(t)
	f.put("orders.dead", amqp.Publishing{Headers: amqp.Table{
		"warren-dead-queue": "bystander", "warren-to": "queue:bystander", "warren-exchange": "shop", "warren-key": "k", "CC": []any{"absent"},
		"warren-retries": int64(9), "warren-retry-queue": "orders", "warren-due": time.Now().Add(time.Hour).UnixMilli(),
	}})
	f.put("orders.dead", amqp.Publishing{Headers: amqp.Table{"x-death": []any{amqp.Table{"queue": "bystander"}}, "warren-key": 7, "warren-due": "x"}})
	result, err := f.dead.Replay(t.Context(), all)
	if err != nil || result.Removed != 2 || f.Ready("bystander") != 0 {
		t.Fatalf("%+v, %v", result, err)
	}
	got := f.take("orders")
	if len(got) != 2 || got[0].Retries != 0 || !got[0].Due.IsZero() || got[0].Dead != nil || got[0].Key != "k" || got[0].Headers != nil {
		t.Fatalf("%+v", got)
	}
}

func TestTheBrokersDeadLettersKeepTheirOrigin(t *testing.T) {
	f := setUp(t)
	graves := topology.Queue("graves").Quorum().Exact()
	f.Declare(graves, topology.Queue("audit").Classic().DeadLetterQueue(graves).Bind(shop, "#"))
	f.Must(publisher.New[string](f.Conn, shop).Publish(t.Context(), "paid", "m"))
	raw, err := deadletter.OpenRaw(t.Context(), f.Conn, "graves", "audit")
	f.Must(err)
	f.put("graves", amqp.Publishing{DeliveryMode: amqp.Persistent, Headers: amqp.Table{"warren-dead-queue": "bystander"}})
	for home, q := range map[string]*deadletter.Queue{"orders": f.dead, "audit": raw} {
		ch, before := f.Channel(), f.Ready(q.Name())
		d, _, err := ch.Get(home, false)
		f.Must(errors.Join(err, d.Reject(false)))
		f.AwaitReady(q.Name(), before+1)
		first := f.export(q)
		if again := f.export(q); again != first || !strings.Contains(first, `"reason":"rejected"`) {
			t.Errorf("exported\n%sand then\n%s", first, again)
		}
		_, err = q.Replay(t.Context(), all)
		f.Must(err)
		if got := f.take(home); len(got) != 1 || got[0].Exchange != "shop" || got[0].Key != "paid" || got[0].Dead != nil {
			t.Errorf("%s got %+v", home, got)
		}
	}
	if n := f.Ready("bystander"); n != 1 {
		t.Errorf("another queue has %d messages", n)
	}
}

func TestAMessageStaysUnlessItsCopyIsConfirmed(t *testing.T) {
	f := setUp(t)
	f.bury("a", "k", "e", 0)
	export := f.export(f.dead)
	_, err := f.Channel().QueueDelete("orders", false, false, false)
	f.Must(err)
	_, plain := f.dead.Replay(t.Context(), all)
	_, edited := f.dead.ReplayExport(t.Context(), strings.NewReader(export), all)
	if !errors.Is(plain, warren.ErrUnroutable) || !errors.Is(edited, warren.ErrUnroutable) || f.ids(deadletter.Filter{}) != "a" {
		t.Fatal(plain, edited)
	}
}

func TestAParkedMessageGoesOnWithTheDelayItHasLeft(t *testing.T) {
	f := setUp(t)
	later := topology.Exchange("later", topology.Direct).Delayed(delay.Ladder(delay.Step(time.Hour), delay.Max(2*time.Hour)))
	soon := topology.Exchange("soon", topology.Direct).Delayed(delay.Fixed(time.Hour))
	f.Declare(later, soon)
	f.Must(publisher.New[string](f.Conn, soon).Publish(t.Context(), "k", "due", publisher.After(time.Hour)))
	f.Advance(time.Hour)
	f.AwaitReady(deadletter.Parked, 1)
	due := time.Now().Add(time.Hour).Truncate(time.Millisecond)
	f.put(deadletter.Parked, amqp.Publishing{Headers: amqp.Table{"warren-to": "exchange:later", "warren-due": due.UnixMilli()}})
	f.put(deadletter.Parked, amqp.Publishing{Headers: amqp.Table{"warren-to": "exchange:warren.parked"}})

	parked := f.open(deadletter.Parked)
	result, err := parked.Replay(t.Context(), all)
	if !errors.Is(err, warren.ErrUnroutable) || result.Removed != 1 || result.Failed != 2 {
		t.Fatalf("%+v, %v", result, err)
	}
	if pending := f.Pending(); len(pending) != 1 || pending[0].Exchange != "later" || !pending[0].Due.Equal(due) {
		t.Fatalf("%+v", pending)
	}
	f.Declare(topology.Queue("found").Classic().Bind(soon, "k"))
	if result, _ = parked.Replay(t.Context(), all); result.Removed != 1 || result.Failed != 1 {
		t.Fatalf("%+v", result)
	}
	if got := f.take("found"); len(got) != 1 || string(got[0].Body) != "due" || got[0].Exchange != "soon" || got[0].Key != "k" {
		t.Fatalf("%+v", got)
	}
}

func TestAnExportSurvivesAPurgeWhole(t *testing.T) {
	f := setUp(t)
	body := []byte{0, 0xff, '\n', 0x1b}
	headers := map[string]any{"small": int8(-1), "big": int64(1<<62 + 1), "raw": []byte{0xfe}, "list": []any{float32(1.5), nil}}
	f.put("orders.dead", amqp.Publishing{Body: body, Headers: headers, Priority: 3, Type: "t"})
	export := f.export(f.dead)
	_, err := f.dead.Purge(t.Context(), all)
	f.Must(err)
	if result, err := f.dead.ReplayExport(t.Context(), strings.NewReader(export), all); !errors.Is(err, deadletter.ErrMissing) || result.Missing != 1 {
		t.Fatalf("%+v, %v", result, err)
	}
	_, err = f.dead.Restore(t.Context(), strings.NewReader(export), all)
	f.Must(err)
	got := f.take("orders")
	if len(got) != 1 || !bytes.Equal(got[0].Body, body) || !reflect.DeepEqual(got[0].Headers, headers) || got[0].Priority != 3 {
		t.Fatalf("%+v", got)
	}
}

func TestAnEditedExportReplacesItsOriginals(t *testing.T) {
	f := setUp(t)
	for range 3 {
		f.put("orders.dead", amqp.Publishing{Body: []byte("twin")})
	}
	f.bury("a", "k", "e", 0)
	f.bury("b", "k", "e", 0)
	lines := strings.Split(f.export(f.dead), "\n")
	edited := "\ufeff" + strings.Join([]string{
		strings.Replace(lines[0], "twin", "one", 1), "", lines[1], strings.NewReplacer("body of b", "mended", `"b"`, `"new"`).Replace(lines[4]),
	}, "\r\n")

	for mistake, want := range map[string]string{`{"bdy":1}`: "bdy", "[]": "not a JSON object", `{"body":"`: "EOF", "{\"body\":\"\xe9\"}": "UTF-8"} {
		_, err := f.dead.ReplayExport(t.Context(), strings.NewReader(edited+"\n"+mistake), all)
		if text := fmt.Sprint(err); !strings.Contains(text, "message 4") || !strings.Contains(text, want) {
			t.Errorf("%s: %v", mistake, err)
		}
	}
	if _, err := f.dead.ReplayExport(t.Context(), strings.NewReader("\r\n"), all); !strings.Contains(fmt.Sprint(err), "empty") {
		t.Error(err)
	}
	for _, opts := range []deadletter.Options{{DryRun: true}, all} {
		if result, err := f.dead.ReplayExport(t.Context(), strings.NewReader(edited), opts); err != nil || result.Matched != 3 {
			t.Fatalf("%+v, %v", result, err)
		}
	}
	var bodies []string
	for _, m := range slices.Concat(f.take("orders"), f.take("orders.dead")) {
		bodies = append(bodies, string(m.Body))
	}
	if want := []string{"one", "twin", "mended", "twin", "body of a"}; !slices.Equal(bodies, want) {
		t.Fatalf("got %q, want %q", bodies, want)
	}
}
