package core

// What a consumer can do with a delivery. The root package documents them.
const (
	Acked        = "acked"
	Retried      = "retried"
	Postponed    = "postponed"
	DeadLettered = "dead-lettered"
	Duplicate    = "duplicate"
	Cancelled    = "cancelled"
	HandedBack   = "handed back"
)
