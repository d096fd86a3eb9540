// This file describes MCP's messages by OpenTelemetry's semantic conventions for MCP:
// https://opentelemetry.io/docs/specs/semconv/gen-ai/mcp/

package tracing

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.43.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate/internal/wire"
)

// Package semconv lacks the attributes of MCP and of generative AI, whose conventions are released apart.
const (
	methodKey    attribute.Key = "mcp.method.name"
	versionKey   attribute.Key = "mcp.protocol.version"
	toolKey      attribute.Key = "gen_ai.tool.name"
	promptKey    attribute.Key = "gen_ai.prompt.name"
	operationKey attribute.Key = "gen_ai.operation.name"
	serverKey    attribute.Key = "toolgate.server"
)

// other stands for a method or an error that has no name of its own. A caller's made-up method must not become a span's name.
const other = "_OTHER"

var methods = []string{
	wire.CallTool, wire.ListTools, wire.Initialize, wire.Discover, wire.Ping, wire.ListPrompts, wire.GetPrompt, wire.ListResources, wire.ListTemplates,
	wire.ReadResource, wire.Subscribe, wire.Unsubscribe, wire.Listen, wire.Complete, wire.SetLogLevel,
	wire.Initialized, wire.Cancelled, wire.Progress, wire.RootsChanged,
}

// callersFaults are the codes that the conventions do not count as a failure of the server.
var callersFaults = []int64{wire.CodeParse, wire.CodeInvalidRequest, wire.CodeMethodNotFound, wire.CodeInvalidParams, wire.CodeResourceNotFound}

// A Message is what a span needs of a request or notification.
type Message struct {
	Method, ID, Version string
	// Parent and State are the traceparent and tracestate in its _meta.
	Parent, State string
}

// StartMessage starts the span of a message that did not pass through [Tracer.Handler]. The header may be nil.
// What is traced under the returned context becomes the span's child.
func (t *Tracer) StartMessage(ctx context.Context, header http.Header, m Message) (context.Context, *Span) {
	ctx, s := t.newSpan(ctx, header)
	s.startMessage(m, trace.SpanContextFromContext(ctx))
	return trace.ContextWithSpan(ctx, s.span), s
}

// Received makes an HTTP request's span that of the message in its body. A client's response stays an HTTP request.
func (s *Span) Received(m *wire.Message, meta wire.Object) {
	if s == nil || m.Method == "" {
		return
	}
	id, isText := wire.Text(m.ID)
	if !isText {
		id = string(m.ID)
	}
	parent, _ := meta.Text(traceParent)
	state, _ := meta.Text(traceState)
	s.startMessage(Message{Method: m.Method, ID: id, Version: s.header.Get(wire.HeaderVersion), Parent: parent, State: state}, trace.SpanContext{})
}

func (s *Span) startMessage(m Message, ambient trace.SpanContext) {
	if s.method = m.Method; !slices.Contains(methods, m.Method) {
		s.method = other
	}
	s.starting.Do(func() { s.start(readParent(m.Parent, m.State), s.headerParent(), ambient) })
	describeCall(s.span, s.method, "", false)
	setText(s.span, semconv.JSONRPCRequestIDKey, m.ID)
	if slices.Contains(wire.Versions, m.Version) {
		s.span.SetAttributes(versionKey.String(m.Version))
	}
}

// Target notes the tool or prompt that is asked for, and the server that offers it.
// If none does, the name is only the caller's word, and stays out of the span's name.
func (s *Span) Target(name, server string) {
	if s != nil {
		describeCall(s.started(), s.method, name, server != "")
		setText(s.span, serverKey, server)
	}
}

// describeCall names a span by its method and, if that is known to exist, by the tool or prompt.
func describeCall(span trace.Span, method, target string, exists bool) {
	span.SetName(method)
	span.SetAttributes(methodKey.String(method))
	switch method {
	case wire.CallTool:
		span.SetAttributes(operationKey.String("execute_tool"))
		setText(span, toolKey, target)
	case wire.GetPrompt, wire.Complete:
		setText(span, promptKey, target)
	}
	if exists && target != "" {
		span.SetName(method + " " + bounded(target))
	}
}

// Failed notes the JSON-RPC error that answers a message.
func (s *Span) Failed(code int64) {
	if s == nil || s.method == "" {
		return
	}
	status := strconv.FormatInt(code, 10)
	s.span.SetAttributes(semconv.RPCResponseStatusCode(status))
	if !slices.Contains(callersFaults, code) {
		setError(s.span, status)
	}
}

// Answered notes the result that answers a message.
func (s *Span) Answered(result wire.Object) {
	if s != nil && isToolError(s.method, result) {
		s.ToolFailed()
	}
}

// ToolFailed notes a tool's result with isError, which is also how the gate refuses a call.
func (s *Span) ToolFailed() { setError(s.started(), toolError) }

const toolError = "tool_error"

func isToolError(method string, result wire.Object) bool {
	return method == wire.CallTool && result.Get("isError").Kind() == 't'
}

// An Upstream is the span of the request that the gate sends on to a server.
type Upstream struct {
	span   trace.Span
	method string
}

// StartUpstream starts a child of the span. The name is the server's own for the tool or prompt, and otherwise empty.
func (s *Span) StartUpstream(server, name string) Upstream {
	_, span := s.tracer.Start(trace.ContextWithSpan(context.Background(), s.started()), s.method, trace.WithSpanKind(trace.SpanKindClient))
	describeCall(span, s.method, name, true)
	setText(span, serverKey, server)
	return Upstream{span, s.method}
}

// Inject makes the span the parent of the server's own, in place of the caller's. It returns the params with that in their _meta,
// and the same as headers for a server that traces only HTTP. Like append, it may reuse the memory of params.
func (u Upstream) Inject(params wire.Object) (wire.Object, http.Header) {
	header := http.Header{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), u.span), propagation.HeaderCarrier(header))
	meta := params.Object("_meta").Delete(traceParent, traceState)
	for _, key := range []string{traceParent, traceState} {
		if value := header.Get(key); value != "" {
			meta = meta.Set(key, wire.Quote(value))
		}
	}
	return params.SetMeta(meta), header
}

// End ends the span with the server's response, or the failure to get one.
func (u Upstream) End(response *wire.Message, failure error) {
	defer u.span.End()
	switch {
	case !u.span.IsRecording():
	case failure != nil:
		setError(u.span, failureType(failure))
	case response.Error != nil:
		status := strconv.FormatInt(response.Error.Code, 10)
		u.span.SetAttributes(semconv.RPCResponseStatusCode(status))
		setError(u.span, status)
	case isToolError(u.method, response.SplitResult()):
		setError(u.span, toolError)
	}
}

func failureType(failure error) string {
	switch {
	case errors.Is(failure, context.Canceled):
		return "cancelled"
	case errors.Is(failure, context.DeadlineExceeded):
		return "timeout"
	}
	return other
}
