//go:build linux || darwin

package proc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"go.uber.org/goleak"

	"github.com/warren/warren/internal/testenv/await"
)

const fifoEnv = "WARREN_TEST_OWNER_FIFO"

func TestMain(m *testing.M) {
	if fifo := os.Getenv(fifoEnv); fifo != "" {
		own(fifo)
		return
	}
	goleak.VerifyTestMain(m)
}

// own plays a test process. Its server ignores SIGINT, has a child, and holds fifo open for as long
// as either lives. The line that own reads says how to end.
func own(fifo string) {
	box, err := NewSandbox(Options{})
	if err != nil {
		panic(err)
	}
	server, err := box.Start(nil, "sh", "-c", `trap '' INT; exec >"$0"; sleep 600 & pwd; wait`, fifo)
	if err != nil {
		panic(err)
	}
	var how string
	_, _ = fmt.Scanln(&how)
	switch how {
	case "close":
		err = box.Close()
	case "freeze":
		err = server.Freeze()
	case "panic":
		err = errors.New("a test panics")
	case "kill":
		err = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}
	if err != nil {
		panic(err)
	}
}

func TestNothingOutlivesTheOwner(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"close", "exit", "freeze", "panic", "kill"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			fifo := filepath.Join(t.TempDir(), "alive")
			must(t, syscall.Mkfifo(fifo, 0o600))
			cmd := exec.CommandContext(t.Context(), os.Args[0])
			cmd.Env = append(os.Environ(), fifoEnv+"="+fifo)
			stdin, err := cmd.StdinPipe()
			must(t, err)
			must(t, cmd.Start())
			alive, err := os.Open(fifo)
			must(t, err)
			defer alive.Close()
			dir, err := bufio.NewReader(alive).ReadString('\n')
			must(t, err)

			_, err = io.WriteString(stdin, how+"\n")
			must(t, err)
			if err := cmd.Wait(); (err != nil) != (how == "panic" || how == "kill") {
				t.Fatalf("the owner ended with: %v", err)
			}

			ended := make(chan error, 1)
			go func() { _, err := io.ReadAll(alive); ended <- err }()
			must(t, await.Receive(t, ended))
			await.Until(t, "the folder is removed", func() bool {
				_, err := os.Stat(strings.TrimSpace(dir))
				return errors.Is(err, fs.ErrNotExist)
			})
		})
	}
}

func TestAServerThatExitsWhileStartingIsReportedWithItsOutput(t *testing.T) {
	t.Parallel()
	server, err := sandbox(t).Start(nil, "sh", "-c", "echo bad config >&2")
	must(t, err)
	err = server.Await(t.Context(), func(context.Context) error { return errors.New("not yet") })
	if err == nil || !strings.Contains(err.Error(), "bad config") {
		t.Fatalf("got %v", err)
	}
}

func TestRunReportsOutputAndStatus(t *testing.T) {
	t.Parallel()
	out, err := sandbox(t).Run(t.Context(), []string{"WORD=hello"}, "sh", "-c", "echo $WORD; exit 3")
	if out != "hello\n" || err == nil || !strings.Contains(err.Error(), "exit status 3") {
		t.Fatalf("got %q, %v", out, err)
	}
}

func TestRunObeysItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := sandbox(t).Run(ctx, nil, "sleep", "600"); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func sandbox(t *testing.T) *Sandbox {
	t.Helper()
	box, err := NewSandbox(Options{})
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return box
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
