// This file serves the gRPC port, under the admin port's certificate and limits.

package server

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/toolgate/toolgate/internal/front/authzen"
	"github.com/toolgate/toolgate/internal/front/openfga"
	"github.com/toolgate/toolgate/internal/front/rpc"
)

// minPingInterval is below the 10 seconds that gRPC's clients keep between their pings. One that pings more often is disconnected.
const minPingInterval = 5 * time.Second

var errDraining = errors.New("the server is stopping")

func (s *Server) serveGRPC(p *port, metrics *metrics) {
	m := rpc.NewMux(s.Service, s.ClientTimeout)
	m.Tracer, m.Observe = s.Tracer, metrics.observeCall
	m.Arrived = func(method string) {
		s.adminUse.recordAPI()
		if method == openfga.WriteMethod {
			s.awaitSavedConfig()
		}
	}
	openfga.Methods(m)
	authzen.Methods(m)

	options := []grpc.ServerOption{
		grpc.MaxHeaderListSize(maxHeaderBytes), grpc.ConnectionTimeout(readHeaderTimeout),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: minPingInterval, PermitWithoutStream: true}),
	}
	if p.files != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(p.tlsConfig())))
	}
	server := rpc.NewServer(m, func(ctx context.Context) error {
		if p.closing.Load() {
			return errDraining
		}
		return s.health(ctx)
	}, options...)
	p.server = server
	go func() { s.served(p, server.Serve(p.listener)) }()
}
