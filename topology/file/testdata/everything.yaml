x-small: &small
  max_length: 10
  overflow: drop-head
exchanges:
  - {name: in, type: topic, alternate: rest, delay: {ladder: billing, max: 2h, step: 1s}}
  - {name: rest, type: fanout, durable: false, auto_delete: true}
  - {name: theirs, existing: true, delay: [7d, 30m]}
  - name: sorted
    type: headers
    internal: true
    arguments: {note: a/b 🐇}
    bindings: [{exchange: in, keys: ["#", 1.10]}]
queues:
  - {name: 注文, work: true, delay: plugin, delivery_limit: 5, single_active_consumer: true}
  - <<: *small
    name: 007
    max_length: 20
    max_bytes: 1KiB
    max_priority: 9
    ttl: 1d12h
    expires: 1w
    dead_letter: {queue: 注文}
    bindings:
      - {exchange: sorted, match: any, headers: {zip: 01234, n: 1, ok: true}}
  - {name: no, exact: true, type: classic, dead_letter: {exchange: rest, key: true}}
policies:
  - {name: short, pattern: ^007$, apply_to: queues, priority: 2, definition: {message-ttl: 1m}}
