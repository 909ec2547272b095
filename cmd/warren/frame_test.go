package main

import (
	"net"
	"strings"
	"testing"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"
)

func TestEveryCommandHasExamples(t *testing.T) {
	t.Parallel()
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Runnable() && !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of %q has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(newApp().root())
}

func TestVersionAndCompletionNeedNoBroker(t *testing.T) {
	t.Parallel()
	c := offline(t)
	c.ok("version").prints("warren version ")
	c.ok("completion", "bash").prints("__start_warren")
	c.ok("__complete", "publish", "--idem").prints("--idempotency-key")
}

func TestMistakesOnTheCommandLineAreNamed(t *testing.T) {
	t.Parallel()
	c := offline(t)
	for args, want := range map[string]string{
		"pubish":                                 "publish",
		"publish x":                              "--exchange or --queue",
		"publish --queue q x":                    "WARREN_URL",
		"publish --queue q --after 30 x":         "needs a unit",
		"publish --queue q --at tomorrow x":      "RFC 3339",
		"publish --queue q --header colour x":    "name=value",
		"publish --queue q --exchange e x":       "one or the other",
		"publish --queue q two words":            "in quotes",
		"publish --jsonl orders.jsonl":           "< FILE",
		"consume":                                "QUEUE is missing",
		"consume q --count 0":                    "--count is 0",
		"consume q --exec=":                      "--exec is empty",
		"consume q --exec true --backoff 1s,5":   "needs a unit",
		"consume q --exec true --attempts minus": "--attempts",
	} {
		if r := c.run(strings.Fields(args)...).exits(1).says(want); r.stdout != "" {
			t.Errorf("want nothing on stdout; %s", r)
		}
	}
}

func TestSilentBrokerFailsAtTheConnectTimeoutWithoutShowingThePassword(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	url := "amqp://app:s3cret@" + silent.Addr().String() + "/"
	c := offline(t).withEnv("WARREN_URL="+url, "WARREN_MANAGEMENT_URL=http://app:s3cret@"+silent.Addr().String())
	c.run("consume", "q", "--connect-timeout", "200ms").exits(1).says("--connect-timeout", silent.Addr().String()).omits("s3cret")
	c.ok("consume", "--help").prints("WARREN_URL").omits("s3cret")
	c.run("consume", "q", url).exits(1).says("unexpected argument").omits("s3cret")
}

func TestTablesAlignInAnyScriptAndStayText(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	rows := [][]string{{"注文", "|"}, {"e\u0301te\u0301", "|"}, {"a\x1b[2J\n\u202e\xff", "|"}}
	if err := (&app{stdout: &out}).printTable([]string{"QUEUE", "|"}, rows); err != nil {
		t.Fatal(err)
	}
	const escaped = `a\x1b[2J\n\u202e\xff`
	if !strings.Contains(out.String(), escaped) {
		t.Errorf("want %s in\n%s", escaped, &out)
	}
	for line := range strings.Lines(out.String()) {
		if first, _, _ := strings.Cut(line, "|"); uniseg.StringWidth(first) != len(escaped)+2 {
			t.Errorf("%q is out of line in\n%s", line, &out)
		}
	}
}
