// Package middleware puts toolgate's pipeline inside your own go-sdk server, with no proxy between. Start with [Protect].
//
// It decodes go-sdk's requests for the same service that the proxy calls, and encodes the answers.
package middleware

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/service"
	"github.com/toolgate/toolgate/internal/wire"
)

// Options say which config a server is protected by.
type Options struct {
	// Config is the path of toolgate.yaml. If empty, it is found as the CLI finds it.
	Config string
	// Name is the server's name in the config, where it has `in_process: true`, and in tuples.
	Name string
	// Key is the caller's key wherever go-sdk shows no headers: on stdio, in memory, and on the old HTTP+SSE transport.
	// A Streamable HTTP request must bring its own.
	Key string
	Log *slog.Logger
}

// A Guard is the pipeline around one server.
type Guard struct {
	options Options
	running *server.Server
	service *service.Service
	agents  *service.Agents
	// addressKey signs the addresses that [Guard.Handler] passes on.
	addressKey []byte

	// inner is the server without the guard, and own is the session on which the guard reads its catalog.
	inner     mcp.MethodHandler
	own       atomic.Pointer[mcp.ServerSession]
	reader    atomic.Pointer[mcp.ClientSession]
	declaring sync.Mutex

	// send reaches a session without the guard.
	send mcp.MethodHandler

	peers  sync.Map // *mcp.ServerSession to *peer
	closed atomic.Bool
}

// Protect starts toolgate in this process, and adds its pipeline to s with AddReceivingMiddleware, and its obligations
// with AddSendingMiddleware. Call it before s serves. The admin port opens as configured, so the CLI works as with `toolgate serve`.
func Protect(ctx context.Context, s *mcp.Server, o Options) (*Guard, error) {
	c, err := config.Load(o.Config)
	if err != nil {
		return nil, err
	}
	if configured := c.Servers[o.Name]; configured == nil || !configured.InProcess {
		return nil, fmt.Errorf("toolgate.yaml needs `servers: {%s: {in_process: true}}`", o.Name)
	}
	if o.Log == nil {
		o.Log = slog.Default()
	}
	running, err := server.Start(ctx, server.Options{Config: c, Log: o.Log, AdminOnly: true, AdminToken: os.Getenv("TOOLGATE_ADMIN_TOKEN"), SecretKey: os.Getenv("TOOLGATE_SECRET_KEY")})
	if err != nil {
		return nil, err
	}
	limits := service.DefaultAgentLimits
	limits.OpenEach = math.MaxInt // each legacy session counts as open, and the program decides how long go-sdk keeps those
	g := &Guard{options: o, running: running, service: running.Service, agents: running.Service.NewAgents(limits), addressKey: []byte(rand.Text())}
	s.AddReceivingMiddleware(g.receiving)
	s.AddSendingMiddleware(g.sending)
	if err := g.follow(ctx, s); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

// Close stops toolgate. From then on the server refuses every request. Calls under way get five seconds to finish.
func (g *Guard) Close() error {
	g.closed.Store(true)
	if reader := g.reader.Load(); reader != nil {
		_ = reader.Close() // it is in memory
	}
	g.declaring.Lock()
	defer g.declaring.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	g.agents.Drain(ctx)
	return g.running.Shutdown(ctx)
}

func (g *Guard) receiving(next mcp.MethodHandler) mcp.MethodHandler {
	g.inner = next
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		if g.isOwn(req) {
			return next(ctx, method, req)
		}
		x := &exchange{Guard: g, method: method, req: req}
		if g.running.Tracer != nil {
			return x.handleTraced(ctx)
		}
		return x.handle(ctx)
	}
}

func (x *exchange) handle(ctx context.Context) (mcp.Result, error) {
	if err := x.authenticate(ctx); err != nil {
		return nil, err
	}
	return x.serve(ctx)
}

func (g *Guard) isOwn(req mcp.Request) bool { return req.GetSession() == mcp.Session(g.own.Load()) }

// An exchange is one request of an authenticated caller.
type exchange struct {
	*Guard
	method   string
	req      mcp.Request
	request  service.AgentRequest
	activity service.Activity
	peer     *peer
}

var errUndecided = &jsonrpc.Error{Code: wire.CodeInternal, Message: service.ErrUndecided.Error()}

func (x *exchange) authenticate(ctx context.Context) (err error) {
	if x.closed.Load() {
		return errUndecided
	}
	credentials := identity.Credentials{Token: x.options.Key}
	if extra := x.req.GetExtra(); extra != nil && extra.Header != nil {
		credentials = identity.FromHeader(extra.Header)
		credentials.Remote = x.remoteAddress(extra.Header)
	}
	switch x.request, err = x.service.Authenticate(ctx, credentials); {
	case identity.Refused(err):
		return &jsonrpc.Error{Code: wire.CodeRefused, Message: err.Error()}
	case errors.Is(err, identity.ErrUnavailable):
		return &jsonrpc.Error{Code: wire.CodeInternal, Message: err.Error()}
	case err != nil:
		x.options.Log.Error("cannot authenticate", "error", err)
		return errUndecided
	}
	if x.peer = x.peerOf(x.req.GetSession().(*mcp.ServerSession), x.request); x.peer == nil {
		x.request.Refuse("", "the session is another caller's")
		return &jsonrpc.Error{Code: wire.CodeRefused, Message: "no such session: start a new one"}
	}
	x.watchSession(nil)
	return nil
}

