package inspect_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func read(t testing.TB, text string) *file.File {
	f, err := file.Read("f", strings.NewReader(text))
	require.NoError(t, err)
	return f
}

func TestLint(t *testing.T) {
	const (
		direct = "exchanges: [{name: x, type: direct}]\n"
		work   = "queues: [{name: a, work: true}]\npolicies:\n"
		broad  = work + "- {name: p, pattern: '^(?!amq\\.)', definition: {message-ttl: 1h}}\n"
	)
	for name, c := range map[string][]string{
		"binding from nothing": {"queues:\n- name: a\n  bindings:\n  - {exchange: x}", "4 error invalid"},
		"each vhost":           {`{"bindings": [{"vhost": "a", "source": "amq.topic", "destination": "q", "destination_type": "queue"}], "queues": [{"vhost": "b", "name": "q"}]}`, "1 error invalid"},
		"cycle of expiries":    {"queues:\n- {name: a, ttl: 1s, dead_letter: {queue: b}}\n- {name: b, ttl: 1s, dead_letter: {queue: a}}", "2 error cycle"},
		"cycle on the own key": {direct + "queues: [{name: a, ttl: 1s, dead_letter: {exchange: x}, bindings: [{exchange: x, key: k}]}]", "2 error cycle"},
		"cycle by a limit":     {"queues:\n- {name: a, delivery_limit: 5, dead_letter: {queue: b}}\n- {name: b, ttl: 1s, dead_letter: {queue: a}}", "2 warning cycle"},
		"loop by rejection":    {"queues:\n- {name: a, type: classic, dead_letter: {queue: b}}\n- {name: b, ttl: 1s, dead_letter: {queue: a}}"},
		"cycle by a policy": {
			"queues: [{name: a, type: classic, dead_letter: {queue: a}}]\npolicies: [{name: p, pattern: a, definition: {message-ttl: 5}}]", "1 error cycle",
		},
		"shared exchange":        {direct + "queues:\n- {name: a, ttl: 1s, dead_letter: {exchange: x, key: b}, bindings: [{exchange: x, key: a}]}\n- {name: b, bindings: [{exchange: x, key: b}]}"},
		"no dead exchange":       {"queues: [{name: a, dead_letter: {exchange: x}}]", "1 error dead-end"},
		"no dead queue":          {"queues: [{name: a, dead_letter: {queue: b}}]", "1 error dead-end"},
		"unbound dead key":       {direct + "queues: [{name: a, dead_letter: {exchange: x, key: k}}]", "2 error dead-end"},
		"unbound own key":        {direct + "queues:\n- {name: a, dead_letter: {exchange: x}, bindings: [{exchange: amq.topic, key: k}]}\n- {name: b, bindings: [{exchange: x, key: j}]}", "3 warning dead-end"},
		"someone else's":         {"exchanges: [{name: x, existing: true}]\nqueues: [{name: a, dead_letter: {exchange: x, key: k}}]"},
		"limit that deletes":     {"queues: [{name: a, type: quorum, exact: true}]", "1 warning dead-end"},
		"no alternate":           {"exchanges: [{name: x, type: direct, alternate: y}]", "1 error binding"},
		"wildcard on direct":     {direct + "queues: [{name: a, bindings: [{exchange: x, key: 'a.*'}]}]", "2 warning binding"},
		"x- headers":             {"queues: [{name: a, bindings: [{exchange: amq.match, headers: {x-a: 1}}]}]", "1 warning binding"},
		"misspelt argument":      {"queues: [{name: a, arguments: {message-ttl: 1}}]", "1 warning argument"},
		"stream argument":        {"queues: [{name: a, arguments: {x-max-age: 1D}}]", "1 error invalid"},
		"refused argument":       {"queues: [{name: a, type: quorum, max_priority: 1}]", "1 error invalid"},
		"transient":              {"exchanges: [{name: x, type: direct, durable: false}]\nqueues: [{name: a, durable: false}]", "1 warning restart", "2 warning restart"},
		"broad policy":           {broad, "3 error policy", "3 error policy"},
		"shielded policy":        {broad + `- {name: warren, pattern: '(^|\.)warren\.v1\.|^warren\.parked$|\.dead$', priority: 1, definition: {overflow: reject-publish}}`},
		"classic queues' policy": {work + "- {name: p, pattern: '', apply_to: classic_queues, definition: {expires: 1h}}"},
		"skipped policy":         {work + "- {name: p, pattern: '', definition: {expires: 1h, queue-mode: lazy}}", "3 warning policy"},
		"glob for a pattern":     {work + "- {name: p, pattern: '*', definition: {expires: 1h}}", "3 error policy"},
		"back-reference":         {work + `- {name: p, pattern: '(a)\1', definition: {expires: 1h}}`, "3 warning policy"},
		"misspelt policy key":    {work + "- {name: p, pattern: ^a$, definition: {x-message-ttl: 1, max_length: 1}}", "3 error policy", "3 error policy"},
		"argument in a policy":   {work + "- {name: p, pattern: ^b$, definition: {max-priority: 1}}", "3 error policy"},
		"bad policy value":       {work + "- {name: p, pattern: ^a$, definition: {max-length: '5'}}", "3 error policy"},
		"mirroring policy":       {work + "- {name: p, pattern: ^b$, definition: {ha-mode: all}}", "3 warning policy"},
		"bad pattern":            {work + "- {name: p, pattern: '(', definition: {expires: 1h}}", "3 error policy"},
	} {
		findings := inspect.Lint(read(t, c[0]))
		got := []string{}
		for _, f := range findings {
			got = append(got, fmt.Sprint(f.Line, " ", f.Severity, " ", f.Rule))
			require.Equal(t, "f", f.File)
			require.NotEmpty(t, f.Fix)
		}
		require.Equal(t, c[1:], got, "%s: %v", name, findings)
	}
}

