// Package rpc is the gRPC plumbing that doors share: messages, errors, health and reflection. It is to gRPC what package rest is to HTTP.
// Start with [Route], which serves one operation of package service.
package rpc

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/tracing"
)

// A Mux holds the methods of the gRPC port. Every one is an operation, so none is open without a credential.
type Mux struct {
	// Arrived, if set, is told of each call before anything of it is read.
	Arrived func(method string)
	// Observe, if set, is told of each answer, with the status that it would have in HTTP.
	Observe func(method string, status int, took time.Duration)
	Tracer  *tracing.Tracer

	service *service.Service
	// clientTimeout is how long a client may take over each 64 KiB of a request, or each part of a long answer.
	clientTimeout time.Duration
	methods       map[string]func(*Call) error
}

// NewMux returns a Mux with no methods.
func NewMux(s *service.Service, clientTimeout time.Duration) *Mux {
	return &Mux{service: s, clientTimeout: clientTimeout, methods: map[string]func(*Call) error{}}
}

// A request is a pointer to one of OpenFGA's generated request types.
type request[T any] interface {
	*T
	proto.Message
	Validate() error
}

// Route serves an operation as a method, which is named as in "/openfga.v1.OpenFGAService/Check". The request's store_id gives its target.
func Route[T any, Request request[T], In, Out any](
	m *Mux, method string, op service.Operation[In, Out], decode func(*Call, Request, *In) error, encode func(*Call, Out) error,
) {
	m.methods[method] = func(c *Call) error {
		message, in := Request(new(T)), new(In)
		if err := receive(c, op, message); err != nil {
			return err
		}
		c.validate = message.Validate
		if named, ok := any(message).(interface{ GetStoreId() string }); ok {
			// To the service, no store means the gate's.
			if c.request.Target.Store = named.GetStoreId(); named.GetStoreId() == "" {
				return rest.Invalid("store_id is missing: give the id of a store")
			}
		}
		if err := decode(c, message, in); err != nil {
			return err
		}
		out, err := op.Run(c.ctx, c.request, in)
		if err != nil {
			return err
		}
		return encode(c, out)
	}
}

// NoInput decodes a request that only names a store.
func NoInput[Request any](*Call, Request, *service.None) error { return nil }

// NoOutput answers with an empty message.
func NoOutput[T any, Response request[T]](c *Call, _ service.None) error {
	return c.Reply(Response(new(T)))
}

// services groups the methods as gRPC registers them. Each is a stream, so that its handler runs before its request is read.
// On the wire, a unary call is a stream of one message.
func (m *Mux) services() []*grpc.ServiceDesc {
	services := map[string]*grpc.ServiceDesc{}
	for method, serve := range m.methods {
		name, short, _ := strings.Cut(method[1:], "/")
		if services[name] == nil {
			services[name] = &grpc.ServiceDesc{ServiceName: name}
		}
		services[name].Streams = append(services[name].Streams, grpc.StreamDesc{StreamName: short, ServerStreams: true, Handler: m.handler(method, serve)})
	}
	return slices.Collect(maps.Values(services))
}

// handler traces, counts and answers each call of a method.
func (m *Mux) handler(method string, serve func(*Call) error) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		began, c := time.Now(), m.newCall(method, stream)
		var span *tracing.Span
		c.ctx, span = m.Tracer.StartRPC(c.ctx, c.Header)
		if m.Arrived != nil {
			m.Arrived(method)
		}
		result := c.run(serve)
		span.EndRPC(method, result.name, result.httpStatus >= http.StatusInternalServerError)
		if m.Observe != nil {
			m.Observe(method, result.httpStatus, time.Since(began))
		}
		return result.err
	}
}
