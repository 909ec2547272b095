package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/publisher"
)

const (
	clock      = "warren, clock ladder"
	chain      = "warren, fixed chain"
	theBinary  = "binary ladder"
	thePlugin  = "the plugin"
	burstDelay = 7 * time.Second
)

func delayRows(plugin bool) []row {
	field := func(work func(*trial, delayer) float64, more ...contender) []contender {
		enter := func(name string, setUp func(*trial) delayer) contender {
			return contender{name: name, trial: func(t *trial) float64 { return work(t, setUp(t)) }}
		}
		all := append([]contender{enter(clock, warrenDelayer(delay.Ladder()))}, more...)
		if all = append(all, enter(theBinary, binaryDelayer)); plugin {
			all = append(all, enter(thePlugin, pluginDelayer))
		}
		return all
	}
	lateness := func(perSecond int, target float64) row {
		return row{
			name: fmt.Sprintf("Lateness of random delays, %d a second", perSecond), unit: "ms at p99", slow: true,
			load:       load{messages: 8 * perSecond, size: usualBytes},
			contenders: field(func(t *trial, d delayer) float64 { return steady(t, d, perSecond, 15*time.Second) }),
			ratios:     []ratio{{clock, theBinary, 0, target}},
		}
	}
	fixed := contender{name: chain, trial: func(t *trial) float64 { return burst(t, warrenDelayer(delay.Fixed(burstDelay))(t)) }}
	const empty, loaded = "an empty ladder", "a million pending"
	return []row{lateness(500, 1.0/40), lateness(2000, 1.0/5), {
		name: "A burst of 50,000 with one 7 s delay", unit: "s beyond the delay", slow: true, load: load{messages: 50_000, size: usualBytes},
		contenders: field(burst, fixed), ratios: []ratio{{chain, theBinary, 0, 0.5}, {clock, theBinary, 0, 0.8}},
	}, {
		name: "Short delays beside a million pending", unit: "ms at p99", once: true, load: load{messages: 1_000_000, size: usualBytes},
		contenders: []contender{{name: empty, trial: besidePending(0)}, {name: loaded, trial: besidePending(1)}},
		ratios:     []ratio{{loaded, empty, 0, 0}},
	}}
}

// timed sends the trial's messages, each when next returns its delay, and returns how late each was.
func timed(t *trial, d delayer, next func(i int) time.Duration) (late []time.Duration) {
	epoch := time.Now()
	t.together(func() {
		d.consume(func(body []byte) {
			late = append(late, time.Since(epoch)-time.Duration(binary.BigEndian.Uint64(body)))
		})
	}, func() {
		pipeline(t, func(i int) func() {
			wait, body := next(i), slices.Clone(t.body)
			binary.BigEndian.PutUint64(body, uint64(time.Since(epoch)+wait))
			return d.send(body, wait)
		}, func(confirmed func()) { confirmed() })
	})
	return late
}

func steady(t *trial, d delayer, perSecond int, longest time.Duration) float64 {
	random, began := rand.New(rand.NewPCG(t.seed, 1)), time.Now()
	return percentile(timed(t, d, func(i int) time.Duration {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(perSecond))))
		return time.Second + time.Duration(random.Int64N(int64(longest-time.Second)))
	}), 99)
}

func burst(t *trial, d delayer) float64 {
	began := time.Now()
	timed(t, d, func(int) time.Duration { return burstDelay })
	return (time.Since(began) - burstDelay).Seconds()
}

// besidePending first books a share of the trial's messages for days ahead, and prints the client's memory as it does.
func besidePending(share int) func(*trial) float64 {
	return func(t *trial) float64 {
		d, total := warrenDelayer(delay.Ladder())(t), t.messages*share
		conn := t.dial(t.url)
		for step := 1; step <= 4 && total > 0; step++ {
			t.messages = total / 4
			publishAll(t, conn, delayedExchange(delay.Ladder()), publisher.After(time.Duration(step)*24*time.Hour))
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			fmt.Printf("\n  client heap with %s pending: %.1f MiB", number(float64(step*t.messages)), float64(memory.HeapAlloc)/(1<<20))
		}
		t.messages = 5000
		return steady(t, d, 500, 3*time.Second)
	}
}
