// Package warrenotel reports a connection's work to OpenTelemetry: traces that follow a message
// across delays, retries and the outbox, and metrics named by the messaging conventions.
package warrenotel

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/warren/warren"
)

const scope = "github.com/warren/warren/warrenotel"

// Config says where telemetry goes. The zero value uses the global providers.
type Config struct {
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
	// Propagator writes the trace into message headers. The default is W3C trace context and
	// baggage, whatever the global one is, since that propagates nothing until it is set.
	Propagator propagation.TextMapPropagator
}

// Hooks returns the hooks for [warren.Config], and for an outbox.
func Hooks(cfg Config) (warren.Hooks, error) {
	if cfg.TracerProvider == nil {
		cfg.TracerProvider = otel.GetTracerProvider()
	}
	if cfg.MeterProvider == nil {
		cfg.MeterProvider = otel.GetMeterProvider()
	}
	if cfg.Propagator == nil {
		cfg.Propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})
	}
	meters, err := newMeters(cfg.MeterProvider.Meter(scope, metric.WithSchemaURL(semconv.SchemaURL)))
	if err != nil {
		return warren.Hooks{}, err
	}
	o := observer{meters, cfg.TracerProvider.Tracer(scope, trace.WithSchemaURL(semconv.SchemaURL)), cfg.Propagator}
	return warren.Hooks{Publish: o.publish, Handle: o.handle, Connection: o.connection}, nil
}

type observer struct {
	meters
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

func (o observer) publish(ctx context.Context, m warren.Publishing) func(error) {
	// A stored message belongs to the trace that it carries, not to that of whatever sends it on.
	carried := o.propagator.Extract(ctx, headers(m.Headers))
	if trace.SpanContextFromContext(carried).TraceID() != trace.SpanContextFromContext(ctx).TraceID() {
		ctx = carried
	}
	operation, kind, destination := "publish", semconv.MessagingOperationTypeSend, m.Exchange+m.Queue
	if m.Stored {
		operation, kind = "create", semconv.MessagingOperationTypeCreate
	}
	common := describe(operation, kind, destination)
	ctx, span := o.tracer.Start(ctx, operation+" "+destination, trace.WithSpanKind(trace.SpanKindProducer),
		trace.WithAttributes(common...), trace.WithAttributes(identify(m.ID, m.Key, m.Size, m.Due)...))
	o.propagator.Inject(ctx, headers(m.Headers))

	began := time.Now()
	return func(err error) {
		if err != nil {
			common = append(common, fail(span, publishError(err), err))
		}
		span.End()
		if !m.Stored {
			set := metric.WithAttributeSet(attribute.NewSet(common...))
			o.sent.Add(ctx, 1, set)
			o.sending.Record(ctx, time.Since(began).Seconds(), set)
		}
	}
}

func (o observer) handle(ctx context.Context, m warren.Delivery) (context.Context, func(warren.Outcome, error)) {
	common := describe("process", semconv.MessagingOperationTypeProcess, m.Queue)
	ctx, span := o.tracer.Start(o.propagator.Extract(ctx, headers(m.Headers)), "process "+m.Queue, trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(common...), trace.WithAttributes(identify(m.ID, m.Key, m.Size, m.Due)...),
		trace.WithAttributes(attribute.Int("warren.attempt", m.Attempt)))

	began := time.Now()
	return ctx, func(outcome warren.Outcome, err error) {
		queue := metric.WithAttributeSet(attribute.NewSet(common...))
		common = append(common, attribute.String("warren.outcome", string(outcome)))
		span.SetAttributes(common[len(common)-1])
		if err != nil {
			common = append(common, fail(span, semconv.ErrorType(err).Value.AsString(), err))
		}
		span.End()

		set := metric.WithAttributeSet(attribute.NewSet(common...))
		o.consumed.Add(ctx, 1, set)
		o.processing.Record(ctx, time.Since(began).Seconds(), set)
		if !m.Due.IsZero() && !began.Before(m.Due) && outcome != warren.Duplicate && outcome != warren.Cancelled && outcome != warren.Postponed {
			o.lateness.Record(ctx, began.Sub(m.Due).Seconds(), queue)
		}
		switch outcome {
		case warren.Duplicate:
			o.duplicates.Add(ctx, 1, queue)
		case warren.DeadLettered:
			o.dead.Add(ctx, 1, queue)
			fallthrough
		case warren.Acked:
			o.attempts.Record(ctx, int64(m.Attempt), queue)
		}
	}
}

func (o observer) connection(e warren.ConnectionEvent) {
	o.events.Add(context.Background(), 1, metric.WithAttributes(
		semconv.MessagingSystemNameRabbitMQ, attribute.String("warren.link", e.Link), attribute.String("warren.state", e.State)))
}

// describe returns the attributes that are few enough in their values for a metric.
func describe(operation string, kind attribute.KeyValue, destination string) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.MessagingSystemNameRabbitMQ, semconv.MessagingOperationName(operation), kind, semconv.MessagingDestinationName(destination),
	}
}

func identify(id, key string, size int, due time.Time) []attribute.KeyValue {
	attrs := []attribute.KeyValue{semconv.MessagingMessageID(id), semconv.RabbitMQDestinationRoutingKey(key), semconv.MessagingMessageBodySize(size)}
	if !due.IsZero() {
		attrs = append(attrs, attribute.String("warren.due", due.UTC().Format(time.RFC3339Nano)))
	}
	return attrs
}

func fail(span trace.Span, kind string, err error) attribute.KeyValue {
	attr := semconv.ErrorTypeKey.String(kind)
	span.SetAttributes(attr)
	const longest = 2000 // a handler's error may be as large as its message
	text := []rune(err.Error())
	span.SetStatus(codes.Error, string(text[:min(len(text), longest)]))
	return attr
}

func publishError(err error) string {
	switch {
	case errors.Is(err, warren.ErrUnroutable):
		return "unroutable"
	case errors.Is(err, warren.ErrUnknown):
		return "unknown"
	}
	return "refused"
}

// headers carries a trace in a message.
type headers map[string]any

func (h headers) Set(name, value string) { h[name] = value }

func (h headers) Get(name string) string {
	value, _ := h[name].(string)
	return value
}

func (h headers) Keys() []string {
	names := make([]string, 0, len(h))
	for name := range h {
		names = append(names, name)
	}
	return names
}
