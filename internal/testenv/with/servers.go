package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/warren/warren/internal/testenv"
	"github.com/warren/warren/internal/testenv/proc"
	"github.com/warren/warren/internal/testenv/rabbit"
)

// servers holds what was asked for and, after start, how to reach and stop it.
type servers struct {
	broker          rabbit.Config
	ownBrokers      bool
	postgres, redis bool
	installer       string

	env   []string
	stops []func() error
}

// provider starts a server, and returns the variables that point at it.
type provider func(context.Context) (env []string, stop func() error, err error)

func (s *servers) start(ctx context.Context) error {
	broker := s.provideBroker
	if s.ownBrokers {
		broker = s.findBroker
	}
	err := s.add(ctx, "rabbitmq-server", broker)
	if err == nil && s.postgres {
		err = s.add(ctx, "postgresql", s.provideDatabase(testenv.PostgresServer))
	}
	if err == nil && s.redis {
		err = s.add(ctx, "redis-server", s.provideDatabase(testenv.RedisServer))
	}
	return err
}

// add provides one server, installing the package pkg first if that is what it takes.
func (s *servers) add(ctx context.Context, pkg string, provide provider) error {
	env, stop, err := provide(ctx)
	if errors.Is(err, proc.ErrNotInstalled) && s.installer != "" {
		log.Printf("this machine has no %s, and no container can stand in for it: installing one", pkg)
		install := exec.CommandContext(ctx, s.installer, pkg)
		install.Env = append(os.Environ(), "WARREN_TEST_CACHE="+proc.CacheDir())
		install.Stderr = os.Stderr
		if err := install.Run(); err != nil {
			return fmt.Errorf("install %s: %w", pkg, err)
		}
		env, stop, err = provide(ctx)
	}
	if err != nil {
		return err
	}
	s.env, s.stops = append(s.env, env...), append(s.stops, stop)
	return nil
}

func (s *servers) provideBroker(ctx context.Context) ([]string, func() error, error) {
	if os.Getenv("WARREN_TEST_URL") == "" {
		log.Print("starting RabbitMQ")
	}
	b, stop, err := rabbit.Provide(ctx, s.broker)
	return []string{
		"WARREN_TEST_URL=" + b.URL, "WARREN_TEST_MANAGEMENT_URL=" + b.ManagementURL,
		"WARREN_URL=" + b.URL, "WARREN_MANAGEMENT_URL=" + b.ManagementURL,
	}, stop, err
}

// findBroker starts nothing: it makes sure that the command can start local nodes.
func (s *servers) findBroker(context.Context) ([]string, func() error, error) {
	return nil, func() error { return nil }, rabbit.Installed(s.broker)
}

func (s *servers) provideDatabase(db *testenv.Database) provider {
	return func(ctx context.Context) ([]string, func() error, error) {
		url, stop, err := db.Provide(ctx, s.broker.OnDisk)
		return []string{db.Variable + "=" + url}, stop, err
	}
}

func (s *servers) stop() error {
	var errs []error
	for _, stop := range s.stops {
		errs = append(errs, stop())
	}
	return errors.Join(errs...)
}
