package testenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/warren/warren/internal/testenv/container"
	"github.com/warren/warren/internal/testenv/proc"
)

const postgresURL = "postgres://postgres:postgres@%s/postgres?sslmode=disable"

// PostgresServer provides PostgreSQL. WARREN_TEST_POSTGRES_IMAGE names another container image.
var PostgresServer = &Database{
	Variable:     "WARREN_TEST_POSTGRES_URL",
	urlFormat:    postgresURL,
	unprivileged: true, // PostgreSQL refuses to run as root
	spec:         postgresSpec,
	startLocal:   startPostgres,
}

// Postgres returns the URL of a new, empty database, which is dropped when t ends.
// It fails the test when no server can be had.
func Postgres(t testing.TB) string {
	t.Helper()
	server := PostgresServer.shared(t)
	u, err := url.Parse(server)
	if err != nil || u.Scheme == "" {
		t.Fatalf("%s must look like postgres://user:password@host:5432/postgres", PostgresServer.Variable)
	}
	name := "warren_test_" + strings.ToLower(rand.Text())
	if err := execPostgres(context.Background(), server, "CREATE DATABASE "+name); err != nil {
		t.Fatalf("create a PostgreSQL database: %v", err)
	}
	t.Cleanup(func() {
		if err := execPostgres(context.Background(), server, "DROP DATABASE "+name+" WITH (FORCE)"); err != nil {
			t.Errorf("drop the PostgreSQL database %s: %v", name, err)
		}
	})
	u.Path = "/" + name
	return u.String()
}

func execPostgres(ctx context.Context, url, statement string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, statement).Close(), conn.Close(ctx))
}

func postgresSettings(onDisk bool) []string {
	return []string{"-c", "max_connections=500", "-c", "fsync=" + strconv.FormatBool(onDisk)}
}

func postgresSpec(onDisk bool) container.Spec {
	return container.Spec{
		Image:      cmp.Or(os.Getenv("WARREN_TEST_POSTGRES_IMAGE"), "postgres:17"),
		Cmd:        append([]string{"postgres"}, postgresSettings(onDisk)...),
		Env:        map[string]string{"POSTGRES_PASSWORD": "postgres"},
		Ports:      []string{"5432/tcp"},
		ReadyLog:   "database system is ready to accept connections",
		ReadyCount: 2, // the image starts a temporary server first
	}
}

func startPostgres(ctx context.Context, box *proc.Sandbox, port int, onDisk bool) error {
	initdb, err := proc.Find("initdb", "/usr/lib/postgresql/*/bin")
	if err != nil {
		return err
	}
	data := box.Path("data")
	if _, err := box.Run(ctx, nil, initdb, "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"); err != nil {
		return err
	}
	server, err := box.Start(nil, filepath.Join(filepath.Dir(initdb), "postgres"), append(postgresSettings(onDisk),
		"-D", data, "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-c", "unix_socket_directories=")...)
	if err != nil {
		return err
	}
	return server.Await(ctx, func(ctx context.Context) error {
		return execPostgres(ctx, fmt.Sprintf(postgresURL, proc.Addr(port)), "SELECT 1")
	})
}
