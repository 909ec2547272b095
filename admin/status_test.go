package admin

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestMissingStatisticsAreUnknownAndNotZero(t *testing.T) {
	t.Parallel()
	var queues []object
	err := json.Unmarshal([]byte(`[
		{"name": "orders", "type": "quorum", "arguments": []},
		{"name": "warren.parked", "type": "quorum", "messages": 0},
		{"name": "warren.v1.wait.1s", "type": "quorum", "arguments": {"x-message-ttl": 1000}},
		{"name": "warren.v1.wait.2s", "type": "quorum", "arguments": {"x-message-ttl": 2000},
		 "messages": 4, "messages_ready": 4, "messages_unacknowledged": 0, "messages_dlx": 0}
	]`), &queues)
	if err != nil {
		t.Fatal(err)
	}
	got := canonical(summarize(queues, nil))
	for _, want := range []string{`"ready":null`, `"consumers":null`, `"pending":null,"held":null,"parked":0,"dead":0`} {
		if !strings.Contains(got, want) {
			t.Errorf("no %s in %s", want, got)
		}
	}
}
