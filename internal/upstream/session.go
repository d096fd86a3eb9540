// This file sends a session's requests, waits for their responses, and cancels those that are given up.

package upstream

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/sync/singleflight"

	"github.com/toolgate/toolgate/internal/wire"
)

// controlTimeout bounds the small messages that the gate itself sends: notifications, replies and pings.
const controlTimeout = 10 * time.Second

// A transport carries one session's messages, and hands what arrives to [session.receive].
type transport interface {
	// send delivers a message; c is nil unless it is a request.
	// Where each request has a stream of its own, send reads that stream, and returns once c is answered.
	send(ctx context.Context, m *wire.Message, c *call) error
	// close returns once the session has left nothing behind.
	close()
}

// A session is one conversation with a server, or for a modern HTTP server, all of them.
type session struct {
	server    *Server
	entry     *poolEntry
	transport transport
	ctx       context.Context
	cancel    context.CancelCauseFunc
	// ownEndpoint is an HTTP server's endpoint with this session's cookies.
	ownEndpoint *endpoint
	// lossChecks lets requests that fail together share one check for a lost session.
	lossChecks singleflight.Group

	// directory is the client's directory in which the child was started, or nil.
	directory os.FileInfo

	// The handshake sets these before anyone else uses them.
	modern       bool
	version      string
	capabilities wire.Object
	instructions string

	mu             sync.Mutex
	lastID         int64
	calls          map[int64]*call
	serverRequests map[string]context.CancelFunc
	callers        sessionCallers
	legacy         legacyState
	// subscribed holds a legacy session's listeners for each URI.
	subscribed map[string][]*listener

	// subscribing keeps one listener's unsubscribe from overtaking another's subscribe.
	subscribing sync.Mutex
	// cancelling is read-locked while a cancellation is being sent, so that close can wait for it.
	cancelling sync.RWMutex
}

// A call is one request under way.
type call struct {
	*Request
	id     int64
	token  jsontext.Value // the caller's own progress token
	ctx    context.Context
	cancel context.CancelFunc
	// rejection is the answer to its POST, if that was not a success.
	rejection *statusError

	mu       sync.Mutex
	over     bool
	response *wire.Message
	err      error
}

// settle gives the call its outcome, unless it has one.
func (c *call) settle(response *wire.Message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.over {
		c.over, c.response, c.err = true, response, err
	}
}

// failure returns how a call that is over failed, counting a JSON-RPC error, or nil.
func (c *call) failure() error {
	switch {
	case c.rejection != nil:
		return c.rejection
	case c.err == nil && c.response.Error != nil:
		return c.response.Error
	}
	return c.err
}

// fail settles the call and wakes its caller.
func (c *call) fail(err error) {
	c.settle(nil, err)
	c.cancel()
}

func (c *call) notify(m *wire.Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.over && c.Peer != nil {
		c.Peer.Notify(m)
	}
}

func (s *Server) newSession(entry *poolEntry) *session {
	x := &session{server: s, entry: entry, calls: map[int64]*call{}, serverRequests: map[string]context.CancelFunc{}, subscribed: map[string][]*listener{}}
	x.ctx, x.cancel = context.WithCancelCause(entry.ctx)
	if s.endpoint != nil {
		x.ownEndpoint = s.endpoint.withCookies(new(boundedJar))
	}
	context.AfterFunc(x.ctx, func() {
		for _, c := range x.underWay() {
			c.fail(x.failure())
		}
	})
	return x
}

// failure returns why the session ended.
func (x *session) failure() error {
	if err := context.Cause(x.ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return errClosed
}

func (x *session) close() {
	x.cancel(nil)
	x.cancelling.Lock()
	defer x.cancelling.Unlock()
	x.transport.close()
}

// exchange sends one request, once, and waits for its response. If it fails because the session is lost, the session is replaced.
func (x *session) exchange(ctx context.Context, r *Request, timeout time.Duration) (*wire.Message, error) {
	c := x.attempt(ctx, r, timeout)
	if c.failure() != nil {
		if err := x.recoverFrom(ctx, c); err != nil {
			return nil, err
		}
	}
	return c.response, c.err
}

// attempt sends a request, and returns its call once that is over.
func (x *session) attempt(ctx context.Context, r *Request, timeout time.Duration) *call {
	c := &call{Request: r, err: context.Cause(ctx)}
	if c.err != nil {
		return c
	}
	c.ctx, c.cancel = context.WithTimeoutCause(ctx, timeout, ErrTimeout)
	defer c.cancel()
	meta := r.Params.Object("_meta")
	c.token = meta.Get(wire.MetaProgress)
	if err := x.begin(c); err != nil {
		c.settle(nil, err)
		return c
	}
	err := x.transport.send(c.ctx, x.encode(c, meta), c)
	if err == nil && !c.settled() {
		<-c.ctx.Done()
	}
	if c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	c.settle(nil, err)
	abandoned := c.err != nil && !errors.Is(c.err, errNotRun) && !errors.Is(c.err, errUnreachable)
	x.forget(c, abandoned)
	if abandoned {
		x.abandon(c)
	}
	return c
}

func (c *call) settled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.over
}

