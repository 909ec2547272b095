package file_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/warren/warren/delay"
	"github.com/warren/warren/internal/box"
	"github.com/warren/warren/internal/spec"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
)

// plan lists the declarations of parts, without their lines.
func plan(t require.TestingT, parts ...topology.Part) map[string]string {
	p, err := spec.Expand(box.Open(topology.Group(parts...)))
	require.NoError(t, err)
	all := map[string]string{}
	for _, piece := range p.Pieces {
		piece.Where = ""
		all[piece.Header()] = fmt.Sprintf("%#v", piece)
	}
	for _, link := range p.Links {
		all[link.ID()] = string(link.Role)
	}
	return all
}

func read(t require.TestingT, text string) *file.File {
	f, err := file.Read("f", strings.NewReader(text))
	require.NoError(t, err, text)
	return f
}

func fixture(t testing.TB, name string) string {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return string(data)
}

func TestFileSaysWhatTheBuildersSay(t *testing.T) {
	rest := topology.Exchange("rest", topology.Fanout).Transient().AutoDelete()
	in := topology.Exchange("in", topology.Topic).Alternate(rest).
		Delayed(delay.Ladder(delay.Name("billing"), delay.Max(2*time.Hour), delay.Step(time.Second)))
	sorted := topology.Exchange("sorted", topology.Headers).Internal().Arg("note", "a/b 🐇").Bind(in, "#", "1.10")
	orders := topology.WorkQueue("注文").Delayed(delay.Plugin()).DeliveryLimit(5).SingleActiveConsumer()
	small := topology.Queue("007").MaxLength(20).Overflow(topology.DropHead).MaxBytes(1024).MaxPriority(9).TTL(36*time.Hour).
		Expires(168*time.Hour).DeadLetterQueue(orders).BindHeaders(sorted, topology.MatchAny, map[string]any{"zip": "01234", "n": 1, "ok": true})

	f := read(t, fixture(t, "everything.yaml"))
	require.Equal(t, plan(t, small, topology.ExistingExchange("theirs").Delayed(delay.Fixed(30*time.Minute, 168*time.Hour)),
		topology.Queue("no").Exact().Classic().DeadLetter(rest).DeadLetterKey("true")), plan(t, f))
	require.Equal(t, []file.Policy{{
		Name: "short", Pattern: "^007$", ApplyTo: "queues", Priority: 2, Definition: map[string]any{"message-ttl": int64(60000)}, Where: "f:27",
	}}, f.Policies)

	picked, err := f.Queue("007")
	require.NoError(t, err)
	require.Equal(t, plan(t, small), plan(t, picked), "a queue brings what it refers to")
	_, err = f.Exchange("sortd")
	require.ErrorContains(t, err, `did you mean "sorted"`)
}

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	for _, name := range []string{"everything.yaml", "definitions.json"} {
		clean := fixture(t, name)
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
		require.NoError(t, err)
		for _, text := range []string{"\ufeff" + clean, utf16, strings.ReplaceAll(clean, "\n", "\r\n")} {
			require.Equal(t, read(t, clean), read(t, text))
		}
	}
	require.Equal(t, plan(t, topology.Queue("a/🐇")), plan(t, read(t, "{\n\t\"queues\": [\n\t\t{\"name\": \"a\\/\\ud83d\\udc07\"}]}")))
	require.Equal(t, plan(t, topology.Queue("a").MaxLength(5)), plan(t, read(t, `{"queues": [{"name": "a", "arguments": {"x-max-length": 5.0}}]}`)))
	require.Equal(t, plan(t, topology.Queue("a")), plan(t, read(t, "---\nqueues: [{name: a}]\n---\n")))
}

