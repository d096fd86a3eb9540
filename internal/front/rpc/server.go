// This file makes a server of a Mux, with gRPC's own services for health and reflection.

package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/proto"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

const (
	// maxStreams is how many calls one connection may have under way, as in net/http. Clients queue the rest.
	maxStreams = 250
	// connectionWindow is how much of all those calls may be in flight.
	connectionWindow = 1 << 20
)

// A Server serves a [Mux]. It keeps gRPC's server to itself, so that no method can be added but by [Route].
type Server struct{ grpc *grpc.Server }

// NewServer returns a server of the methods that m has now. The options are those of its connections.
// Health checks alone need no credential. They report whether health returns nil.
func NewServer(m *Mux, health func(context.Context) error, options ...grpc.ServerOption) *Server {
	s := grpc.NewServer(append(options,
		grpc.InTapHandle(onArrival), grpc.MaxConcurrentStreams(maxStreams),
		// By default a window grows, and with it what a client can send before anything asks for it.
		grpc.StaticStreamWindowSize(rest.PieceSize), grpc.StaticConnWindowSize(connectionWindow),
		grpc.NumStreamWorkers(uint32(4*runtime.GOMAXPROCS(0))), // a new goroutine would grow its stack for each call
	)...)
	for _, described := range m.services() {
		s.RegisterService(described, nil)
	}
	s.RegisterService(&grpc.ServiceDesc{
		ServiceName: grpc_health_v1.Health_ServiceDesc.ServiceName,
		Streams:     []grpc.StreamDesc{{StreamName: "Check", Handler: m.healthHandler(s, health)}},
	}, nil)
	reflection.Register(reflectionRegistrar{s, m})
	return &Server{s}
}

// Serve takes connections until the listener fails or the server is stopped.
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// Shutdown tells clients to go elsewhere, and waits for the calls under way until ctx ends.
func (s *Server) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	return ctx.Err()
}

// Close ends every connection and call.
func (s *Server) Close() error {
	s.grpc.Stop()
	return nil
}

// healthHandler serves Check. As in OpenFGA, Watch and List are not implemented.
func (m *Mux) healthHandler(s *grpc.Server, health func(context.Context) error) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		checked := m.newCall(grpc_health_v1.Health_Check_FullMethodName, stream).run(func(c *Call) error {
			in := new(grpc_health_v1.HealthCheckRequest)
			if err := c.receiveSmall(in); err != nil {
				return err
			}
			if _, known := s.GetServiceInfo()[in.GetService()]; !known && in.GetService() != "" {
				return &service.Error{Kind: service.NotFound, Code: "service_not_found", Message: "no service has that name: leave it empty to ask about the server"}
			}
			out := &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_SERVING}
			if health(c.ctx) != nil {
				out.Status = grpc_health_v1.HealthCheckResponse_NOT_SERVING
			}
			return c.Reply(out)
		})
		return checked.err
	}
}

// A reflectionRegistrar registers gRPC's reflection so that each question is the operation [service.DescribeAPI].
type reflectionRegistrar struct {
	*grpc.Server
	mux *Mux
}

func (r reflectionRegistrar) RegisterService(described *grpc.ServiceDesc, implementation any) {
	guarded := &grpc.ServiceDesc{ServiceName: described.ServiceName}
	for _, stream := range described.Streams {
		answer := stream.Handler
		stream.Handler = r.mux.handler("/"+described.ServiceName+"/"+stream.StreamName, func(c *Call) error {
			return c.orGone(answer(implementation, reflectionStream{c.stream, c}))
		})
		guarded.Streams = append(guarded.Streams, stream)
	}
	r.Server.RegisterService(guarded, nil)
}

type reflectionStream struct {
	grpc.ServerStream
	call *Call
}

func (s reflectionStream) RecvMsg(question any) error {
	c := s.call
	switch err := receive(c, service.DescribeAPI, question.(proto.Message)); {
	case errors.Is(err, errNoMessage):
		return io.EOF
	case err != nil:
		return err
	}
	_, err := service.DescribeAPI.Run(c.ctx, c.request, new(service.None))
	c.waitForClient() // to read the answer
	return err
}
