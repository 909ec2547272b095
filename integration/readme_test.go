package integration_test

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/warren/warren/internal/testenv/await"
	"github.com/warren/warren/internal/testenv/rig"
	"github.com/warren/warren/topology"
	"github.com/warren/warren/topology/file"
	"github.com/warren/warren/topology/inspect"
)

func readmeBlock(t *testing.T, language string) string {
	t.Helper()
	text, err := os.ReadFile("../README.md")
	if err != nil {
		t.Fatal(err)
	}
	blocks := regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(text, -1)
	if len(blocks) != 1 {
		t.Fatalf("the README has %d %s blocks, and the tests cover one", len(blocks), language)
	}
	return string(blocks[0][1])
}

func TestReadmeProgramHandlesItsTimeoutOnTheReadmeTopology(t *testing.T) {
	t.Parallel()
	r, dir := rig.New(t), t.TempDir()
	source, program := filepath.Join(dir, "main.go"), filepath.Join(dir, "shop")
	r.Must(os.WriteFile(source, []byte(readmeBlock(t, "go")), 0o600))
	goTool := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", args...).CombinedOutput()
		if err != nil {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
		return string(out)
	}
	goTool("build", "-o", program, source)
	light := regexp.MustCompile(`^(github.com/(warren/warren|rabbitmq/amqp091-go|cenkalti/backoff/v4)|golang.org/x/\w+)$`)
	for _, dep := range regexp.MustCompile(`\tdep\t(\S+)`).FindAllStringSubmatch(goTool("version", "-m", program), -1) {
		if !light.MatchString(dep[1]) {
			t.Errorf("a program that only publishes and consumes links %s", dep[1])
		}
	}

	f, err := file.Read("shop.yaml", strings.NewReader(readmeBlock(t, "yaml")))
	r.Must(err)
	r.Must(topology.Declare(t.Context(), r.Conn, f)) // the program must find no conflict with it

	cmd := exec.CommandContext(t.Context(), program)
	cmd.Env = append(os.Environ(), "WARREN_URL="+r.URL)
	logs, err := cmd.StderrPipe()
	r.Must(err)
	r.Must(cmd.Start())
	firstLine := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(logs).ReadString('\n')
		firstLine <- line
	}()
	r.AwaitReady("warren.v1.wait.30m", 1)
	r.Advance(30 * time.Minute)
	if line := await.Receive(t, firstLine); !strings.Contains(line, "cancelling order 1001") {
		t.Errorf("the program said %q", line)
	}
	r.Must(cmd.Process.Signal(os.Interrupt))
	r.Must(cmd.Wait())
}

func TestReadmeGraphIsTheOneThatItsFileDraws(t *testing.T) {
	t.Parallel()
	f, err := file.Read("shop.yaml", strings.NewReader(readmeBlock(t, "yaml")))
	if err != nil {
		t.Fatal(err)
	}
	drawn, err := inspect.Graph(f)
	if err != nil {
		t.Fatal(err)
	}
	if shown := readmeBlock(t, "mermaid"); shown != drawn {
		t.Errorf("the README shows\n%s\nbut the file draws\n%s", shown, drawn)
	}
}
