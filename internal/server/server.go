// Package server joins toolgate's parts into one running process. Start with [Start].
package server

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/desktop"
	"github.com/toolgate/toolgate/internal/front/admin"
	"github.com/toolgate/toolgate/internal/front/authzen"
	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/front/mcp"
	"github.com/toolgate/toolgate/internal/front/oauth"
	"github.com/toolgate/toolgate/internal/front/openfga"
	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/front/run"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/login"
	"github.com/toolgate/toolgate/internal/output"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/tracing"
)

// Options are what a Server starts from.
type Options struct {
	Config  *config.Config
	Log     *slog.Logger
	Version string
	// Stderr, if set, is the stream that Log writes to, for the metrics.
	Stderr *output.Stream
	// Desktop, if set, says that a request waits.
	Desktop *desktop.Notifier
	// AdminToken, if empty, is generated into the data directory.
	AdminToken string
	// SecretKey encrypts upstream logins in the database. If empty, it is generated into the data directory.
	SecretKey string
	// TakeOver ends a background server that owns the data directory, and takes its place.
	TakeOver bool
	// Background says that this is such a server. It then takes over only from an older build.
	Background bool
	// AdminOnly leaves the gate's port closed, for a program that serves MCP itself.
	AdminOnly bool
	// ClientTimeout is how long a client may take to send a request, or each 64 KiB of a large one. If zero, it is 30 seconds.
	ClientTimeout time.Duration
}

// A Server is a running toolgate.
type Server struct {
	Options
	// Gate and Admin are the URLs of the two HTTP ports.
	Gate, Admin string
	// GRPC is the HOST:PORT of the gRPC port, or empty if that is off.
	GRPC      string
	Local     *local.Backend
	Directory authz.Directory
	Store     authz.Store
	Audit     *audit.Log
	Service   *service.Service
	Proxy     *mcp.Handler
	API       *rest.Mux
	// Tracer is nil while tracing is off.
	Tracer *tracing.Tracer

	dir      *datadir.Owner
	adminUse adminUse
	ports    []*port
	runs     *run.Door
	reloader reloader
	failed   chan error
	closers  []func() error // run last to first
}

// Start loads the graph and begins to serve. It does not wait for the upstreams: see [service.Service.Ready].
func Start(ctx context.Context, o Options) (*Server, error) {
	o.ClientTimeout = cmp.Or(o.ClientTimeout, clientTimeout)
	s := &Server{Options: o, failed: make(chan error, 3)}
	s.Config = o.Config.MergeIncluded(nil, gate.CheckServer)
	s.reloader.inForce.Store(s.Config)
	s.reloader.tried.Store(new(s.configDigest()))
	s.reloader.fault.Store(new(s.Config.IncludeFault()))
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *Server) start(ctx context.Context) error {
	c := s.Config
	s.startTracing(ctx)
	build := datadir.ThisBuild(s.Version)
	dir, err := s.own(ctx, build)
	if err != nil {
		return err
	}
	s.dir = dir
	s.onClose(dir.Close)
	// The ports come before the graph, so that a busy one is reported at once.
	agents := new(port)
	if !s.AdminOnly {
		if agents, err = s.listen("listen", c.Listen, c.TLS); err != nil {
			return err
		}
	}
	admins, err := s.listen("admin_listen", c.AdminListen, c.AdminTLS)
	if err != nil {
		return err
	}
	s.Gate, s.Admin = agents.url, admins.url
	var calls *port
	if c.GRPCListen != "" {
		if calls, err = s.listen("grpc_listen", c.GRPCListen, c.AdminTLS); err != nil {
			return err
		}
		_, s.GRPC, _ = strings.Cut(calls.url, "//")
	}
	for file, secret := range map[string]*string{datadir.AdminTokenFile: &s.AdminToken, datadir.SecretKeyFile: &s.SecretKey} {
		if *secret = strings.TrimSpace(*secret); *secret == "" {
			if *secret, err = dir.Secret(file); err != nil {
				return err
			}
		}
	}
	if err := s.openStore(ctx, dir.Dir); err != nil {
		return err
	}
	if err := c.ReserveIncluded(); err != nil {
		return err
	}
	metrics := newMetrics(s)
	if err := s.openService(metrics, admins); err != nil {
		return err
	}
	s.noteIncluded(c)
	s.watchDatabase()
	s.watchRouting(metrics.registry)
	s.reloadOnSave()

	address := datadir.Address{PID: os.Getpid(), Gate: s.Gate, Admin: s.Admin, GRPC: s.GRPC, Build: build, Background: s.Background}
	if !s.AdminOnly {
		s.serve(agents, s.withClientAddress(s.Tracer.Handler(s.agentsHandler())))
		if s.runs, err = run.Listen(s.Service); err == nil {
			address.Run = s.runs.Name()
			s.onClose(s.runs.Close)
		} else if !errors.Is(err, errors.ErrUnsupported) {
			s.Log.Warn("`toolgate run` will not work with this gate", "error", err)
		}
	}
	s.serve(admins, s.withClientAddress(s.adminHandler(metrics)))
	if calls != nil {
		s.serveGRPC(calls, metrics)
	}
	if err := dir.Announce(address); err != nil {
		return err
	}
	s.every(100*time.Millisecond, func(context.Context) { dir.FollowCopy() })
	return nil
}

