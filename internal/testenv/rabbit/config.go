// Package rabbit starts real RabbitMQ brokers for tests: a local node or cluster that a test may
// kill, freeze and restart, or, with Provide, whichever kind of broker this machine can give.
package rabbit

import "strings"

// Config adjusts a broker. The zero value is a stock broker with the management and
// consistent-hash plugins, the account guest:guest, and quickly refreshed statistics.
type Config struct {
	// Conf holds extra rabbitmq.conf lines. They win over the defaults. The log level must stay
	// at info or debug, since the log tells when a node is up.
	Conf []string
	// Advanced is the content of advanced.config.
	Advanced string
	// Enable names more plugins to enable.
	Enable []string
	// Plugins is a folder of extra plugins; the default is WARREN_TEST_PLUGINS.
	// The delayed-message plugin is enabled when it is there and is built for the broker's release series.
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
