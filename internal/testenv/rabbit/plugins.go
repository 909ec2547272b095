package rabbit

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
)

const delayPlugin = "rabbitmq_delayed_message_exchange"

// The plugin's file name carries the broker series that it is built for, such as 4.2.
var delayPluginName = regexp.MustCompile(`^` + delayPlugin + `(?:-v?(\d+\.\d+\.))?`)

// plugins lists the plugins to enable, and the extra folder with its content.
type plugins struct {
	enable  []string
	dir     string
	entries []string
	// delayNeeds is a pattern that matches in a broker's own plugins folder when the delay plugin in
	// dir fits that broker; it is empty when dir has none. Brokers do not reliably check this
	// themselves: 3.13 loads a build for 4.2, and 3.10 fails to boot with it.
	delayNeeds string
}

func (c Config) plugins() (plugins, error) {
	p := plugins{enable: append([]string{"rabbitmq_management", "rabbitmq_consistent_hash_exchange"}, c.Enable...)}
	dir := cmp.Or(c.Plugins, os.Getenv("WARREN_TEST_PLUGINS"))
	if dir == "" {
		return p, nil
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return p, fmt.Errorf("read the plugins folder (check WARREN_TEST_PLUGINS): %w", err)
	}
	for _, entry := range entries {
		p.entries = append(p.entries, entry.Name())
		if match := delayPluginName.FindStringSubmatch(entry.Name()); match != nil {
			p.delayNeeds = "rabbit-" + match[1] + "*"
		}
	}
	p.dir, err = filepath.Abs(dir)
	return p, err
}

// local returns the folders to search and the plugins to enable, for a broker whose own are in builtIn.
func (p plugins) local(builtIn string) (path string, enable []string) {
	if p.dir == "" {
		return builtIn, p.enable
	}
	path = builtIn + ":" + p.dir
	if p.delayNeeds == "" {
		return path, p.enable
	}
	if fits, _ := filepath.Glob(filepath.Join(builtIn, p.delayNeeds)); len(fits) == 0 {
		return builtIn, p.enable
	}
	return path, append(slices.Clone(p.enable), delayPlugin)
}

// imagePlugins is where the official image keeps its plugins.
const imagePlugins = "/opt/rabbitmq/plugins/"

// enableCommand enables the plugins inside a running container.
func (p plugins) enableCommand() []string {
	script := `exec rabbitmq-plugins enable "$@"`
	if p.delayNeeds != "" {
		script = fmt.Sprintf(`ls %s%s >/dev/null 2>&1 && set -- "$@" %s; %s`, imagePlugins, p.delayNeeds, delayPlugin, script)
	}
	return append([]string{"sh", "-c", script, "sh"}, p.enable...)
}
