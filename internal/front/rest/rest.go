// Package rest is the HTTP plumbing that the admin port's doors share: bodies, JSON, streams and errors.
// Start with [Route], which serves one operation of package service.
package rest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/service"
)

// A Mux is the admin port's handler. Every endpoint on it is an operation, so none is open without a credential.
type Mux struct {
	// Observe, if set, is told of each answer, for metrics. The status of any success is 200.
	Observe func(pattern string, status int, took time.Duration)

	service *service.Service
	// clientTimeout is how long a client may take over each 64 KiB of a large body or a long answer.
	clientTimeout time.Duration
	mux           http.ServeMux
	access        map[string]Callers
}

// NewMux returns a handler with no endpoints.
func NewMux(s *service.Service, clientTimeout time.Duration) *Mux {
	m := &Mux{service: s, clientTimeout: clientTimeout, access: map[string]Callers{}}
	m.mux.Handle("/", handler(m, service.Undefined, func(*Exchange, *service.None) error { return nil }, Reply))
	return m
}

// ServeHTTP gives a request's X-Request-ID back with any answer, as AuthZEN requires.
func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if id := r.Header.Get("X-Request-Id"); id != "" {
		w.Header().Set("X-Request-Id", id)
	}
	m.mux.ServeHTTP(w, r)
}

// Endpoints returns each endpoint's pattern, with who may call it.
func (m *Mux) Endpoints() map[string]Callers { return maps.Clone(m.access) }

// Callers are those who may call an endpoint.
type Callers struct {
	service.Access
	// Owners is set if the owners of servers and teams may too.
	Owners bool
}

// Route serves an operation at a pattern. The wildcards {store}, {model}, {server} and {id} give its target.
func Route[In, Out any](m *Mux, pattern string, op service.Operation[In, Out], decode func(*Exchange, *In) error, encode func(*Exchange, Out) error) {
	m.access[pattern] = Callers{op.Access, op.Owners}
	m.mux.Handle(pattern, handler(m, op, decode, encode))
}

// An Exchange is one HTTP request and its response.
type Exchange struct {
	*http.Request
	W http.ResponseWriter
	// Body stands in for the connection's.
	Body *Body
	// ErrorBody, if set, returns what to send for a failure in place of the usual JSON.
	ErrorBody func(service.Error) any

	mux     *Mux
	request *service.Request
	// streaming is set once the status has gone out.
	streaming bool
	// status is that of the failure, if there is one, even where a stream had to be cut instead.
	status int
}

func handler[In, Out any](m *Mux, op service.Operation[In, Out], decode func(*Exchange, *In) error, encode func(*Exchange, Out) error) http.HandlerFunc {
	serve := func(x *Exchange) (err error) {
		if err := x.Body.readStart(); err != nil {
			return err
		}
		credentials := identity.FromRequest(x.Request)
		target := service.Target{Store: x.PathValue("store"), Model: x.PathValue("model"), Server: x.PathValue("server"), ID: x.PathValue("id")}
		if x.request, err = op.Begin(x.Context(), m.service, x.Pattern, credentials, target); err != nil {
			return err
		}
		in := new(In)
		if err := decode(x, in); err != nil {
			return err
		}
		out, err := op.Run(x.Context(), x.request, in)
		if err != nil {
			return err
		}
		return encode(x, out)
	}
	return func(w http.ResponseWriter, r *http.Request) {
		x := &Exchange{Request: r, W: w, mux: m}
		x.Body = &Body{exchange: x, start: newBuffer()}
		defer release(x.Body.start)
		if m.Observe != nil {
			defer func(began time.Time) { m.Observe(r.Pattern, cmp.Or(x.status, http.StatusOK), time.Since(began)) }(time.Now())
		}
		if err := serve(x); err != nil {
			x.fail(cmp.Or(x.Body.failure(), err)) // a decoder may have reworded the body's error
		}
	}
}

// Parameters returns the query's parameters, and refuses one that is unknown, repeated or malformed.
func (x *Exchange) Parameters(known ...string) (url.Values, error) {
	given, err := url.ParseQuery(x.URL.RawQuery)
	if err != nil {
		return nil, Invalid("malformed query: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(known, name) {
			return nil, Invalid("unknown query parameter %.80q%s", name, service.Hint(name, known))
		}
		if count := len(given[name]); count > 1 {
			return nil, Invalid("the query parameter %s is given %d times: give it once", name, count)
		}
	}
	return given, nil
}

// OnlyParameters is [Exchange.Parameters], and also refuses a filter that was put in the body instead.
func (x *Exchange) OnlyParameters(known ...string) (url.Values, error) {
	given, err := x.Parameters(known...)
	if err != nil {
		return nil, err
	}
	return given, x.readJSON(new(service.None), onlyKnown)
}

var statuses = map[service.Kind]int{
	service.Internal:        http.StatusInternalServerError,
	service.Invalid:         http.StatusBadRequest,
	service.Unauthenticated: http.StatusUnauthorized,
	service.Forbidden:       http.StatusForbidden,
	service.NotFound:        http.StatusNotFound,
	service.Conflict:        http.StatusConflict,
	service.Throttled:       http.StatusTooManyRequests,
	service.Timeout:         http.StatusRequestTimeout,
	service.NoSpace:         http.StatusInsufficientStorage,
	service.Unavailable:     http.StatusServiceUnavailable,
	service.Incomplete:      http.StatusUnprocessableEntity,
}

// Status returns the HTTP status of a kind of failure.
func Status(kind service.Kind) int { return statuses[kind] }

// OrMissingToken returns a failure, or OpenFGA's own for a request that is refused and had no bearer token.
func OrMissingToken(failure service.Error, request http.Header) service.Error {
	if failure.Kind == service.Unauthenticated && request.Get("Authorization") == "" {
		failure.Code, failure.Message = "bearer_token_missing", "missing bearer token"
	}
	return failure
}

// Report returns what a client may know of err.
func (x *Exchange) Report(err error) service.Error { return x.mux.service.Report(err) }

// Invalid returns the refusal of a request that cannot be decoded.
func Invalid(format string, args ...any) error {
	return &service.Error{Kind: service.Invalid, Code: "validation_error", Message: fmt.Sprintf(format, args...)}
}

// fail sends an error in place of the answer. Once a stream has begun, only a broken connection can tell the client that it has a part.
func (x *Exchange) fail(err error) {
	if errors.Is(err, errClientGone) {
		panic(http.ErrAbortHandler)
	}
	failure := OrMissingToken(x.Report(err), x.Header)
	if x.status = statuses[failure.Kind]; x.streaming {
		panic(http.ErrAbortHandler)
	}
	header := x.W.Header()
	header.Del("Content-Length") // of a stream that did not begin
	switch failure.Kind {
	case service.Throttled:
		header.Set("Retry-After", "1")
	case service.Unauthenticated:
		header.Set("WWW-Authenticate", "Bearer")
	}
	var body any = failure
	if x.ErrorBody != nil {
		body = x.ErrorBody(failure)
	}
	_ = x.writeJSON(x.status, body) // valid strings always encode
}
