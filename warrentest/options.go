package warrentest

// Option adjusts the broker that [New] returns.
type Option func(*options)

type options struct {
	source
	needsDelayPlugin bool
}

// source is what tests must agree on to share a broker.
type source struct{ image, plugins string }

// Image names the container image to run: the official RabbitMQ image, or one built on it.
// The default is WARREN_TEST_IMAGE, else rabbitmq:4.2.5-management. It has no effect when the
// broker is not a container.
func Image(name string) Option { return func(o *options) { o.image = name } }

// Plugins adds a folder of plugins to a broker that warrentest starts, and enables the
// delayed-message plugin if it is among them and is built for that broker's release series.
// The default is WARREN_TEST_PLUGINS.
func Plugins(dir string) Option { return func(o *options) { o.plugins = dir } }

// NeedsDelayPlugin skips the test, saying why, when the broker has no x-delayed-message exchange type.
func NeedsDelayPlugin() Option { return func(o *options) { o.needsDelayPlugin = true } }
