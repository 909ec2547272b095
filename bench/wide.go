package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/warren/warren/consumer"
)

func wideRows() []row {
	var rows []row
	for _, variant := range []struct {
		name string
		load load
	}{
		{"16 B", load{messages: 60_000, size: 16}},
		{"8 KiB", load{messages: 20_000, size: 8 << 10}},
		{"256 KiB", load{messages: 800, size: 256 << 10}},
		{"4 MiB", load{messages: 50, size: 4 << 20}},
		{"classic queue", load{messages: 80_000, size: usualBytes, classic: true}},
		{"TLS", load{messages: 60_000, size: usualBytes, network: network{tls: true}}},
		{"5 ms round trip", load{messages: 60_000, size: usualBytes, network: network{roundTrip: 5 * time.Millisecond}}},
		{"a million messages", load{messages: 1_000_000, size: usualBytes}},
	} {
		pair := func(name string, warren, tuned func(*trial) float64) row {
			return row{
				name: name + ", " + variant.name, unit: rate, load: variant.load, slow: true, once: variant.load.messages >= 1_000_000,
				contenders: []contender{{name: ours, trial: warren}, {name: theLimit, trial: tuned}}, ratios: []ratio{{of: ours, to: theLimit}},
			}
		}
		rows = append(rows, pair("Publish", publishAsync, limit.publishAsync), pair("Consume", consume(consumer.Config{}), limit.consume))
	}
	versus := func(name string, a, b contender) row {
		return row{
			name: name, unit: rate, load: load{messages: 100_000, size: usualBytes}, slow: true,
			contenders: []contender{a, b}, ratios: []ratio{{of: a.name, to: b.name}},
		}
	}
	const command, library = "the command", "the library"
	return append(rows,
		versus("Consume 20 queues on one connection", contender{name: "200 consumers", trial: manyConsumers(200)}, contender{name: "20 consumers", trial: manyConsumers(20)}),
		versus("Publish JSON lines", contender{name: command, trial: commandPublish}, contender{name: library, trial: publishAsync}),
		versus("Consume to JSON lines", contender{name: command, trial: commandConsume}, contender{name: library, trial: consume(consumer.Config{})}),
	)
}

// timeCommand builds the command, and returns the rate at which one run of it moves the trial's messages.
func timeCommand(t *trial, input []byte, args ...string) float64 {
	program := filepath.Join(t.tempDir(), "warren")
	run := func(cmd *exec.Cmd) {
		var complaints bytes.Buffer
		cmd.Stderr = &complaints
		if err := cmd.Run(); err != nil {
			t.check(fmt.Errorf("%s: %w: %s", cmd.Args[1], err, &complaints))
		}
	}
	run(exec.CommandContext(t.ctx, "go", "build", "-C", "..", "-o", program, "./cmd/warren"))
	cmd := exec.CommandContext(t.ctx, program, args...)
	cmd.Stdin, cmd.Env = bytes.NewReader(input), append(os.Environ(), "WARREN_URL="+t.url)
	began := time.Now()
	run(cmd)
	return perSecond(t.messages, began)
}

func commandPublish(t *trial) float64 {
	t.queue()
	line := fmt.Appendf(nil, "{\"body\":%q}\n", strings.Repeat("x", t.size))
	return timeCommand(t, bytes.Repeat(line, t.messages), "publish", "--jsonl", "--queue", queueName)
}

func commandConsume(t *trial) float64 {
	t.body = bytes.Repeat([]byte("x"), t.size)
	fill(t, t.queue())
	return timeCommand(t, nil, "consume", queueName, "--count", strconv.Itoa(t.messages))
}

func (t *trial) tempDir() string {
	dir := must(t, func() (string, error) { return os.MkdirTemp("", "warren-bench") })
	t.cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
