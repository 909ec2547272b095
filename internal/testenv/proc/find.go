package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// ErrNotInstalled means that a server's program is nowhere on this machine.
var ErrNotInstalled = errors.New("not installed")

// CacheDir is where internal/testenv/install.sh puts servers, one prefix each. Root's is outside its home,
// which the account that runs PostgreSQL cannot enter.
func CacheDir() string {
	if dir := os.Getenv("WARREN_TEST_CACHE"); dir != "" {
		return dir
	}
	home, err := os.UserHomeDir()
	if err != nil || os.Geteuid() == 0 {
		return "/var/cache/warren"
	}
	return filepath.Join(home, ".cache", "warren")
}

// Find returns the path of program: on PATH, else in a folder that matches the pattern system,
// else in the install cache. Among several versions it takes the last by name.
func Find(program, system string) (string, error) {
	if path, err := exec.LookPath(program); err == nil {
		return path, nil
	}
	for _, dir := range []string{system, filepath.Join(CacheDir(), "*", "bin")} {
		if paths, _ := filepath.Glob(filepath.Join(dir, program)); len(paths) > 0 {
			return slices.Max(paths), nil
		}
	}
	return "", fmt.Errorf("%s is %w", program, ErrNotInstalled)
}
