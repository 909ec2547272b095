package file_test

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

var (
	texts = rapid.OneOf(rapid.StringN(0, 8, 40),
		rapid.SampledFrom([]string{"null", "~", "1e3", "007", "0x1F", "true", "no", "<<", "#", "*", "2027-01-01", " a", "a: b", "!a", "1_0"}))
	values = rapid.OneOf(texts.AsAny(), rapid.Int64().AsAny(), rapid.Bool().AsAny(), rapid.Float64Range(-1e30, 1e30).AsAny(),
		rapid.Just[any](nil), rapid.SliceOfN(texts, 0, 2).AsAny(), rapid.MapOfN(texts, texts, 0, 2).AsAny())
	mechanisms = rapid.SampledFrom([]delay.Mechanism{
		{}, delay.Ladder(), delay.Plugin(), delay.Fixed(time.Second, 36*time.Hour), delay.Ladder(delay.Name("7"), delay.Max(time.Minute), delay.Step(time.Second)),
	})
)

// build applies a few of the changes to a value.
func build[T any](t *rapid.T, value T, changes ...func(T) T) T {
	for _, change := range rapid.SliceOfN(rapid.SampledFrom(changes), 0, 4).Draw(t, "changes") {
		value = change(value)
	}
	return value
}

func drawTopology(t *rapid.T) topology.Part {
	type (
		X = topology.ExchangeSpec
		Q = topology.QueueSpec
	)
	text := func() string { return texts.Draw(t, "text") }
	other := topology.Exchange("other", topology.Headers)
	x := build(t, topology.Exchange(text(), topology.Topic), X.Existing, X.Transient, X.AutoDelete, X.Internal,
		func(x X) X { return x.Delayed(mechanisms.Draw(t, "delay")) },
		func(x X) X { return x.Alternate(other).Bind(other, text(), text()) },
		func(x X) X { return x.Arg(text(), values.Draw(t, "value")) })
	return build(t, rapid.SampledFrom([]Q{topology.Queue(text()), topology.WorkQueue(text()), topology.ServerNamedQueue()}).Draw(t, "queue").Bind(x, text()),
		Q.Existing, Q.Exact, Q.Quorum, Q.Classic, Q.Transient, Q.AutoDelete, Q.Exclusive, Q.SingleActiveConsumer,
		func(q Q) Q { return q.Delayed(mechanisms.Draw(t, "delay")) },
		func(q Q) Q { return q.TTL(time.Duration(rapid.Int64Range(0, 1e16).Draw(t, "ttl"))).Expires(time.Hour) },
		func(q Q) Q { return q.MaxLength(3).MaxBytes(1 << 40).Overflow(topology.DropHead) },
		func(q Q) Q { return q.DeadLetter(other) },
		func(q Q) Q { return q.DeadLetter(x).DeadLetterKey(text()) },
		func(q Q) Q { return q.DeadLetterQueue(topology.Queue("last").MaxPriority(3)).DeliveryLimit(2) },
		func(q Q) Q { return q.Arg(text(), values.Draw(t, "value")) },
		func(q Q) Q {
			return q.BindHeaders(other, topology.MatchAny, rapid.MapOfN(texts, values, 0, 2).Draw(t, "headers"))
		})
}

func TestWrittenFilesReadBackToTheSamePlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		part := drawTopology(t)
		policy := file.Policy{Name: "p", Pattern: texts.Draw(t, "pattern"), ApplyTo: "queues", Priority: -1, Definition: map[string]any{"expires": int64(5)}}
		for _, write := range []func(io.Writer, topology.Part, ...file.Policy) error{file.Write, file.WriteJSON} {
			var out strings.Builder
			if err := write(&out, part, policy); topology.Validate(part) != nil {
				require.Error(t, err)
				require.Empty(t, out.String())
				return
			}
			back := read(t, out.String())
			require.Equal(t, plan(t, part), plan(t, back), out.String())
			back.Policies[0].Where = ""
			require.Equal(t, []file.Policy{policy}, back.Policies)
		}
	})
}

func TestOnlyYAMLHoldsTimesAndBytes(t *testing.T) {
	q := topology.Queue("a").Arg("at", time.Unix(5, 0).UTC()).Arg("raw", []byte{0xff})
	var out strings.Builder
	require.NoError(t, file.Write(&out, q))
	require.Equal(t, plan(t, q), plan(t, read(t, out.String())))
	require.ErrorContains(t, file.WriteJSON(io.Discard, q), "write YAML")
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"shop.yaml", "everything.yaml", "definitions.json"} {
		f.Add(fixture(f, name))
	}
	f.Add("queues: &a [{<<: [*a], name: !!binary x}]")
	f.Fuzz(func(t *testing.T, text string) {
		first, err := file.Read("f", strings.NewReader(text))
		if err != nil {
			require.ErrorAs(t, err, new(file.Problems))
			return
		}
		var out strings.Builder
		if file.Write(&out, first) == nil {
			require.Equal(t, plan(t, first), plan(t, read(t, out.String())))
		}
	})
}
