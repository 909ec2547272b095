package sqldb

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	firstPause   = 500 * time.Microsecond
	longestPause = 20 * time.Millisecond

	sqliteBusy           = 5
	sqliteLocked         = 6
	serializationFailure = "40001"
)

// patiently repeats try while it fails only because another transaction was in the way.
func patiently(ctx context.Context, try func() error) error {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := try()
		if err == nil || !contended(err) || errors.Is(err, ctx.Err()) {
			return err
		}
		select {
		case <-time.After(rand.N(pause)):
		case <-ctx.Done():
			return fmt.Errorf("%w while another transaction held the database: %w", ctx.Err(), err)
		}
	}
}

func contended(err error) bool {
	var sqlite interface{ Code() int }
	if errors.As(err, &sqlite) {
		primary := sqlite.Code() & 0xff
		return primary == sqliteBusy || primary == sqliteLocked
	}
	// Single statements get this from a server whose default isolation is above read committed.
	var postgres interface{ SQLState() string }
	return errors.As(err, &postgres) && postgres.SQLState() == serializationFailure
}

// gate is a first-come, first-served lock whose waiters obey a context. Its capacity is one.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g gate) leave() { <-g }
