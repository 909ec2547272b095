package rabbit

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/warren/warren/internal/testenv/proc"
)

const debianScripts = "/usr/lib/rabbitmq/bin"

// installation is a RabbitMQ on this machine.
type installation struct {
	sbin   string // the broker's own scripts, never a packager's wrappers, which change user and folder
	erlang string // holds erl, escript and epmd
}

// Installed returns nil when local nodes can be started, and an error that wraps
// proc.ErrNotInstalled when the machine has no RabbitMQ.
func Installed(cfg Config) error {
	_, err := findInstallation(cfg.Home)
	return err
}

func findInstallation(home string) (installation, error) {
	if home = cmp.Or(home, os.Getenv("WARREN_TEST_RABBITMQ_HOME")); home != "" {
		in, err := installationBehind(filepath.Join(home, "bin"))
		if err != nil {
			return in, fmt.Errorf("WARREN_TEST_RABBITMQ_HOME must be a conda prefix with rabbitmq-server: %w", err)
		}
		return in, nil
	}
	server, err := proc.Find("rabbitmq-server", debianScripts)
	if err != nil {
		return installation{}, err
	}
	return installationBehind(filepath.Dir(server))
}

// installationBehind finds the real scripts behind the commands in bin.
func installationBehind(bin string) (installation, error) {
	bin, err := filepath.Abs(bin)
	if err != nil {
		return installation{}, err
	}
	candidates := []string{
		filepath.Join(bin, "..", "lib", "rabbitmq", "sbin"), // conda
		filepath.Join(bin, "..", "lib", "rabbitmq", "bin"),  // Debian and RPM
		bin, // the generic archive and Homebrew
	}
	i := slices.IndexFunc(candidates, func(dir string) bool { return exists(dir, "rabbitmq-env") })
	if i < 0 {
		return installation{}, fmt.Errorf("no RabbitMQ scripts in or beside %s", bin)
	}
	server, err := filepath.EvalSymlinks(filepath.Join(candidates[i], "rabbitmq-server"))
	if err != nil {
		return installation{}, err
	}
	in := installation{sbin: filepath.Dir(server), erlang: bin}
	if !exists(bin, "erl") {
		erl, err := exec.LookPath("erl")
		if err != nil {
			return in, fmt.Errorf("the RabbitMQ in %s needs Erlang: %w", bin, err)
		}
		in.erlang = filepath.Dir(erl)
	}
	return in, nil
}

func exists(dir, name string) bool {
	_, err := os.Stat(filepath.Join(dir, name))
	return err == nil
}
