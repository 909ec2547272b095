package topology_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
)

var chain = delay.Fixed(100 * time.Millisecond)

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("want an error that says %q, got %v", word, err)
		}
	}
}

// shown writes the flags that are set and the arguments, in order, in one line.
func shown(flags map[string]bool, args map[string]any) string {
	var words []string
	for name, set := range flags {
		if set {
			words = append(words, name)
		}
	}
	for name, value := range args {
		text, _ := json.Marshal(value)
		words = append(words, strings.TrimPrefix(name, "x-")+"="+strings.Trim(string(text), `"`))
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestQueuesReachTheBrokerAsDescribed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	const endless, lossless = "delivery-limit=2000000000 ", "dead-letter-strategy=at-least-once "
	const guarded = "durable overflow=reject-publish queue-type=quorum"
	q, dlx, work := topology.Queue, topology.Exchange("dlx", topology.Direct), topology.WorkQueue("work").Delayed(chain)
	for want, queue := range map[string]topology.QueueSpec{
		endless + "durable queue-type=quorum":                                                                  q("default"),
		"durable queue-type=quorum":                                                                            q("exact").Quorum().Exact(),
		"durable expires=60000 message-ttl=2592000000 queue-type=classic":                                      q("timed").Classic().TTL(30 * 24 * time.Hour).Expires(time.Minute),
		"durable max-priority=5 queue-type=classic":                                                            q("ranked").MaxPriority(5),
		"auto-delete durable queue-type=classic":                                                               q("fleeting").AutoDelete(),
		"exclusive queue-type=classic":                                                                         q("mine").Exclusive().Transient(),
		"durable own=[1] queue-type=classic single-active-consumer=true":                                       q("single").Classic().SingleActiveConsumer().Arg("x-own", []int{1}),
		"durable max-length=3 overflow=reject-publish queue-type=classic":                                      q("bounded").Classic().MaxLength(3),
		"durable max-length-bytes=5000000000 overflow=drop-head queue-type=classic":                            q("ring").Classic().MaxBytes(5e9).Overflow(topology.DropHead),
		"dead-letter-exchange=dlx durable max-length=3 queue-type=quorum":                                      q("spills").MaxLength(3).DeadLetter(dlx),
		"dead-letter-exchange=dlx dead-letter-routing-key=k " + lossless + guarded:                             q("keyed").DeadLetter(dlx).DeadLetterKey("k"),
		"dead-letter-exchange= dead-letter-routing-key=default " + lossless + "delivery-limit=3 " + guarded:    q("direct").DeadLetterQueue(q("default")).DeliveryLimit(3),
		"dead-letter-exchange= dead-letter-routing-key=work.dead " + lossless + "delivery-limit=20 " + guarded: work,
	} {
		r.Declare(queue)
		all, err := r.Management().ListQueuesIn(r.Vhost)
		r.Must(err)
		live := all[slices.IndexFunc(all, func(q rabbithole.QueueInfo) bool { return q.Name == queue.Name() })]
		if got := shown(map[string]bool{"durable": live.Durable, "auto-delete": bool(live.AutoDelete), "exclusive": live.Exclusive}, live.Arguments); got != want {
			t.Errorf("%s:\n got %s\nwant %s", queue.Name(), got, want)
		}
	}
	r.Declare(work.DeadLetters()) // conflicts unless it is the queue that the work queue declared
}

func TestExchangesAndBindingsReachTheBrokerAsDescribed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	direct, headers := topology.Exchange("d", topology.Direct), topology.Exchange("h", topology.Headers).Internal()
	fanout := topology.Exchange("f", topology.Fanout).Transient().AutoDelete().Bind(direct)
	topic := topology.Exchange("t", topology.Topic).Alternate(fanout).Arg("own", 1).BindHeaders(headers, topology.MatchAnyWithX, map[string]any{"x-a": 1})
	r.Declare(topology.Group(nil, topology.Queue("q").Classic().Bind(topic, "a.*", "b.#").Bind(fanout).
		Bind(topology.ExistingExchange("amq.direct"), "k").Bind(topology.Exchange("amq.topic", topology.Topic), "k").
		BindHeaders(headers, topology.MatchAll, map[string]any{"n": true})))

	for name, want := range map[string]string{
		"d": "direct durable", "h": "durable headers internal", "f": "auto-delete fanout", "t": "alternate-exchange=f durable own=1 topic",
	} {
		live, err := r.Management().GetExchange(r.Vhost, name)
		r.Must(err)
		flags := map[string]bool{live.Type: true, "durable": live.Durable, "auto-delete": live.AutoDelete, "internal": live.Internal}
		if got := shown(flags, live.Arguments); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
	live, err := r.Management().ListBindingsIn(r.Vhost)
	r.Must(err)
	var got []string
	for _, b := range live {
		got = append(got, fmt.Sprintf("%s>%s:%s%s", b.Source, b.Destination, b.RoutingKey, shown(nil, b.Arguments)))
	}
	slices.Sort(got)
	want := []string{">q:q", "amq.direct>q:k", "amq.topic>q:k", "d>f:", "f>q:", "h>q:match=all n=true", "h>t:a=1 match=any-with-x", "t>q:a.*", "t>q:b.#"}
	if !slices.Equal(got, want) {
		t.Errorf("the bindings are\n%q, want\n%q", got, want)
	}
}

func TestBuildersLeaveTheirReceiverAndEarlierResultsAlone(t *testing.T) {
	t.Parallel()
	describe := func(parts ...topology.Part) string {
		var text string
		for _, p := range parts {
			plan, err := spec.Expand(box.Open(p))
			text += fmt.Sprint(plan.Pieces, plan.Links, err)
		}
		return text
	}
	keys, list := []string{"a", "b", "c"}, []string{"v"}
	headers := map[string]any{"h": 1, "list": list}
	x := topology.Exchange("x", topology.Headers).Arg("list", list)
	base := topology.Queue("q").TTL(time.Second).Bind(x, keys...).BindHeaders(x, topology.MatchAll, headers)
	first := base.Bind(topology.Exchange("first", topology.Topic), "1")
	before := describe(x, base, first)

	_ = describe(base.Bind(topology.Exchange("second", topology.Topic), "2").TTL(time.Hour).Classic().Delayed(chain), x.Arg("b", 2).Transient().Delayed(chain))
	keys[0], headers["h"], list[0] = "changed", 2, "changed"
	if after := describe(x, base, first); after != before {
		t.Errorf("was %s\nnow %s", before, after)
	}
}

func TestValidateReportsEveryProblemAtOnce(t *testing.T) {
	t.Parallel()
	q, x := topology.Queue, topology.Exchange("x", topology.Topic)
	var all []topology.Part
	var words []string
	for want, part := range map[string]topology.Part{
		"a queue needs a name":             q(""),
		"an exchange needs a name":         topology.Exchange("", topology.Topic),
		"needs a type":                     topology.Exchange("untyped", ""),
		"has 256 bytes":                    q(strings.Repeat("é", 128)),
		"line break":                       q("a\nb"),
		"begin with amq.":                  q("amq.mine"),
		"warren reserves this name":        q("warren.parked"),
		"no room for .dead":                topology.WorkQueue(strings.Repeat("w", 252)),
		"cannot be transient":              q("a").Quorum().Exclusive(),
		"refuses x-max-priority":           q("b").Quorum().MaxPriority(3),
		"refuses x-delivery-limit":         q("c").Classic().DeliveryLimit(3),
		"x-message-ttl is -1000":           q("d").TTL(-time.Second),
		`overflow is "sideways"`:           q("e").Overflow("sideways"),
		"treats reject-publish-dlx":        q("f").Overflow(topology.RejectPublishDeadLetter),
		"no dead-letter exchange":          q("g").DeadLetterKey("k"),
		"give it in milliseconds":          q("h").Arg("x-own", time.Second),
		"default exchange cannot be bound": q("i").Bind(topology.Exchange("", topology.Topic)),
		"begins with ~w~":                  q("j").Bind(x, "a.~w~b"),
		"x-match is some":                  q("k").BindHeaders(x, "some", nil),
		"use a lasting queue":              topology.WorkQueue("l").AutoDelete(),
		"described twice":                  topology.Group(q("m"), q("m").Classic()),
		"cannot be delayed":                topology.Exchange("n", topology.Topic).Internal().Delayed(chain),
		"ladder step":                      q("o").Delayed(delay.Ladder(delay.Step(0))),
		"x-delayed-type":                   topology.Exchange("p", "x-delayed-message"),
	} {
		wantError(t, topology.Validate(part), want)
		all, words = append(all, part), append(words, want)
	}
	wantError(t, topology.Validate(all...), words...)
}
