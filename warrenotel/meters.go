package warrenotel

import (
	"errors"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/semconv/v1.45.0/messagingconv"
)

type meters struct {
	sent, consumed, duplicates, dead, events metric.Int64Counter
	sending, processing, lateness            metric.Float64Histogram
	attempts                                 metric.Int64Histogram
}

func newMeters(meter metric.Meter) (meters, error) {
	var errs [9]error
	var m meters
	seconds := metric.WithExplicitBucketBoundaries(0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10)

	var sent messagingconv.ClientSentMessages
	var consumed messagingconv.ClientConsumedMessages
	var sending messagingconv.ClientOperationDuration
	var processing messagingconv.ProcessDuration
	sent, errs[0] = messagingconv.NewClientSentMessages(meter)
	consumed, errs[1] = messagingconv.NewClientConsumedMessages(meter)
	sending, errs[2] = messagingconv.NewClientOperationDuration(meter, seconds)
	processing, errs[3] = messagingconv.NewProcessDuration(meter, seconds)
	m.sent, m.consumed, m.sending, m.processing = sent.Inst(), consumed.Inst(), sending.Inst(), processing.Inst()

	m.lateness, errs[4] = meter.Float64Histogram("warren.lateness", metric.WithUnit("s"),
		metric.WithDescription("How long after its due time a delayed message or a retry reached its handler."),
		metric.WithExplicitBucketBoundaries(0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 15, 60, 180, 600))
	m.attempts, errs[5] = meter.Int64Histogram("warren.attempts", metric.WithUnit("{attempt}"),
		metric.WithDescription("Attempts that a message took until it was acked or dead-lettered."),
		metric.WithExplicitBucketBoundaries(1, 2, 3, 5, 10, 20))
	m.duplicates, errs[6] = meter.Int64Counter("warren.duplicates", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that were acked unhandled because their key was completed."))
	m.dead, errs[7] = meter.Int64Counter("warren.dead_letters", metric.WithUnit("{message}"),
		metric.WithDescription("Messages that a consumer gave up on."))
	m.events, errs[8] = meter.Int64Counter("warren.connection.events", metric.WithUnit("{event}"),
		metric.WithDescription("Connects, losses and blocks of the links to the broker."))
	return m, errors.Join(errs[:]...)
}
