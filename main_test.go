package warren_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/warren/warren"
	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/proxy"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/warrentest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// journal is a log that a test can search.
type journal struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(j, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (j *journal) await(t *testing.T, text string) {
	t.Helper()
	await.Until(t, "the log to say "+text, func() bool { return strings.Contains(j.String(), text) })
}

// fragile is a rig whose Conn goes through link, while its plain client does not.
type fragile struct {
	*rig.Rig
	link *proxy.Proxy
	log  journal
}

func newFragile(t *testing.T, cfg warren.Config) *fragile {
	f := &fragile{Rig: rig.New(t)}
	f.Must(f.Conn.Close())
	f.link = proxy.New(t, f.URL)
	cfg.Logger = f.log.logger()
	f.Conn = dial(t, f.link.URL, cfg)
	return f
}

// interrupt cuts the link, runs meanwhile, and waits until the connection is back.
func (f *fragile) interrupt(meanwhile func()) {
	f.link.Cut()
	awaitDown(f.T, f.Conn)
	meanwhile()
	f.link.Restore()
	awaitHealthy(f.T, f.Conn)
}

func awaitDown(t testing.TB, conn *warren.Conn) {
	t.Helper()
	await.Until(t, "both links to be down", func() bool {
		health := fmt.Sprint(conn.Health())
		return strings.Contains(health, "publishing link") && strings.Contains(health, "consuming link")
	})
}

func awaitHealthy(t testing.TB, conn *warren.Conn) {
	t.Helper()
	await.Until(t, "Health to be nil", func() bool { return conn.Health() == nil })
}

func dial(t *testing.T, url string, cfg warren.Config) *warren.Conn {
	t.Helper()
	return (&rig.Rig{T: t, Broker: &warrentest.Broker{URL: url}}).Dial(cfg)
}

// patient returns a context that only a failing test uses up.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), await.Timeout)
	t.Cleanup(cancel)
	return ctx
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}
