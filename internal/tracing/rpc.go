// This file gives each call on the gRPC port a span, by the conventions for RPC.

package tracing

import (
	"context"
	"net/http"
	"strings"

	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
)

// StartRPC gives a call a span, which [FromContext] finds. The header holds the call's metadata.
func (t *Tracer) StartRPC(ctx context.Context, header http.Header) (context.Context, *Span) {
	if t == nil {
		return ctx, nil
	}
	return t.newSpan(ctx, header)
}

// EndRPC ends the span of a call to one of the server's methods. The status is OK or the name of an error's code, and failed says that the fault is the server's.
func (s *Span) EndRPC(method, status string, failed bool) {
	if s == nil {
		return
	}
	span, name := s.started(), strings.TrimPrefix(method, "/")
	span.SetName(name)
	span.SetAttributes(semconv.RPCSystemNameGRPC, semconv.RPCMethod(name), semconv.RPCResponseStatusCode(status))
	if failed {
		setError(span, status)
	}
	s.End()
}
