package wire

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/internal/route"
)

func delivered(f Frame) *amqp.Delivery {
	return &amqp.Delivery{
		Exchange: f.Exchange, RoutingKey: f.Key, Headers: maps.Clone(f.Headers), Body: f.Body, DeliveryMode: f.DeliveryMode,
		Priority: f.Priority, Expiration: f.Expiration, MessageId: f.MessageId, UserId: f.UserId,
	}
}

var jobsLadder = Lane{
	Kind: route.Ladder, Entry: route.Start(""), Max: route.Longest, Step: route.Finest, ExitWord: route.ExitWord(route.ToQueue, "jobs"),
}

func TestACopyReadsBackAsTheMessageItWas(t *testing.T) {
	now := time.UnixMilli(time.Now().UnixMilli())
	m := Message{
		Exchange: "shop", Key: "order.paid", Body: []byte("x"), ID: NewID(), IdempotencyKey: "17", Due: now.Add(time.Hour),
		To: route.Dest{Queue: true, Name: "jobs"}, Retries: 3, RetryQueue: "jobs", Schedule: "timeout/17", Version: 1 << 50,
		Properties: Properties{Headers: amqp.Table{"h": "v"}, Priority: 9, Expiration: time.Minute, MessageID: "m", UserID: "another"},
		Dead:       &Death{Queue: "q", Reason: ReasonFailed, Error: "e", Count: 2, Time: now, Exchange: "shop", Key: "order.paid"},
	}
	for _, broker := range []Version{310, 313, 402, 403} {
		d := delivered(CopyTo("jobs", m).Frame(&jobsLadder, broker, now))
		delete(d.Headers, "BCC") // as the broker does
		if got := Read(d); !reflect.DeepEqual(got, m) {
			t.Errorf("on %d:\n got %+v\nwant %+v", broker, got, m)
		}
	}
}

var readHeaders = []string{
	HeaderTo, headerID, headerIdempotencyKey, headerDue, headerExchange, headerKey, headerRetries, headerRetryQueue, headerSchedule,
	headerVersion, headerExpiration, headerUserID, headerPriority, headerDeadQueue, headerDeadReason, headerDeadError, headerDeadCount,
	headerDeadAt, "x-death", "x-delay", "x-delivery-count", "x-acquired-count", "x-first-death-queue", "CC", "BCC", "other",
}

// garbled gives the header in each place the kind of value that the byte in that place picks.
func garbled(kinds []byte, s string, n int64) amqp.Table {
	death := amqp.Table{"queue": s, "reason": n, "count": n, "exchange": s, "routing-keys": []any{s}, "time": s}
	values := []any{s, n, []any{s, n}, []any{death, nil}, death, int8(n), []byte(s), nil, float64(n), []any{}}
	h := amqp.Table{}
	for i, kind := range kinds[:min(len(kinds), len(readHeaders))] {
		if int(kind%16) < len(values) {
			h[readHeaders[i]] = values[kind%16]
		}
	}
	return h
}

func FuzzRetryOfAnyDeliveryGoesOnlyToItsQueue(f *testing.F) {
	elsewhere := route.ExitWord(route.ToQueue, "payments")
	for kind := range byte(10) {
		for i, s := range []string{"", elsewhere, "a." + elsewhere, "queue:payments", route.HopWord(0, route.Day), strings.Repeat(".", 255), strings.Repeat("x", 256)} {
			f.Add(slices.Repeat([]byte{kind}, len(readHeaders)), s, []int64{0, -1, 1 << 31, 1<<63 - 1, -1 << 63, 300, 5}[i])
		}
	}
	f.Add([]byte{15, 15, 15, 1, 15}, elsewhere, time.Now().UnixMilli())
	f.Fuzz(func(t *testing.T, kinds []byte, s string, n int64) {
		m := Read(&amqp.Delivery{Exchange: route.End(""), RoutingKey: short(s), Expiration: short(s), Headers: garbled(kinds, s, n)})
		now := time.Now()
		if m.Retries < 0 || m.Retries+1 < 0 || m.Returns < 0 || m.Expiration < 0 || m.Due.Sub(now) > route.Longest+route.Day {
			t.Fatalf("read %+v", m)
		}
		if slices.ContainsFunc(slices.Collect(maps.Keys(m.Headers)), Reserved) {
			t.Fatalf("a handler would see %v", m.Headers)
		}

		retry := CopyTo("jobs", m)
		retry.Retries, retry.RetryQueue, retry.Due = m.Retries+1, "jobs", now.Add(time.Minute)
		if err := retry.Check(DefaultFrame); err != nil && len(s) < 4<<10 {
			t.Fatalf("cannot be retried: %v", err)
		}
		if frame := retry.Frame(nil, 402, now); frame.Exchange != "" || frame.Key != "jobs" || frame.Headers["CC"] != nil || frame.Headers["BCC"] != nil {
			t.Fatalf("an immediate copy goes to %+v", frame)
		}
		want := []any{route.HopWord(0, time.Minute), route.HopWord(time.Minute, 0), jobsLadder.ExitWord}
		for broker, headers := range map[Version][2]string{310: {"CC", "BCC"}, 402: {"BCC", "CC"}} {
			frame := retry.Frame(&jobsLadder, broker, now)
			if route.HasReserved(frame.Key) || !reflect.DeepEqual(frame.Headers[headers[0]], want) || frame.Headers[headers[1]] != nil ||
				frame.Headers[HeaderTo] != "queue:jobs" || frame.Headers["x-death"] != nil || frame.Expiration != "" || frame.UserId != "" {
				t.Fatalf("on %d the retry is %+v", broker, frame)
			}
			if again := Read(delivered(frame)); again.Retries < m.Retries || again.Retries == 0 || again.Key != m.Key || again.Exchange != m.Exchange {
				t.Fatalf("%+v came back as %+v", m, again)
			}
		}
	})
}
