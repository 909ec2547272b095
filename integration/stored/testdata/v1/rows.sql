-- A completed key, a claimed one, and one that has expired.
INSERT INTO warren_idempotency_keys (id, owner, expires_at) VALUES
	(unhex('01000000000000000000000000000000'), NULL, 4102444800000000),
	(unhex('02000000000000000000000000000000'), unhex('aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa'), 4102444800000000),
	(unhex('03000000000000000000000000000000'), NULL, 1700000000000000);
INSERT INTO warren_idempotency_records (id, value, expires_at) VALUES
	(unhex('01000000000000000000000000000000'), unhex('7b7d'), 4102444800000000);

-- The bodies are "pending", none, none and "spooled".
INSERT INTO warren_outbox (state, spool, created_at, next_at, route, message, body) VALUES
	('pending', '', 1700000000000000, 1700000000000000, '{}',
		'{"id":"w1-ABCDEFGHIJKLMNOPQRST-1","exchange":"shop","key":"order.created","headers":{"tenant":{"int32":7}}}', unhex('70656e64696e67')),
	('sent', '', 1700000000000000, 1700000000000000, '{}', '{"id":"w1-ABCDEFGHIJKLMNOPQRST-2","exchange":"shop"}', unhex('')),
	('failed', '', 1700000000000000, 1700000000000000, '{}', '{"id":"w1-ABCDEFGHIJKLMNOPQRST-3","exchange":"shop"}', unhex('')),
	('spooled', 'work', 1700000000000000, 0, '{}',
		'{"id":"w1-ABCDEFGHIJKLMNOPQRST-4","exchange":"shop","key":"order.paid","retries":2,"retry_queue":"work"}', unhex('73706f6f6c6564'));
