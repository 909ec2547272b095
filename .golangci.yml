version: "2"

run:
  build-tags: [faults]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
  exclusions:
    presets: [std-error-handling] # Close, Flush and printing
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # A program that only publishes and consumes links no driver, YAML, telemetry or container code.
        core-stays-light:
          list-mode: strict
          files:
            - "${base-path}/*.go"
            - "${base-path}/{consumer,publisher,idempotency,topology,delay,retry}/*.go"
            - "${base-path}/internal/**"
            - "!${base-path}/internal/testenv/**"
            - "!${base-path}/internal/policy/**" # for lint and admin alone
            - "!$test"
          allow:
            - $gostd
            - github.com/cenkalti/backoff/v4
            - github.com/rabbitmq/amqp091-go
            - golang.org/x/
            - &root github.com/warren/warren$
            - &consumer github.com/warren/warren/consumer$
            - &delay github.com/warren/warren/delay$
            - &idempotency github.com/warren/warren/idempotency$
            - &internal github.com/warren/warren/internal/
            - &publisher github.com/warren/warren/publisher$
            - &retry github.com/warren/warren/retry$
            - &topology github.com/warren/warren/topology$
          deny:
            - {pkg: github.com/warren/warren/internal/testenv, desc: it is for tests}

        # Imports run one way. From the bottom up, each layer names what it may use of this module.
        layer-internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!${base-path}/internal/{booking,testenv}/**", "!$test"]
          allow: [*internal]
          deny: &upward
            - {pkg: github.com/warren/warren, desc: "imports run downward, see .golangci.yml"}
        layer-pure:
          list-mode: lax
          files: ["${base-path}/{delay,retry}/**", "!$test"]
          allow: [*internal, *delay, *retry]
          deny: *upward
        layer-connection:
          list-mode: lax
          files: ["${base-path}/*.go", "!$test"]
          allow: [*internal, *delay, *retry]
          deny: *upward
        layer-topology:
          list-mode: lax
          files: ["${base-path}/topology/**", "!$test"]
          allow: [*internal, *delay, *retry, *root, *topology, github.com/warren/warren/topology/]
          deny: *upward
        layer-idempotency:
          list-mode: lax
          files: ["${base-path}/{idempotency,internal/booking}/**", "!$test"] # bookings are kept in a store
          allow: [*internal, *delay, *retry, *root, *topology, &stores github.com/warren/warren/idempotency]
          deny: *upward
        layer-publisher:
          list-mode: lax
          files: ["${base-path}/publisher/**", "!$test"]
          allow: [*internal, *delay, *retry, *root, *topology, *idempotency]
          deny: *upward
        layer-consumer:
          list-mode: lax
          files: ["${base-path}/consumer/**", "!$test"]
          allow: [*internal, *delay, *retry, *root, *topology, *idempotency, *publisher]
          deny: *upward
        layer-storage:
          list-mode: lax
          files: ["${base-path}/{outbox,inbox,schedule}/**", "!$test"]
          allow: [*internal, *delay, *retry, *root, *topology, *stores, *publisher, *consumer]
          deny: *upward
        layer-operations:
          list-mode: lax
          files: ["${base-path}/{admin,deadletter}/**", "!$test"]
          deny:
            - {pkg: github.com/warren/warren/warrenotel, desc: imports run downward}
            - {pkg: github.com/warren/warren/warrentest, desc: imports run downward}

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
