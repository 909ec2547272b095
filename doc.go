// Package warren is a toolkit over RabbitMQ that loses no confirmed message. With it a service
// declares its topology, publishes a message now or for later, and consumes with idempotency and
// delayed retry.
//
// This package holds the connection, its errors and its hooks. Start with [Dial], then see the
// packages topology, publisher and consumer.
package warren
