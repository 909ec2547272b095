package admin_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warren/warren/admin"
	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

func TestPlanToleratesWhatDeclareDoes(t *testing.T) {
	s := newSite(t)
	ch := s.Channel()
	s.Must(ch.ExchangeDeclare("shop", "topic", true, false, false, false, amqp.Table{"note": "theirs"}))
	s.Must(ch.ExchangeDeclare("tagged", "headers", true, false, false, false, nil))
	_, err := ch.QueueDeclare("narrow", true, false, false, false, amqp.Table{"x-message-ttl": int16(5000)})
	s.Must(err)
	s.Must(ch.QueueBind("narrow", "", "tagged", false, amqp.Table{"x-match": "any", "n": int8(1)}))
	fixed, second := delay.Fixed(time.Hour), topology.Exchange("second", topology.Direct)
	s.Declare(second.Delayed(fixed), shop.Delayed(fixed))

	narrow := topology.Queue("narrow").TTL(5*time.Second).BindHeaders(topology.Exchange("tagged", topology.Headers), topology.MatchAny, map[string]any{"n": 1})
	for _, p := range []topology.Part{shop.Delayed(fixed), second, narrow.Classic(), narrow.Exact()} {
		s.unchanged(p, admin.Options{Prune: true})
	}
	if notes := s.plan(shop, admin.Options{}).Notes; len(notes) != 1 || !strings.Contains(notes[0], "note is theirs") {
		t.Errorf("notes: %q", notes)
	}
}

func TestPlanTellsArgumentsThatConflictFromThoseThatPass(t *testing.T) {
	s := newSite(t)
	var before, after []topology.Part
	for n := 1; n <= 3; n++ {
		noted, ranked := topology.Queue(fmt.Sprint("noted", n)).Classic(), topology.Queue(fmt.Sprint("ranked", n)).Classic()
		before, after = append(before, noted, ranked), append(after, noted.Arg("x-note", n), ranked.Arg("x-max-priority", n))
	}
	s.apply(topology.Group(before...), admin.Options{})
	plan := s.plan(topology.Group(after...), admin.Options{})
	other := func(c admin.Change) bool { return !strings.HasPrefix(c.Name, "ranked") }
	if len(plan.Changes) != 3 || slices.ContainsFunc(plan.Changes, other) || len(plan.Notes) != 3 {
		t.Errorf("changes: %+v, notes: %q", plan.Changes, plan.Notes)
	}
}

func TestApplyNamesEveryConflictAndChangesNothing(t *testing.T) {
	s := newSite(t)
	s.apply(orders.Classic().TTL(time.Hour), admin.Options{})
	fresh := topology.Queue("fresh").Classic()
	next := topology.Group(fresh, topology.Exchange("shop", topology.Direct), topology.Queue("orders").Classic().MaxPriority(3), topology.ExistingExchange("gone"))
	err := s.refused(next, admin.Options{Policies: []file.Policy{{Name: "p", Pattern: "^fresh$", Definition: map[string]any{"max-length": 5}}}},
		"type is topic on the broker but direct here", "x-max-priority is none on the broker but 3 here",
		"x-message-ttl is 3600000 on the broker but none here", "--migrate", `"gone" is marked as existing`)
	if _, ok := errors.AsType[*topology.ConflictError](err); !ok {
		t.Errorf("no ConflictError in %v", err)
	}
	if plan := s.plan(fresh, admin.Options{}); len(plan.Changes) != 1 || slices.ContainsFunc(plan.Unlisted, func(i admin.Item) bool { return i.Kind == "policy" }) {
		t.Errorf("something was changed: %+v", plan)
	}
}

func TestPruneSparesOwnBindingsAndExistingQueues(t *testing.T) {
	s := newSite(t)
	tagged := topology.Exchange("tagged", topology.Headers)
	theirs := topology.Queue("theirs").Classic()
	delayed := orders.Classic().Delayed(tiny)
	s.apply(topology.Group(
		delayed.Bind(shop, "old", "", "a/b%20.#").BindHeaders(tagged, topology.MatchAll, map[string]any{"n": int16(1)}), theirs.Bind(shop, "kept"),
	), admin.Options{})

	next := topology.Group(orders.Classic(), theirs.Existing())
	s.unchanged(next, admin.Options{})
	if plan := s.apply(next, admin.Options{Prune: true}); len(plan.Changes) != 4 {
		t.Errorf("changes: %+v", plan.Changes)
	}
	s.unchanged(topology.Group(delayed, theirs.Bind(shop, "kept")), admin.Options{Prune: true})
}

func TestPlanSetsTheQueueTotalBesideTheLimit(t *testing.T) {
	s := newSite(t)
	reply, err := s.Management().PutVhostLimits(s.Vhost, rabbithole.VhostLimitsValues{"max-queues": 50})
	s.Must(err)
	s.Must(reply.Body.Close())
	plan := s.plan(shop.Delayed(delay.Ladder()), admin.Options{})
	if plan.Queues.N != 87 || plan.QueueLimit.N != 50 || plan.Err() == nil {
		t.Errorf("%s queues of %s: %v", plan.Queues, plan.QueueLimit, plan.Err())
	}
	if len(plan.Changes) != 4 || !slices.ContainsFunc(plan.Changes, func(c admin.Change) bool { return c.Kind == "ladder" && strings.HasPrefix(c.Detail, "84 queues") }) {
		t.Errorf("changes: %+v", plan.Changes)
	}
}

