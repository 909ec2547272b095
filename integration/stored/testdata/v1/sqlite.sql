CREATE TABLE IF NOT EXISTS warren_schema (
	component text PRIMARY KEY,
	version integer NOT NULL
);
CREATE TABLE warren_idempotency_keys (
	id blob PRIMARY KEY,
	owner blob, -- NULL once the key is completed
	expires_at bigint NOT NULL -- Unix microseconds
) WITHOUT ROWID;
CREATE INDEX warren_idempotency_keys_expiry ON warren_idempotency_keys (expires_at);
CREATE TABLE warren_idempotency_records (
	id blob PRIMARY KEY,
	value blob NOT NULL,
	expires_at bigint NOT NULL -- Unix microseconds
);
CREATE INDEX warren_idempotency_records_expiry ON warren_idempotency_records (expires_at);
INSERT INTO warren_schema (component, version) VALUES ('idempotency', 1)
	ON CONFLICT (component) DO UPDATE SET version = excluded.version;

CREATE TABLE warren_inbox (
	id blob PRIMARY KEY, -- a digest of the message's key and its scope
	expires_at bigint NOT NULL -- Unix microseconds
) WITHOUT ROWID;
CREATE INDEX warren_inbox_expiry ON warren_inbox (expires_at);
INSERT INTO warren_schema (component, version) VALUES ('inbox', 1)
	ON CONFLICT (component) DO UPDATE SET version = excluded.version;

CREATE TABLE warren_outbox (
	id integer PRIMARY KEY AUTOINCREMENT,
	state text NOT NULL, -- pending, sent, failed or spooled
	spool text NOT NULL DEFAULT '', -- the queue that a spooled row was saved from
	created_at bigint NOT NULL, -- Unix microseconds, like all times here
	next_at bigint NOT NULL, -- of a pending row, its next attempt; of a sent or failed one, its last
	owner bigint, -- the relay that is sending it
	leased_until bigint NOT NULL DEFAULT 0,
	attempts integer NOT NULL DEFAULT 0,
	error text NOT NULL DEFAULT '',
	route text NOT NULL, -- JSON
	message text NOT NULL, -- JSON, without the body
	body blob NOT NULL
);
CREATE INDEX warren_outbox_line ON warren_outbox (state, spool, next_at, id);
INSERT INTO warren_schema (component, version) VALUES ('outbox', 1)
	ON CONFLICT (component) DO UPDATE SET version = excluded.version;
