package rabbit

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestBadSettingsAreNamed(t *testing.T) {
	for _, c := range []struct{ variable, value, want string }{
		{"WARREN_TEST_URL", "amqp://broker.invalid", "WARREN_TEST_MANAGEMENT_URL"},
		{"WARREN_TEST_SOURCE", "docker", "container or local"},
		{"WARREN_TEST_PLUGINS", filepath.Join(t.TempDir(), "missing"), "WARREN_TEST_PLUGINS"},
		{"WARREN_TEST_RABBITMQ_HOME", t.TempDir(), "WARREN_TEST_RABBITMQ_HOME"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv("WARREN_TEST_URL", "")
			t.Setenv("WARREN_TEST_MANAGEMENT_URL", "")
			t.Setenv("WARREN_TEST_SOURCE", "local")
			t.Setenv(c.variable, c.value)
			if _, _, err := Provide(t.Context(), Config{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestDelayPluginIsEnabledOnlyOnItsOwnSeries(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		plugin, broker string
		want           bool
	}{
		{delayPlugin + "-4.2.0.ez", "rabbit-4.2.5", true},
		{delayPlugin + "-v4.0.7.ez", "rabbit-4.0.9.ez", true},
		{delayPlugin, "rabbit-4.2.5", true},
		{delayPlugin + "-4.2.0", "rabbit-3.13.7", false},
		{delayPlugin + "-3.1.0.ez", "rabbit-3.10.8", false},
		{"another_plugin-4.2.0.ez", "rabbit-4.2.5", false},
	} {
		p, err := Config{Plugins: folderWith(t, c.plugin)}.plugins()
		must(t, err)
		if _, enable := p.local(folderWith(t, c.broker)); slices.Contains(enable, delayPlugin) != c.want {
			t.Errorf("%s on %s enables %v", c.plugin, c.broker, enable)
		}
	}
}

func folderWith(t *testing.T, name string) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
