package outbox

import "time"

// SetLease changes how long relays hold their rows. Call it before any runs.
func (o *Outbox) SetLease(d time.Duration) { o.table.lease = d }
