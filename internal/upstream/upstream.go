// Package upstream sends requests to the MCP servers behind the gate, in any protocol revision and on any transport.
// It decides nothing: each request that it is given has already been allowed.
// Start with [Server.Call]. It takes the caller's entry in the pool (pool.go), whose session (session.go) sends the request
// over stdio.go, streamable.go or sse.go. What comes back is routed to its caller in receive.go.
package upstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/time/rate"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/budget"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/launch"
	"github.com/toolgate/toolgate/internal/wire"
)

// Failures that callers tell apart.
var (
	ErrTimeout = fmt.Errorf("the server did not answer within its timeout: %w", context.DeadlineExceeded)
	// These three are a [wire.Refusal], so the MCP client gets their text.
	ErrTooLarge error = wire.Refusal("the server's answer is larger than 16 MiB: ask for less")
	ErrBusy     error = wire.Refusal("all of the server's sessions are in use: try again, or raise its max_sessions")
	ErrNoRoom   error = wire.Refusal("the server answered, but the gate has no room for its answer: too many large results are under way, " +
		"so make fewer large calls at once")
	// ErrChanged means that the caller's session does not offer the tool as it was decided on.
	ErrChanged error = wire.Refusal("the server has changed this tool, and the request was not sent: list the tools again")
	// ErrLogin is in every failure that is about one login, and so says nothing of the server's health.
	ErrLogin = errors.New("the gate has no usable login")

	errClosed = errors.New("the gate has closed its session with the server")
	// errNotRun marks the only failures after which a request may be sent again.
	errNotRun = errors.New("the session had ended")
)

// The defaults for keys that a server's config leaves out.
const (
	defaultTimeout     = 5 * time.Minute
	defaultIdleTimeout = 10 * time.Minute
	defaultProcesses   = 32
	defaultSessions    = 1000
)

// Options are what a Server needs beside its config. The zero value works.
type Options struct {
	Log *slog.Logger
	// Version is the gate's, as it introduces itself.
	Version string
	// OffLimits are files of the gate. A child is not started if its args name a directory above or within one of them.
	OffLimits []string
	// OwnFiles are all of the gate's files. No child is started among them.
	OwnFiles []string
	// Instances, if set, tells when an owner's client has ended, and its sessions with it.
	Instances *instance.Registry
	// Sandboxes is needed for a server with a sandbox.
	Sandboxes Sandboxes
	// Catalog, if set, is told what each caller's own session offers.
	Catalog *catalog.Catalog
	// Logins is needed for a server with OAuth.
	Logins Logins
}

// An Owner is whom a session or process serves. Two owners never see each other's state unless the server is shared.
type Owner struct {
	Principal, User string
	// Instance is set for a client on this machine, and Directory is then where that runs.
	Instance, Directory string
}

// OwnerOf returns a caller as the owner of sessions.
func OwnerOf(c *identity.Caller) Owner {
	return Owner{Principal: c.Principal, User: c.User, Instance: c.Instance, Directory: c.Directory}
}

// A Client is what the caller's software declared about itself.
type Client struct {
	Capabilities jsontext.Value
	LogLevel     string // empty: no log messages are wanted
}

// A Request is one allowed request, in a form that belongs to neither era.
type Request struct {
	Owner  Owner
	Client Client
	Method string
	// Params has the upstream's own names, the caller's own progress token, and none of the protocol's _meta keys.
	Params wire.Object
	// InputSchema is that of the tool called, if any. The Mcp-Param headers are made from it.
	InputSchema jsontext.Value
	// Filter is set if Peer filters this request's messages more strictly than the server's other messages, and names that filter.
	// A message that might be about this request then never goes to the Peer of a request with another filter, or none.
	Filter string
	// Trace holds W3C trace context to pass on.
	Trace http.Header
	// Room, unless nil, is made to hold the size of a large response. Release it when done with that.
	Room *budget.Reservation
	// Tool, unless nil, is the definition that a call was decided on.
	Tool *catalog.Item
	// Started, unless nil, runs before the request is sent to a session that became ready after Decided. It may have that session replaced.
	Started func(context.Context) error
	Decided time.Time
	// Peer may be nil: nothing but the response is then passed on.
	Peer Peer

	// Sent is set by [Server.Call], unless the server certainly never acted on the request.
	Sent bool
}

// A Peer gets what an upstream sends to one caller, other than the response.
type Peer interface {
	// Notify passes on a notification, with the caller's own progress token.
	// It must not block for long, and is not called once Call has returned.
	Notify(*wire.Message)
	// Ask passes on a legacy server's request, and returns the caller's response, whose id is ignored.
	// An error that is a [*wire.Error] goes to the server as it is.
	Ask(context.Context, *wire.Message) (*wire.Message, error)
}

// A Server is one upstream, with its sessions or processes.
type Server struct {
	config   config.Server
	options  Options
	log      *slog.Logger
	info     jsontext.Value
	endpoint *endpoint    // nil for a child process
	move     *launch.Move // nil unless a client's child runs in that client's directory
	dialect  atomic.Value
	arriving *budget.Budget

	// open ends when the server takes no more work, and alive when the work under way ends too.
	open, alive context.Context
	shut, kill  context.CancelFunc
	running     sync.WaitGroup
	refresh     chan struct{}
	tried       chan struct{}

	sideLists       sideListRecord
	readAt          atomic.Int64 // when the catalog was last read, in Unix nanoseconds
	declaring       atomic.Bool  // callers may already see a catalog that the status does not yet allow for
	failedCalls     atomic.Int64 // in a row
	callFailed      atomic.Int64 // when the last did, in Unix nanoseconds
	evictionWarning rate.Sometimes

	mu        sync.Mutex
	pool      map[poolKey]*poolEntry
	listeners map[Owner][]*listener
	starts    startRecord
	status    Status
	health    health
	slots     int // how many entries count against max_sessions
	// evicted has the last use of each session that made way for another.
	evicted map[poolKey]time.Time
}

