// Package rabbit starts real RabbitMQ brokers for tests: a local node or cluster that a test may
// kill, freeze and restart, or, with Provide, whichever kind of broker this machine can give.
package rabbit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const delayPlugin = "rabbitmq_delayed_message_exchange"

// Config adjusts a broker. The zero value is a stock broker with the management and
// consistent-hash plugins, the account guest:guest, and quickly refreshed statistics.
type Config struct {
	// Conf holds extra rabbitmq.conf lines. They win over the defaults.
	Conf []string
	// Advanced is the content of advanced.config.
	Advanced string
	// Enable names more plugins to enable.
	Enable []string
	// Plugins is a folder of extra plugins; the default is WARREN_TEST_PLUGINS.
	// The delayed-message plugin is enabled when it is there.
	Plugins string
	// Home is the conda prefix that a local node runs from. The default is WARREN_TEST_RABBITMQ_HOME,
	// else the installation found on PATH, in Debian's place or in the install cache.
	Home string
	// OnDisk keeps a local node's data on a real disk, where a RAM disk would flatter a benchmark.
	OnDisk bool
	// Image is the container image that Provide runs; the default is WARREN_TEST_IMAGE, else DefaultImage.
	Image string
}

// conf returns rabbitmq.conf: the common defaults, then the given lines, then the caller's.
func (c Config) conf(lines ...string) string {
	all := append([]string{"collect_statistics_interval = 500"}, lines...)
	return strings.Join(append(all, c.Conf...), "\n") + "\n"
}

// plugins lists the plugins to enable, and the extra folder with its content.
type plugins struct {
	enable  []string
	dir     string
	entries []string
}

func (c Config) plugins() (plugins, error) {
	p := plugins{enable: append([]string{"rabbitmq_management", "rabbitmq_consistent_hash_exchange"}, c.Enable...)}
	dir := cmp.Or(c.Plugins, os.Getenv("WARREN_TEST_PLUGINS"))
	if dir == "" {
		return p, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return p, fmt.Errorf("read the plugins folder: %w", err)
	}
	for _, entry := range entries {
		p.entries = append(p.entries, entry.Name())
		if strings.HasPrefix(entry.Name(), delayPlugin) {
			p.enable = append(p.enable, delayPlugin)
		}
	}
	p.dir, err = filepath.Abs(dir)
	return p, err
}
