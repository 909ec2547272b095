package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// What consume printed may be the only copy of a message, and publish --jsonl has to read it.
func TestSavedLineKeepsItsForm(t *testing.T) {
	t.Parallel()
	const (
		frozen = "this is a stored format: a change needs a new version with a migration, see CONTRIBUTING.md"
		v1     = `{"body_base64":"/w==","exchange":"shop","key":"order.paid","id":"m","attempt":2,"headers":{"tenant":"a"},` +
			`"idempotency_key":"17","content_type":"image/png","content_encoding":"gzip","correlation_id":"c","reply_to":"r","type":"t",` +
			`"app_id":"app","user_id":"billing","priority":3,"expiration":"1m","timestamp":"2023-11-14T22:13:20Z","transient":true,` +
			`"redelivered":true,"due":"2023-11-14T22:13:20Z","dead":{"queue":"work","reason":"failed","error":"e","count":3,"time":"2023-11-14T22:13:20Z"}}`
	)
	line, body, err := parseLine([]byte(v1), messageLine{})
	require.NoError(t, err, frozen)
	var today strings.Builder
	require.NoError(t, line.print(&today, body))
	require.JSONEq(t, v1, today.String(), frozen)
}
