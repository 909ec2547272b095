package outbox

import (
	"context"
	"database/sql"
	"log/slog"
	"time"

	"github.com/warren/warren/internal/link"
	"github.com/warren/warren/internal/sqldb"
)

const (
	cleanRows  = 2000
	expiredSQL = `SELECT id FROM warren_outbox WHERE state = 'sent' AND spool = '' AND next_at <= {now} - $1
		ORDER BY next_at LIMIT $2 {skip locked}`
)

// clean deletes old sent rows until ctx ends.
func (o *Outbox) clean(ctx context.Context, log *slog.Logger) {
	t, pause := o.table, time.Duration(0)
	for link.Sleep(ctx, pause) {
		var ids []int64
		began := time.Now()
		err := t.write(ctx, func(tx *sql.Tx) (err error) {
			ids, err = sqldb.QueryIn(ctx, tx, sqldb.Column[int64], t.sql(expiredSQL), o.cfg.KeepSent.Microseconds(), cleanRows)
			if err != nil {
				return err
			}
			return t.change(ctx, tx, deleteSQL, ids)
		})
		pause = min(max(o.cfg.KeepSent/2, time.Second), time.Minute)
		switch {
		case err != nil && ctx.Err() == nil:
			log.Warn("cannot delete the outbox's old sent rows", "error", err)
		case len(ids) == cleanRows:
			pause = 3 * time.Since(began) // more are left, but sending comes first
		}
	}
}
