package warrentest

import (
	"net/url"
	"strings"
	"testing"

	"github.com/warren/warren/internal/testenv/rabbit"
)

func TestBadEndpointsAreNamedWithoutThePassword(t *testing.T) {
	t.Parallel()
	b := New(t)
	stranger, err := url.Parse(b.ManagementURL)
	if err != nil {
		t.Fatal(err)
	}
	stranger.User = url.UserPassword("stranger", "s3cret")

	for name, c := range map[string]struct{ amqp, management, want string }{
		"no scheme":         {"user:s3cret@127.0.0.1", b.ManagementURL, "WARREN_TEST_URL"},
		"unescaped":         {"amqp://user:s3cret%@127.0.0.1", b.ManagementURL, "WARREN_TEST_URL"},
		"swapped":           {stranger.String(), b.URL, "WARREN_TEST_URL"},
		"management scheme": {b.URL, "amqp://user:s3cret@127.0.0.1", "WARREN_TEST_MANAGEMENT_URL"},
		"wrong password":    {b.URL, stranger.String(), "401"},
	} {
		_, err := connect(rabbit.Endpoint{URL: c.amqp, ManagementURL: c.management})
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want an error with %q and no password", name, err, c.want)
		}
	}
}

func TestEveryURLOfAClusterNamesTheVhost(t *testing.T) {
	t.Parallel()
	s, err := connect(rabbit.Endpoint{
		URL:           "amqp://app:p%40ss@one.invalid/other?heartbeat=5, amqps://two.invalid",
		ManagementURL: New(t).ManagementURL + "/",
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = "amqp://app:p%40ss@one.invalid/v?heartbeat=5,amqps://guest:guest@two.invalid/v"
	if got := s.vhostURL("v"); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
