package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/client"
)

// The limits of every port.
const (
	maxHeaderBytes    = 64 << 10
	readHeaderTimeout = 10 * time.Second
	idleTimeout       = 2 * time.Minute
	// clientTimeout bounds the reading of every request, unless its handler gives a large body more time.
	clientTimeout = 30 * time.Second
)

// A port is one of the addresses that the server listens on.
type port struct {
	url         string
	listener    net.Listener
	server      portServer
	files       *config.TLS
	certificate atomic.Pointer[tls.Certificate]
	closing     atomic.Bool
}

// A portServer serves HTTP or gRPC.
type portServer interface {
	Shutdown(context.Context) error
	Close() error
}

func (s *Server) listen(key, address string, files *config.TLS) (*port, error) {
	p := &port{files: files}
	err := p.loadCertificate()
	if err != nil {
		return nil, err
	}
	var plain net.ListenConfig
	plain.SetMultipathTCP(false) // Go's default, a multipath socket, refuses the filter of ignoreNewConnections
	if p.listener, err = plain.Listen(context.Background(), "tcp", address); errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or set %s in toolgate.yaml (or TOOLGATE_%s) to another", address, key, strings.ToUpper(key))
	} else if err != nil {
		return nil, fmt.Errorf("%w: change %s in toolgate.yaml", err, key)
	}
	p.url = client.LocalURL(p.listener.Addr().String(), files)
	s.ports = append(s.ports, p)
	s.onClose(func() error { p.listener.Close(); return nil })
	return p, nil
}

// loadCertificate reads the port's certificate, at the start and again after it has been renewed.
func (p *port) loadCertificate() error {
	if p.files == nil {
		return nil
	}
	certificate, err := tls.LoadX509KeyPair(p.files.Cert, p.files.Key)
	if err != nil {
		return fmt.Errorf("%w: give the certificate %s and its key %s as PEM files", err, p.files.Cert, p.files.Key)
	}
	p.certificate.Store(&certificate)
	return nil
}

func (p *port) tlsConfig() *tls.Config {
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return p.certificate.Load(), nil }}
}

func (s *Server) serve(p *port, handler http.Handler) {
	server := &http.Server{
		Handler:        p.lastOnConnection(handler),
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: readHeaderTimeout, ReadTimeout: s.ClientTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	p.server = server
	go func() {
		if p.files == nil {
			s.served(p, server.Serve(p.listener))
		} else {
			server.TLSConfig = p.tlsConfig()
			s.served(p, server.ServeTLS(p.listener, "", ""))
		}
	}()
}

// served stops the process if a port has stopped serving before it was told to.
func (s *Server) served(p *port, err error) {
	if !p.closing.Load() {
		s.failed <- err
	}
}