// serve answers a request. A method that is not named here is refused, the server's own custom ones too.
func (x *exchange) serve(ctx context.Context) (mcp.Result, error) {
	switch x.method {
	case wire.Ping, wire.SetLogLevel, wire.Unsubscribe, wire.Initialized, wire.Cancelled, wire.Progress, wire.RootsChanged:
		return x.inner(ctx, x.method, x.req)
	case wire.Initialize, wire.Discover:
		return x.greet(ctx)
	case wire.ListTools:
		return x.list(ctx, catalog.Tools, new(mcp.ListToolsResult))
	case wire.ListPrompts:
		return x.list(ctx, catalog.Prompts, new(mcp.ListPromptsResult))
	case wire.ListResources:
		return x.list(ctx, catalog.Resources, new(mcp.ListResourcesResult))
	case wire.ListTemplates:
		return x.list(ctx, catalog.Templates, new(mcp.ListResourceTemplatesResult))
	}
	ctx, err := x.agents.Begin(ctx, x.request, &x.activity)
	if err != nil {
		return nil, errUndecided // the guard is closing
	}
	defer x.activity.End()
	switch params := x.req.GetParams().(type) {
	case *mcp.CallToolParamsRaw:
		return x.callTool(ctx, params)
	case *mcp.GetPromptParams:
		return x.getPrompt(ctx, params)
	case *mcp.ReadResourceParams:
		return x.call(ctx, x.newCall(catalog.Resources, params.URI, nil), &retry{&params.RequestState, &params.InputResponses})
	case *mcp.SubscribeParams:
		return x.call(ctx, x.newCall(catalog.Resources, params.URI, nil), nil)
	case *mcp.SubscriptionsListenParams:
		return x.listen(ctx, params)
	case *mcp.CompleteParams:
		if params.Ref != nil && params.Ref.Type == "ref/prompt" {
			return x.call(ctx, x.newCall(catalog.Prompts, params.Ref.Name, nil), nil)
		}
		if params.Ref != nil {
			return x.call(ctx, x.newCall(catalog.Templates, params.Ref.URI, nil), nil)
		}
	}
	return nil, x.refuse(wire.Errorf(wire.CodeMethodNotFound, "the gate does not serve the method %.64q", x.method))
}

func (x *exchange) refuse(failure *wire.Error) error {
	x.request.Refuse(x.method, failure.Message)
	return sdkError(failure)
}

// greet puts the instructions that the caller may have in the place of the server's own.
func (x *exchange) greet(ctx context.Context) (mcp.Result, error) {
	result, err := x.inner(ctx, x.method, x.req)
	if err != nil {
		return nil, err
	}
	instructions := x.request.Instructions(ctx, x.options.Name)
	switch greeting := result.(type) {
	case *mcp.InitializeResult:
		greeting.Instructions = instructions
		x.watchSession(greeting.Capabilities)
	case *mcp.DiscoverResult:
		greeting.Instructions, greeting.Cacheable = instructions, uncached
	}
	return result, nil
}

var uncached = mcp.Cacheable{CacheScope: "private"}

// addressHeader carries a request's remote address past go-sdk, which shows the guard only headers.
// A client can send any header, so the value counts only with the guard's signature.
const addressHeader = "Toolgate-Remote-Address"

// Handler wraps the server's Streamable HTTP handler, so that the guard learns each request's RemoteAddr,
// or the address that one of the config's trusted_proxies forwards.
// The audit log then records it, and failed logins are throttled for each address, not for all callers together.
func (g *Guard) Handler(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r = r.Clone(r.Context())
		address := g.service.Identity().ClientAddress(r.RemoteAddr, r.Header)
		r.Header.Set(addressHeader, g.sign(address)+" "+address)
		next.ServeHTTP(w, r)
	})
}

// remoteAddress returns the address that [Guard.Handler] put into a request's headers, or "".
func (g *Guard) remoteAddress(header http.Header) string {
	signature, address, found := strings.Cut(header.Get(addressHeader), " ")
	if !found || !hmac.Equal([]byte(signature), []byte(g.sign(address))) {
		return ""
	}
	return address
}

func (g *Guard) sign(address string) string {
	mac := hmac.New(sha256.New, g.addressKey)
	mac.Write([]byte(address))
	return hex.EncodeToString(mac.Sum(nil))
}