// New prepares a server. Nothing starts until it is needed.
func New(c *config.Server, o Options) *Server {
	s := &Server{
		config: withDefaults(*c), options: o, log: cmp.Or(o.Log, slog.New(slog.DiscardHandler)).With("server", c.Name),
		info:    wire.Object{}.Set("name", wire.Quote("toolgate")).Set("version", wire.Quote(cmp.Or(o.Version, "devel"))).Value(),
		refresh: make(chan struct{}, 1), tried: make(chan struct{}), arriving: budget.New(maxArriving),
		sideLists: sideListRecord{items: map[catalog.Kind][]jsontext.Value{}, retryAt: map[catalog.Kind]time.Time{}},
		evicted:   map[poolKey]time.Time{}, evictionWarning: rate.Sometimes{Interval: 10 * time.Minute},
		pool: map[poolKey]*poolEntry{}, listeners: map[Owner][]*listener{}, status: Status{Name: c.Name, State: Starting, Since: time.Now()},
	}
	s.dialect.Store(unknown)
	var err error
	if s.move, err = MoveFor(c); err != nil {
		s.log.Debug("the server runs in the config's directory for every client", "why", err)
	}
	s.alive, s.kill = context.WithCancel(context.Background())
	s.open, s.shut = context.WithCancel(s.alive)
	if c.URL != "" && c.Err == nil {
		s.endpoint, s.config.Err = newEndpoint(c, o)
	}
	return s
}

func withDefaults(c config.Server) config.Server {
	c.Timeout, c.IdleTimeout = cmp.Or(c.Timeout, defaultTimeout), cmp.Or(c.IdleTimeout, defaultIdleTimeout)
	if c.URL != "" {
		c.MaxSessions = cmp.Or(c.MaxSessions, defaultSessions)
	}
	c.MaxSessions = cmp.Or(c.MaxSessions, defaultProcesses)
	c.Shared = c.Shared && !c.PerUser()
	return c
}

// Call sends a request and returns the response, whose ID means nothing to the caller.
// A modern server's "input_required" is a result like any other; a legacy server's request goes to r.Peer.
// When ctx ends or the server's timeout passes, the upstream is told to cancel.
// An error is the gate's own failure to get a response. Its text is for operators, but for a [wire.Refusal] in it.
func (s *Server) Call(ctx context.Context, r *Request) (*wire.Message, error) {
	response, err := s.call(ctx, r)
	if errors.Is(err, errNotRun) {
		response, err = s.call(ctx, r)
	}
	s.reportCall(ctx, err)
	return response, err
}

func (s *Server) call(ctx context.Context, r *Request) (*wire.Message, error) {
	entry, err := s.acquire(ctx, s.keyFor(r.Owner, r.Client), s.config.Timeout)
	if err != nil {
		return nil, s.notSent(ctx, err)
	}
	defer s.release(entry)
	if err := entry.session.checkDirectory(); err != nil {
		s.replace(entry)
		return nil, err
	}
	if err := s.checkTool(ctx, entry, r.Tool); err != nil {
		return nil, err
	}
	if r.Started != nil && !entry.readyAt.Before(r.Decided) {
		if err := r.Started(ctx); err != nil {
			return nil, err
		}
		if entry.pooled.Err() != nil { // it was replaced while it started
			return nil, errNotRun
		}
	}
	var response *wire.Message
	if err = entry.session.prepare(ctx, r); err == nil {
		response, err = entry.session.exchange(ctx, r, s.config.Timeout)
		r.Sent = errors.Is(err, errResuming) || !errors.Is(err, errNotRun) && !errors.Is(err, errUnreachable) && !errors.Is(err, ErrLogin)
	}
	if errors.Is(err, errNotRun) {
		s.replace(entry)
	} else if errors.Is(err, errUnreachable) {
		err = s.notSent(ctx, err)
	}
	return response, err
}

// notSent adds to an error, for the MCP client, that the request was never sent and so is safe to repeat.
func (s *Server) notSent(ctx context.Context, err error) error {
	_, refused := errors.AsType[wire.RefusedStatus](err)
	if _, refusal := errors.AsType[wire.Refusal](err); refusal || refused || ctx.Err() != nil {
		return err
	}
	s.log.Warn("a request was not sent", "error", err)
	return fmt.Errorf("%w: %w", wire.Refusal("the server cannot be reached, and the request was not sent: try again later"), err)
}

// Modern reports whether the server speaks the stateless protocol.
func (s *Server) Modern() bool { return s.dialect.Load() == modern }

// Drain takes no more calls, and returns once those under way have finished and every session and process has ended.
func (s *Server) Drain() {
	s.mu.Lock()
	s.shut()
	for _, entry := range s.pool {
		s.retire(entry)
	}
	s.mu.Unlock()
	s.running.Wait()
	s.kill()
	if s.endpoint != nil {
		s.endpoint.transport.CloseIdleConnections()
	}
}

// Close is [Server.Drain] that fails the calls under way.
func (s *Server) Close() {
	s.kill()
	s.Drain()
}