// startTracing comes first, so that the last spans are sent after all else has closed.
// A fault does not stop the gate, since the variables are often meant for another program, such as the client that starts it.
func (s *Server) startTracing(ctx context.Context) {
	var err error
	if s.Tracer, err = tracing.FromEnvironment(ctx, s.Version, s.Log); err != nil {
		s.Log.Error("tracing is off", "error", err)
	}
	s.onClose(func() error { s.Tracer.Close(); return nil })
}

func (s *Server) openService(metrics *metrics, admins *port) (err error) {
	s.Service, err = service.New(s.Config, service.Options{
		Local: s.Local, Directory: s.Directory, Store: s.Store, Audit: s.Audit, Log: s.Log, Version: s.Version, AdminToken: s.AdminToken, SecretKey: s.SecretKey,
		GateURL: s.Gate, AdminAddress: admins.listener.Addr().String(), GRPCAddress: s.GRPC,
		Observe: metrics.observe, ConfigFault: s.ConfigFault, Desktop: s.Desktop,
	})
	if err != nil {
		return err
	}
	s.onClose(func() error { s.Service.Close(); return nil })
	s.Proxy = mcp.New(s.Service, mcp.Options{Log: s.Log, Version: s.Version, Challenge: func(r *http.Request) string {
		return s.Service.Identity().Challenge(r)
	}})
	return nil
}

// adminHandler joins the handlers of the admin port. Only /healthz and the console's page are open without a credential.
func (s *Server) adminHandler(metrics *metrics) http.Handler {
	s.API = rest.NewMux(s.Service, s.ClientTimeout)
	s.API.Observe = metrics.observeAPI
	openfga.Routes(s.API)
	authzen.Routes(s.API)
	admin.Routes(s.API, promhttp.HandlerFor(metrics.registry, promhttp.HandlerOpts{}))
	api := s.Tracer.Handler(s.afterSavedConfig(console.Handler(s.Service, s.API)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/healthz" {
			s.serveHealth(w, r)
		} else {
			s.adminUse.record(r)
			api(w, r)
		}
	})
}

// agentsHandler joins the handlers of the gate's port.
func (s *Server) agentsHandler() http.HandlerFunc {
	logins := oauth.Handler(s.Service)
	return func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.HasPrefix(r.URL.Path, identity.MetadataPath):
			s.Service.Identity().ServeMetadata(w, r)
		case strings.HasPrefix(r.URL.Path, login.Path):
			logins.ServeHTTP(w, r)
		default:
			s.Proxy.ServeHTTP(w, r)
		}
	}
}

// ConsoleLink returns the path of a link that logs in to the console once, to read everything and change nothing.
func (s *Server) ConsoleLink() string { return console.Link(s.Service.OperatorCode()) }

// Shutdown takes no more requests, lets those under way finish until ctx ends, and closes everything.
func (s *Server) Shutdown(ctx context.Context) error {
	// Once the ports are closed, anything may take them, and must get no key.
	withdrawn := s.dir.Withdraw()
	s.Proxy.EndStreams()
	var draining sync.WaitGroup
	if s.runs != nil { // their programs could no longer reach the gate
		draining.Go(func() { _ = s.runs.Close() })
	}
	for _, p := range s.ports {
		p.closing.Store(true)
		draining.Go(func() { _ = p.server.Shutdown(ctx) }) // what outlasts ctx is ended below
	}
	draining.Wait()
	s.Proxy.Drain(ctx)
	for _, p := range s.ports {
		p.server.Close()
	}
	return errors.Join(withdrawn, s.close())
}

func (s *Server) onClose(f func() error) { s.closers = append(s.closers, f) }

// every runs a job at an interval until the server closes.
func (s *Server) every(interval time.Duration, job func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-ctx.Done():
				return
			case <-tick:
				job(ctx)
			}
		}
	})
	s.onClose(func() error { cancel(); running.Wait(); return nil })
}

func (s *Server) close() (err error) {
	for _, f := range slices.Backward(s.closers) {
		err = errors.Join(err, f())
	}
	s.closers = nil
	return err
}

// drainTime is how long calls under way may take after SIGTERM; Kubernetes kills at 30 s.
const drainTime = 25 * time.Second

// Run reloads at each hangup until ctx ends or a port fails, and then drains.
// If idle is not zero, it also ends once no relay, client, command or console has used it for that long.
func (s *Server) Run(ctx context.Context, hangup <-chan os.Signal, idle time.Duration) error {
	poll, lastRelay := time.Tick(min(idle/4, time.Second)), time.Now()
	for {
		select {
		case <-ctx.Done():
			return s.drain()
		case err := <-s.failed:
			return errors.Join(err, s.drain())
		case <-hangup:
			_ = s.Reload() // it logs and keeps its error
		case <-poll:
			lock, err := datadir.Dir(s.Config.DataDir).LockIfUnused()
			if err != nil {
				lastRelay = time.Now()
				continue
			}
			if min(time.Since(lastRelay), time.Since(s.Proxy.LastUsed()), s.adminUse.idleFor()) >= idle {
				return errors.Join(s.drain(), lock.Close())
			}
			lock.Close()
		}
	}
}

func (s *Server) drain() error {
	s.Log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if !s.Config.OnPostgres() {
		return s.Shutdown(ctx)
	}
	withdrawn := s.dir.Withdraw() // before the ports close, as in Shutdown
	s.stepAside(ctx)
	return errors.Join(withdrawn, s.Shutdown(ctx))
}