func TestBadFilesNameTheLineAndTheCause(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	for _, c := range [][]string{
		{"# nothing\n", "f: the file is empty"},
		{"queues: []\n---\nqueues: []", "f:2: a second YAML document"},
		{"queues:\n- name: a\n  name: b", `f:3: "name" is set twice, first on line 2`},
		{"{\"queues\": [],\n\"queues\": []}", `f:2: "queues" is set twice`},
		{
			"queues:\n- nime: a\n  maxLength: 1\n  ttl: 10\n  delay: lader", `f:2: a queue has no field "nime": did you mean "name"?`,
			`f:3: a queue has no field "maxLength": did you mean "max_length"?`, "needs a unit", `f:5: "delay" is "lader": did you mean "ladder"?`,
		},
		{"exchanges: [{name: a, type: topci}]", `did you mean "topic"?`},
		{"queues:\n- name: a\n  bindings:\n  - exchange: x\n    key: #\n", `f:5: "key" is without a value`},
		{"queues: [{name: a, max_length: 10.000}]", "whole number"},
		{"queues: [{name: a, ttl: 1s, arguments: {x-message-ttl: 5}}]", "another field has set"},
		{"exchanges: [{name: a, type: ｔｏｐｉｃ}]", `did you mean "topic"?`},
		{"queues: [{name: a, bindings: [{exchange: x, key: [a, b]}]}]", `call the field "keys"`},
		{"queues:\n- name:\u00a0a\n  ttl: 1s", "f:2: invalid YAML (mapping values are not allowed in this context): replace the no-break"},
		{"queues: [a]", `a queue is "a"`},
		{"queues:\n\t- name: a", "f:2: invalid YAML"},
		{"queues:\n- name: caf\xe9", "f:2: this is neither UTF-8"},
		{`{"queues": [{"name": "a", "vhost": "/", "work": true}]}`, "belongs to warren's format"},
		{`{"queues": [{"name": "a", "vhost": "/", "durible": true}]}`, `did you mean "durable"?`},
		{bomb, "aliases expand to more than 1000000"},
		{"queues: &a [*a]", "inside its own anchor"},
		{strings.Repeat(" ", 16<<20+1), "over 16 MiB"},
	} {
		_, err := file.Read("f", strings.NewReader(c[0]))
		var problems file.Problems
		require.ErrorAs(t, err, &problems, c[1])
		require.Len(t, problems, len(c)-1)
		for i, want := range c[1:] {
			require.ErrorContains(t, problems[i], want)
		}
	}
}

func TestYAMLSyntaxErrorsNameTheirLine(t *testing.T) {
	const head, tail = "queues:\n  - name: a\n  - name: b\n", "\n\n# more\n  - name: y\n  - name: z\n"
	for line, fix := range map[string]string{
		"   ttl: 1s":                    "line it up",
		"      ttl: 1s":                 "line it up",
		"    ttl 1s":                    "name: value",
		"\tttl: 1s":                     "not tabs",
		"    <<: *gone":                 "define the anchor",
		"    bindings: [{key: *.paid}]": "begins with a sign",
		"    dead_letter: {queue: a":    "close the bracket",
		`    type: "classic`:            "close the quote",
		`    type: "^a\.b"`:             "single quotes",
		"    type: a\x1bb":              "remove them",
		"```":                           "Markdown fence",
	} {
		_, err := file.Read("f", strings.NewReader(head+line+tail))
		require.ErrorContains(t, err, "f:4: invalid YAML", line)
		require.ErrorContains(t, err, fix, line)
	}
	for _, text := range []string{"```yaml\n" + head, "a: b: c\n" + head, "a: 'b\n" + head, "a: " + strings.Repeat("[", 20_000)} {
		_, err := file.Read("f", strings.NewReader(text))
		require.ErrorContains(t, err, "f:1: invalid YAML")
	}
}

func TestDefinitionsKeepTheirArgumentsAndListTheRest(t *testing.T) {
	f := read(t, fixture(t, "definitions.json"))
	in := topology.Exchange("in", topology.Topic)
	require.Equal(t, plan(t, topology.Queue("plain").Exact().MaxLength(5).Bind(in, "a.*"), topology.Queue("replicated").Exact().Quorum(),
		topology.ExistingExchange("amq.topic").Bind(in, "#")), plan(t, f))
	require.Len(t, f.Policies, 1)

	moved, err := f.ForVhost("test")
	require.NoError(t, err)
	require.Equal(t, plan(t, f), plan(t, moved))
	require.Equal(t, `[users ("app") the creation and settings of vhosts ("shop") the vhost name "shop" (its contents go to vhost "test")]`,
		fmt.Sprint(moved.Skipped))
}

func TestOneOfSeveralVhostsMustBePicked(t *testing.T) {
	f := read(t, `{"queues": [{"name": "a", "vhost": "one"}, {"name": "b", "vhost": "two"}]}`)
	require.ErrorContains(t, topology.Validate(f), "several vhosts")
	_, err := f.ForVhost("three")
	require.ErrorContains(t, err, `"one", "two"`)
	two, err := f.ForVhost("two")
	require.NoError(t, err)
	require.Equal(t, plan(t, topology.Queue("b").Exact()), plan(t, two))
	require.Contains(t, two.Skipped[0].Text, `"one"`)
}

func TestBindingToAnUndescribedQueueReadsButIsInvalid(t *testing.T) {
	f := read(t, "{\"bindings\": [\n"+`{"source": "amq.topic", "destination": "gone", "destination_type": "queue"}]}`)
	require.ErrorContains(t, topology.Validate(f), `f:2: queue "gone"`)
}