func (x *session) begin(c *call) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.ctx.Err() != nil {
		return fmt.Errorf("%w: %w", errNotRun, x.failure())
	}
	if !x.modern && x.entry.key == (poolKey{}) && c.Owner != (Owner{}) && !x.server.config.Shared {
		return errNotRun // the caller joined the gate's session while the server was modern, and now needs one of its own
	}
	x.lastID++
	c.id = x.lastID
	x.calls[c.id] = c
	x.callers.add(c)
	x.answerPendingRoots(c)
	return nil
}

func (x *session) forget(c *call, abandoned bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.calls, c.id)
	if abandoned {
		x.callers.abandon(c.Owner)
	}
}

var modernVersion = wire.Quote(wire.ModernVersion)

// encode returns a call as a message of the server's protocol era. The call's id is its progress token too.
func (x *session) encode(c *call, meta wire.Object) *wire.Message {
	m := &wire.Message{ID: strconv.AppendInt(nil, c.id, 10), Method: c.Method, Params: c.Params}
	if c.token != nil {
		meta = meta.Set(wire.MetaProgress, m.ID)
	}
	if x.server.endpoint == nil { // a child gets no headers
		for header, key := range traceHeaders {
			if value := c.Trace.Get(header); value != "" && meta.Get(key) == nil {
				meta = meta.Set(key, wire.Quote(value))
			}
		}
	}
	if x.modern || c.Method == wire.Discover {
		meta = append(append(make(wire.Object, 0, len(meta)+4), meta...).Delete(wire.MetaVersion, wire.MetaClientInfo, wire.MetaCapabilities),
			wire.Member{Name: wire.MetaVersion, Value: modernVersion},
			wire.Member{Name: wire.MetaClientInfo, Value: x.server.info},
			wire.Member{Name: wire.MetaCapabilities, Value: c.Client.modernCapabilities(x.server.config.Roots)})
		if c.Client.LogLevel != "" {
			meta = meta.Set(wire.MetaLogLevel, wire.Quote(c.Client.LogLevel))
		}
	}
	if len(meta) > 0 { // the caller's Params stay as they are, in case they must go to another session
		m.Params = append(make(wire.Object, 0, len(c.Params)+1), c.Params...).SetMeta(meta)
	}
	return m
}

// abandon tells the server to stop work on a call, and after a timeout, finds out whether it still answers at all.
func (x *session) abandon(c *call) {
	// A modern HTTP server has seen the stream close, and a handshake is never cancelled.
	if c.Method == wire.Initialize || c.Method == wire.Discover || c.Method == wire.Ping || x.modern && x.server.endpoint != nil || x.ctx.Err() != nil {
		return
	}
	params := wire.Object{}.Set("requestId", strconv.AppendInt(nil, c.id, 10)).Set("reason", wire.Quote("the caller no longer waits"))
	// A list has a shorter timeout than a call, and a server with one thread may only be busy with that call.
	timedOut := errors.Is(c.err, ErrTimeout) && !isList(c.Method)
	if !x.cancelling.TryRLock() {
		return // the session is closing
	}
	go func() {
		// It may outlast the session a little: some servers go on with a call whose session has ended.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), controlTimeout)
		stop := context.AfterFunc(x.ctx, func() { time.AfterFunc(closeTimeout, cancel) })
		_ = x.transport.send(ctx, &wire.Message{Method: wire.Cancelled, Params: params}, nil) // there is nobody left to tell of a failure
		stop()
		cancel()
		x.cancelling.RUnlock()
		switch {
		case !timedOut:
		case x.server.endpoint != nil:
			<-x.checkForLoss(wire.Ping)
		case errors.Is(x.ping(x.ctx), ErrTimeout):
			x.server.log.Warn("a process no longer answers, and is replaced")
			x.server.replace(x.entry)
		}
	}()
}

// sendOneWay sends a notification or a response.
func (x *session) sendOneWay(m *wire.Message) error {
	ctx, cancel := context.WithTimeoutCause(x.ctx, controlTimeout, ErrTimeout)
	defer cancel()
	return x.transport.send(ctx, m, nil)
}

// request sends a request of the gate's own, and returns its result.
func (x *session) request(ctx context.Context, timeout time.Duration, method string, params wire.Object) (wire.Object, error) {
	return x.result(ctx, x.ownRequest(method, params), timeout)
}

func (x *session) ownRequest(method string, params wire.Object) *Request {
	return &Request{Owner: x.entry.key.owner, Client: Client{Capabilities: x.features().capabilities()}, Method: method, Params: params}
}

// result is [session.exchange] that returns a JSON-RPC error as a [*wire.Error].
func (x *session) result(ctx context.Context, r *Request, timeout time.Duration) (wire.Object, error) {
	response, err := x.exchange(ctx, r, timeout)
	switch {
	case err != nil:
		return nil, err
	case response.Error != nil:
		return nil, response.Error
	}
	return response.SplitResult(), nil
}

func (x *session) ping(ctx context.Context) error {
	method := wire.Ping
	if x.modern {
		method = wire.Discover
	}
	_, err := x.request(ctx, controlTimeout, method, nil)
	return err
}

// features returns what the session tells the server that its client can do.
// Roots would replace a shared server's directories for everyone, so only an owner's session has them.
func (x *session) features() features {
	if x.entry.key == (poolKey{}) {
		return allFeatures
	}
	return x.entry.key.features
}
