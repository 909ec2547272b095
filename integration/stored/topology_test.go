package stored_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/route"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
)

// declared lists what parts put on a broker: the default ladder's own pieces, and all others.
func declared(t *testing.T, parts ...topology.Part) (ladder, others []string) {
	plan, err := spec.Expand(box.Open(topology.Group(parts...)))
	require.NoError(t, err)
	add := func(origin spec.Origin, line string, args map[string]any) {
		for _, name := range slices.Sorted(maps.Keys(args)) {
			line += fmt.Sprintf(" %s=%#v", name, args[name])
		}
		if line = strings.Join(strings.Fields(line), " "); origin.Role == spec.Ladder && origin.Ladder == "" {
			ladder = append(ladder, line)
		} else {
			others = append(others, line)
		}
	}
	for _, p := range plan.Pieces {
		line := p.Header() + " " + p.Type
		if !p.Durable || p.AutoDelete || p.Internal || p.Exclusive {
			line += fmt.Sprintf(" durable=%t auto-delete=%t internal=%t exclusive=%t", p.Durable, p.AutoDelete, p.Internal, p.Exclusive)
		}
		add(p.Origin, line, p.Args)
	}
	for _, l := range plan.Links {
		add(l.Origin, l.Source+" -> "+l.To.Header()+" "+l.Key, l.Args)
	}
	return ladder, others
}

func TestQueuesAndExchanges(t *testing.T) {
	t.Parallel()
	_, today := declared(t,
		topology.Exchange("shop", topology.Topic).Delayed(delay.Ladder()),
		topology.WorkQueue("work"),
		topology.Queue("classic").Classic().Delayed(delay.Ladder(delay.Name("billing"), delay.Step(time.Hour), delay.Max(2*time.Hour))),
		topology.Queue("chained").Delayed(delay.Fixed(90*time.Second)),
		topology.Exchange("plugged", topology.Direct).Delayed(delay.Plugin()),
	)
	sameLines(t, strings.Split(sample(t, "topology.txt"), "\n"), today)

	long := strings.Repeat("q", 200)
	require.Equal(t, "warren.v1.into."+long[:140]+"~ff550476527be4d27b596094", route.Into(long), frozen)
}

// The ladder has hundreds of bindings, so its sample is the rule that version 1 follows.
func TestDefaultLadder(t *testing.T) {
	t.Parallel()
	const (
		exchange = `exchange:warren.v1.%s topic alternate-exchange="warren.parked"`
		queue    = `queue:warren.v1.wait.%s x-dead-letter-exchange="warren.v1.after.%s" x-dead-letter-strategy="at-least-once" ` +
			`x-delivery-limit=2000000000 x-message-ttl=%d x-overflow="reject-publish" x-queue-type="quorum"`
		day = 86_400_000
	)
	v1 := []string{"exchange:warren.v1.start topic", fmt.Sprintf(exchange, "end")}
	sources := map[string]string{"start": "start"}
	for _, level := range []struct {
		unit           string
		size, ms, most int64
	}{
		{"d", 1000, day, 3}, {"d", 100, day, 9}, {"d", 10, day, 9}, {"d", 1, day, 9}, {"h", 6, 3_600_000, 3}, {"h", 1, 3_600_000, 5},
		{"m", 10, 60_000, 5}, {"m", 1, 60_000, 9}, {"s", 10, 1000, 5}, {"s", 1, 1000, 9}, {"ms", 100, 1, 9}, {"ms", 10, 1, 9},
	} {
		name := fmt.Sprint(level.size, level.unit)
		v1 = append(v1, fmt.Sprintf(exchange, "after."+name), fmt.Sprintf("warren.v1.after.%s -> exchange:warren.v1.end ~w~%[1]s~end.#", name))
		for n := level.size; n <= level.most*level.size; n += level.size {
			wait := fmt.Sprint(n, level.unit)
			v1 = append(v1, fmt.Sprintf(queue, wait, name, n*level.ms))
			for word, source := range sources {
				v1 = append(v1, fmt.Sprintf("warren.v1.%s -> queue:warren.v1.wait.%s ~w~%s~%[2]s.#", source, wait, word))
			}
		}
		sources[name] = "after." + name
	}
	today, _ := declared(t, topology.WorkQueue("work"))
	sameLines(t, v1, today)
}
