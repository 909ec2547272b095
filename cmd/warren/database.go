package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"
	_ "modernc.org/sqlite" // registers the driver

	"github.com/warren/warren/idempotency"
	"github.com/warren/warren/idempotency/redisstore"
	"github.com/warren/warren/idempotency/sqlstore"
)

// errDatabaseURL stands in for a parser's error, which may quote part of a password.
var errDatabaseURL = errors.New("the URL is malformed: check its port and parameters, and percent-encode / ? # % in the password")

// openDatabase opens a postgres:// URL, or an SQLite file, which it creates. The caller closes it.
func (a *app) openDatabase(ctx context.Context, where string) (db *sql.DB, err error) {
	switch scheme, _, isURL := strings.Cut(where, "://"); {
	case !isURL:
		// The timeout is short because an interrupt cannot end it. warren waits on by itself.
		if db, err = sql.Open("sqlite", "file:"+url.PathEscape(filepath.ToSlash(where))+"?_pragma=busy_timeout(50)"); err != nil {
			return nil, err
		}
	case scheme == "postgres" || scheme == "postgresql":
		cfg, err := pgx.ParseConfig(where)
		if err != nil {
			return nil, errDatabaseURL
		}
		db, where = stdlib.OpenDB(*cfg), "PostgreSQL"
	default:
		return nil, fmt.Errorf("%s:// is not supported: give an SQLite file's path or a postgres:// URL", scheme)
	}
	ctx, cancel := a.connecting(ctx)
	defer cancel()
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", where, err), db.Close())
	}
	return db, nil
}

// openStore opens the store of --store. It is nil, for the one in memory, if none is named.
func (a *app) openStore(ctx context.Context, where string) (store idempotency.Store, closeStore func() error, err error) {
	switch where = cmp.Or(where, os.Getenv("WARREN_STORE")); {
	case where == "":
		return nil, func() error { return nil }, nil
	case strings.HasPrefix(where, "redis://") || strings.HasPrefix(where, "rediss://"):
		return a.openRedis(ctx, where)
	}
	db, err := a.openDatabase(ctx, where)
	if err != nil {
		return nil, nil, err
	}
	if err = sqlstore.Migrate(ctx, db); err == nil {
		store, err = sqlstore.New(ctx, db)
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return store, db.Close, nil
}

func (a *app) openRedis(ctx context.Context, where string) (store idempotency.Store, closeStore func() error, err error) {
	options, err := redis.ParseURL(where)
	if err != nil {
		return nil, nil, errDatabaseURL
	}
	options.ContextTimeoutEnabled = true
	client := redis.NewClient(options)
	ctx, cancel := a.connecting(ctx)
	defer cancel()
	if err = client.Ping(ctx).Err(); err == nil {
		store, err = redisstore.New(client, redisstore.Config{})
	}
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("open Redis: %w", err), client.Close())
	}
	return store, client.Close, nil
}
