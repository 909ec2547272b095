package inbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/retry"
)

const (
	// A handler that finds the database down pauses first, or it would spin the whole backlog
	// through the delay queues.
	outagePause  = 250 * time.Millisecond
	outageWait   = time.Second
	pingPatience = 5 * time.Second

	sqliteIOError = 10
	sqliteFull    = 13
)

func (in *Inbox) postpone(ctx context.Context, reason error) error {
	if !errors.Is(ctx.Err(), context.Canceled) && !in.outage.Swap(true) {
		in.cfg.Logger.Warn("the inbox cannot use its database; messages wait", "error", reason)
	}
	link.Sleep(ctx, outagePause)
	return retry.Postpone(outageWait, reason)
}

// down reports whether a transaction failed with err because of the database, and not the message.
func (in *Inbox) down(ctx context.Context, err error) bool {
	if in.db.Dialect == SQLite {
		var sqlite interface{ Code() int }
		return errors.As(err, &sqlite) && (sqlite.Code()&0xff == sqliteIOError || sqlite.Code()&0xff == sqliteFull)
	}
	var postgres interface{ SQLState() string }
	if errors.As(err, &postgres) {
		// The server is shutting down, starting or has ended the session; its disk is full; it has become a standby.
		state := postgres.SQLState()
		return strings.HasPrefix(state, "57P0") || state == "53100" || state == "25006"
	}
	// Drivers share no error for a lost connection, and a handler may have lost one to something else.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingPatience)
	defer cancel()
	return in.pool.PingContext(ctx) != nil
}