func BenchmarkLint2000Queues(b *testing.B) {
	var text strings.Builder
	text.WriteString("exchanges: [{name: x, type: topic, delay: ladder}]\npolicies: [{name: p, pattern: ^q, definition: {message-ttl: 1h}}]\nqueues:\n")
	for i := range 2000 {
		fmt.Fprintf(&text, "- {name: q%d, work: true, dead_letter: {exchange: x, key: a.%d}, bindings: [{exchange: x, keys: ['*.%[1]d', '#.b.%[1]d']}]}\n", i, (i+1)%2000)
	}
	for b.Loop() {
		require.Equal(b, 2, inspect.Lint(read(b, text.String())).Errors(), "the cycle, and the TTL on the dead queues")
	}
}

// Each topology has a blank, to be filled with a mistake or with its correction.
func TestLintTellsAMistakeFromItsCorrection(t *testing.T) {
	const loop = `
exchanges: [{name: jobs, type: direct}, {name: retry, type: direct}]
queues:
- {name: wait, ttl: 5s, dead_letter: {exchange: jobs}, bindings: [{exchange: retry, key: job}]}
- {name: work, dead_letter: {exchange: retry}, bindings: [{exchange: jobs, key: job}], %s}`
	for _, c := range []struct{ text, mistake, correction, want string }{
		{loop, "ttl: 1m", "type: classic", "error cycle"},
		{loop, "max_length: 9", "", "error cycle"},
		{loop, "delivery_limit: 3", "type: quorum", "warning cycle"},
		{
			"queues: [{name: a, ttl: 1s, dead_letter: {%s}, bindings: [{exchange: amq.match, headers: {n: 1}}]}, {name: b}]",
			"exchange: amq.match", "queue: b", "error cycle",
		},
		{
			"exchanges: [{name: x, type: topic}]\nqueues: [{name: a, dead_letter: {exchange: x, key: a.b}}, {name: b, bindings: [{exchange: x, key: '%s'}]}]",
			"*", "#", "error dead-end",
		},
		{
			"exchanges: [{name: x, type: direct}]\nqueues: [{name: a, dead_letter: {exchange: x}}, {name: b, bindings: [{exchange: x, key: %s}]}]",
			"b", "a", "warning dead-end",
		},
		{"exchanges: [{name: shop, type: topic}]\nqueues: [{name: a, bindings: [{exchange: %s}]}]", "shpo", "shop", "error invalid"},
		{"queues:\n- name: a\n  bindings:\n  - exchange: amq.topic\n    key: %s", "“a.b”", `"a.b"`, "warning binding"},
		{"queues:\n- name: %s", "${QUEUE}", "l’été", "warning name"},
		{"queues: [{name: a, type: %s, arguments: {x-queue-version: 2}}]", "quorum", "classic", "error invalid"},
		{"queues: [{name: a, arguments: {x-single-active-consumer: %s}}]", "'true'", "true", "error invalid"},
		{"queues: [{name: a, type: %s, arguments: {x-consumer-timeout: 60000}}]", "classic", "quorum", "warning argument"},
		{`{"queues": [{"name": "a", "vhost": "/", "arguments": {"x-delivery-limit": -1%s}}]}`, "", `, "x-queue-type": "quorum"`, "warning argument"},
		{"queues: [{name: a, durable: %s}]", "false", "true", "warning restart"},
	} {
		findings := inspect.Lint(read(t, fmt.Sprintf(c.text, c.mistake)))
		require.Len(t, findings, 1, c)
		require.Equal(t, c.want, fmt.Sprint(findings[0].Severity, " ", findings[0].Rule), c)
		require.Empty(t, inspect.Lint(read(t, fmt.Sprintf(c.text, c.correction))), c)
	}
}
