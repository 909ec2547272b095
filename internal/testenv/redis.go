package testenv

import (
	"cmp"
	"context"
	"os"
	"strconv"
	"testing"

	"github.com/warren/warren/internal/testenv/container"
	"github.com/warren/warren/internal/testenv/proc"
)

// RedisServer provides Redis. WARREN_TEST_REDIS_IMAGE names another container image.
var RedisServer = &Database{
	Variable:   "WARREN_TEST_REDIS_URL",
	urlFormat:  "redis://%s/0",
	spec:       redisSpec,
	startLocal: startRedis,
}

// Redis returns the URL of a Redis server, and fails the test when none can be had. Other tests
// use the same server at the same time: give keys a prefix of their own, and never flush it.
func Redis(t testing.TB) string {
	t.Helper()
	return RedisServer.shared(t)
}

func redisSpec(bool) container.Spec {
	return container.Spec{
		Image:      cmp.Or(os.Getenv("WARREN_TEST_REDIS_IMAGE"), "redis:8"),
		Ports:      []string{"6379/tcp"},
		ReadyLog:   "Ready to accept connections",
		ReadyCount: 1,
	}
}

func startRedis(ctx context.Context, box *proc.Sandbox, port int, _ bool) error {
	program, err := proc.Find("redis-server", "/usr/bin")
	if err != nil {
		return err
	}
	server, err := box.Start(nil, program, "--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--save", "")
	if err != nil {
		return err
	}
	return server.Await(ctx, proc.Listening(port))
}