func TestANewPolicyMayNotBreakAnotherTopology(t *testing.T) {
	s := newSite(t)
	s.Declare(shop.Delayed(delay.Fixed(time.Hour)))
	ttl := file.Policy{Name: "ttl", Pattern: ".*", Definition: map[string]any{"message-ttl": 1000}}
	err := s.refused(orders.Classic(), admin.Options{Policies: []file.Policy{ttl}}, "warren.v1.fixed.1h.x.shop")
	broken, ok := errors.AsType[*admin.PolicyError](err)
	if !ok {
		t.Fatalf("no PolicyError in %v", err)
	}
	both := admin.Options{Policies: []file.Policy{ttl, *broken.Override}}
	s.apply(orders.Classic(), both)
	s.unchanged(orders.Classic(), both)
}

// exported writes the vhost, and checks that the file plans to no change and leaves nothing out.
func (s site) exported() (*file.File, string) {
	s.T.Helper()
	export, err := s.Export(s.T.Context())
	s.Must(err)
	var text bytes.Buffer
	s.Must(file.Write(&text, export.Topology, export.Policies...))
	f, err := file.Read("export", bytes.NewReader(text.Bytes()))
	s.Must(err)
	if plan := s.plan(f, admin.Options{Prune: true}); len(plan.Changes)+len(plan.Unlisted) > 0 || plan.Err() != nil {
		s.T.Fatalf("the export plans to %+v\n%s", plan, &text)
	}
	return f, text.String()
}

func TestExportFoldsOwnPiecesBack(t *testing.T) {
	s := newSite(t)
	s.Declare(topology.Exchange("adopted", topology.Direct), topology.Queue("legacy"))
	billing := delay.Ladder(delay.Name("billing"), delay.Step(time.Hour), delay.Max(time.Hour))
	parts := topology.Group(
		topology.ExistingExchange("adopted").Delayed(delay.Fixed(time.Minute)),
		topology.Exchange("expired", topology.Fanout), shop.Delayed(tiny),
		topology.Queue("audit").Classic().TTL(time.Minute).MaxLength(9).DeadLetter(topology.Exchange("expired", topology.Fanout)),
		topology.Exchange("coarse", topology.Fanout).Delayed(delay.Ladder(delay.Step(time.Hour), delay.Max(time.Hour))),
		topology.WorkQueue("legacy").Existing().Delayed(billing),
		topology.WorkQueue(strings.Repeat("long", 45)).Delayed(delay.Fixed(time.Second, time.Hour)),
		topology.WorkQueue("orders").Delayed(tiny).Bind(shop, "a", "b"),
	)
	s.Declare(parts)
	f, text := s.exported()
	if strings.Contains(text, "warren.") || strings.Contains(text, ".dead") || strings.Contains(text, "x-") {
		t.Errorf("own pieces show:\n%s", text)
	}
	got, err := f.Queue("orders")
	s.Must(err)
	var want, have bytes.Buffer
	s.Must(file.Write(&want, topology.WorkQueue("orders").Delayed(tiny).Bind(shop.Delayed(tiny), "a", "b")))
	s.Must(file.Write(&have, got))
	if want.String() != have.String() {
		t.Errorf("got\n%swant\n%s", &have, &want)
	}
}

func TestExportKeepsAForeignTopologyExactly(t *testing.T) {
	s := newSite(t)
	ch := s.Channel()
	s.Must(ch.ExchangeDeclare("spill", "fanout", false, false, true, false, nil))
	s.Must(ch.ExchangeDeclare("заказы/ü #1", "headers", true, true, false, false, amqp.Table{"alternate-exchange": "spill"}))
	s.Must(ch.ExchangeBind("amq.topic", "a.#", "spill", false, nil))
	for name, args := range map[string]amqp.Table{
		"plain": nil, "plain.dead": nil, "true": {"x-max-length": int32(5), "x-max-priority": uint8(4), "own": amqp.Table{"ratio": 0.5}},
		"bare": {"x-queue-type": "quorum"}, "log": {"x-queue-type": "stream", "x-max-age": "1D"},
	} {
		_, err := ch.QueueDeclare(name, true, false, false, false, args)
		s.Must(err)
		s.Must(ch.QueueBind(name, "", "заказы/ü #1", false, amqp.Table{"x-match": "any", "big": int64(1) << 60, "list": []any{"a", true}}))
	}
	mine, err := ch.QueueDeclare("", false, true, true, false, nil)
	s.Must(err)
	s.Must(ch.QueueBind(mine.Name, "k", "amq.direct", false, nil))
	s.setPolicy(rabbithole.Policy{Name: "ttl", Pattern: "^plain", ApplyTo: "queues", Priority: 2, Definition: map[string]any{"message-ttl": 86400000}})
	f, _ := s.exported()
	s.apply(f, admin.Options{})
}

func TestManagementURL(t *testing.T) {
	s := newSite(t)
	scheme, rest, _ := strings.Cut(s.ManagementURL, "://")
	_, host, _ := strings.Cut(rest, "@")
	for url, want := range map[string]string{
		scheme + "://" + host + "/":            "",
		s.ManagementURL + "/api/":              "",
		scheme + "://nobody:s3cret@" + host:    `check the password of "nobody"`,
		"nobody:s3cret@" + host:                "malformed",
		scheme + "://nobody:s3cret/x@" + host:  "malformed",
		s.ManagementURL + "/nothing/like/this": "check that this is the management API",
		"":                                     "needs the management API",
	} {
		client, err := admin.New(s.Conn, admin.Config{ManagementURL: url})
		if err == nil {
			_, err = client.Status(t.Context())
		}
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret")) {
			t.Errorf("%s: got %v, want %q", url, err, want)
		}
	}
}
