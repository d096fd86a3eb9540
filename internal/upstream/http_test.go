package upstream_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
)

// onCall lets a test see, or answer, the tool calls that reach a handler.
func onCall(next http.Handler, answered func(http.ResponseWriter, *http.Request, *wire.Message) bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if m, err := wire.Parse(body); err != nil || m.Method != wire.CallTool || !answered(w, r, m) {
			next.ServeHTTP(w, r)
		}
	}
}

func TestAModernRequestCarriesItsEnvelope(t *testing.T) {
	t.Parallel()
	var seen transcript
	c := serve(t, onCall(streamable(mcp.StreamableHTTPOptions{Stateless: true}), func(_ http.ResponseWriter, r *http.Request, m *wire.Message) bool {
		_ = r.Header.Write(&seen)
		seen.Notify(m)
		return false
	}))
	c.Headers, c.CallerHeader = map[string]string{"authorization": "Bearer own"}, "x-caller"
	call := tool(alice, "echo", "Zürich")
	call.Client = upstream.Client{Capabilities: jsontext.Value(`{"roots":{},"sampling":{}}`), LogLevel: "info"}
	call.InputSchema = jsontext.Value(`{"properties":{"text":{"type":"string","x-mcp-header":"City"}}}`)
	call.Trace = http.Header{"Traceparent": {"00-1-2-01"}, "Cookie": {"the caller's"}}
	equal(t, open(t, c).text(call), "Zürich")
	contains(t, seen.String(), "Mcp-Protocol-Version: 2026-07-28", "Mcp-Method: tools/call", "Mcp-Name: echo", "Mcp-Param-City: =?base64?WsO8cmljaA==?=",
		"Authorization: Bearer own", "X-Caller: agent:a for user:alice", "Traceparent: 00-1-2-01", "!Cookie", "Accept-Encoding: identity",
		`clientCapabilities":{"sampling":{}}`, `logLevel":"info"`)
}

// connections are those that a server has accepted.
type connections struct {
	total atomic.Int64
	open  sync.Map // of net.Conn
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.total.Add(1)
		c.open.Store(conn, true)
	case http.StateClosed:
		c.open.Delete(conn)
	}
}

// end closes the server's side of each connection, and waits until the gate has noticed and closed its own.
func (c *connections) end(t *testing.T) {
	testkit.Eventually(t, "the gate closes its connections", func() bool {
		none := true
		for conn := range c.open.Range {
			none = false
			_ = conn.(interface{ CloseWrite() error }).CloseWrite() // it may be closed already
		}
		return none
	})
}

// bothSchemes runs a test over plain HTTP and over TLS.
func bothSchemes(t *testing.T, handler func() http.Handler, test func(*testing.T, *rig, *connections)) {
	t.Parallel()
	for _, scheme := range []string{"http", "https"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			listener, accepted := httptest.NewUnstartedServer(handler()), new(connections)
			listener.Config.ConnState = accepted.track
			if t.Cleanup(listener.Close); scheme == "https" {
				listener.StartTLS()
			} else {
				listener.Start()
			}
			r := open(t, config.Server{URL: listener.URL, Headers: map[string]string{"Idempotency-Key": "makes net/http retry"}})
			if scheme == "https" {
				r.Trust(listener.Client().Transport.(*http.Transport).TLSClientConfig)
			}
			test(t, r, accepted)
		})
	}
}

func TestConnectionsAreReusedUntilTheServerClosesThem(t *testing.T) {
	bothSchemes(t, func() http.Handler { return rawHandler(true) }, func(t *testing.T, r *rig, accepted *connections) {
		for range 50 {
			equal(t, r.text(request(alice, `{"name":"params","text":"hi"}`)), "hi")
		}
		if n := accepted.total.Load(); n > 10 {
			t.Errorf("50 calls took %d connections", n)
		}
		accepted.end(t)
		equal(t, r.text(request(alice, `{"name":"params","text":"again"}`)), "again")
	})
}

func TestACallThatMayHaveRunIsNeverRepeated(t *testing.T) {
	handler := func() http.Handler {
		var runs atomic.Int64
		return onCall(streamable(mcp.StreamableHTTPOptions{}), func(w http.ResponseWriter, _ *http.Request, m *wire.Message) bool {
			how, _ := m.Params.Object("arguments").Text("text")
			w.Header().Set("Location", "/elsewhere?key=secret")
			switch status := 0; how {
			case "count":
				fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"text":"%d"}}`, []byte(m.ID), runs.Load())
			case "cut":
				runs.Add(1)
				panic(http.ErrAbortHandler)
			default:
				runs.Add(1)
				_, _ = fmt.Sscan(how, &status)
				w.WriteHeader(status)
			}
			return true
		})
	}
	bothSchemes(t, handler, func(t *testing.T, r *rig, _ *connections) {
		for i, how := range []string{"cut", "200", "202", "301", "302", "303", "400", "404", "500", "503"} {
			contains(t, r.text(tool(alice, "echo", how)), "failed", "!secret")
			equal(t, r.text(tool(alice, "echo", "count")), fmt.Sprint(i+1))
		}
		contains(t, r.text(tool(alice, "echo", "301")), "follows only a 307 or 308", "/elsewhere")
	})
}

// A switchable is a server that can be replaced behind its address.
type switchable struct{ atomic.Pointer[http.Handler] }

func (s *switchable) set(h http.Handler) *switchable {
	s.Store(&h)
	return s
}

func (s *switchable) ServeHTTP(w http.ResponseWriter, r *http.Request) { (*s.Load()).ServeHTTP(w, r) }

type statusSwap struct{ http.ResponseWriter }

func (s statusSwap) Unwrap() http.ResponseWriter { return s.ResponseWriter }

func (s statusSwap) WriteHeader(status int) {
	if status == http.StatusNotFound {
		status = http.StatusBadRequest
	}
	s.ResponseWriter.WriteHeader(status)
}

func TestAForgottenSessionIsStartedAnew(t *testing.T) {
	t.Parallel()
	server := new(switchable).set(streamable(mcp.StreamableHTTPOptions{}))
	r, heard := open(t, serve(t, server)), new(transcript)
	if err := r.Listen(t.Context(), alice, upstream.Client{}, []string{"note://a"}, heard.Notify); err != nil {
		t.Fatal(err)
	}
	r.text(tool(alice, "swap", "first"))

	server.set(streamable(mcp.StreamableHTTPOptions{}))
	equal(t, r.text(tool(alice, "swap", "second")), "<nil>")

	saysBadRequest := streamable(mcp.StreamableHTTPOptions{})
	server.set(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { saysBadRequest.ServeHTTP(statusSwap{w}, r) }))
	equal(t, r.text(tool(alice, "swap", "third")), "<nil>")
	testkit.Eventually(t, "the subscription is back", func() bool {
		r.text(tool(alice, "touch", "note://a"))
		return heard.String() != ""
	})
}

func TestACutStreamIsResumed(t *testing.T) {
	t.Parallel()
	server := mcp.NewServer(&mcp.Implementation{Name: "polling"}, nil)
	var runs atomic.Int64
	mcp.AddTool(server, &mcp.Tool{Name: "slow"}, func(_ context.Context, r *mcp.CallToolRequest, _ any) (*mcp.CallToolResult, any, error) {
		r.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: time.Millisecond})
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprint("run ", runs.Add(1))}}}, nil, nil
	})
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{EventStore: mcp.NewMemoryEventStore(nil)})
	equal(t, open(t, serve(t, handler)).text(tool(alice, "slow", "")), "run 1")
}

func TestAModernRefusalIsAResponse(t *testing.T) {
	t.Parallel()
	contains(t, open(t, modernWays["modern http"](t)).text(tool(alice, "missing", "")), "refused", "missing")
}

func TestAServerThatChangesEraIsFollowed(t *testing.T) {
	t.Parallel()
	server := new(switchable).set(streamable(mcp.StreamableHTTPOptions{Stateless: true}))
	r := open(t, serve(t, server)).watch()
	server.set(rawHandler(false))
	r.Refresh()
	testkit.Eventually(t, "the legacy tools are declared", func() bool { return r.names(catalog.Tools) == "one two three" })
	equal(t, r.Modern(), false)
}

func TestTheOldTransportPostsOnlyToItsOwnOrigin(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	r := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet {
			w.WriteHeader(http.StatusMethodNotAllowed)
		}
		fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", other.URL)
	}))).watch()
	contains(t, r.Status().Error, "another origin")
	equal(t, reached.Load(), false)
}

func TestEachOwnerLogsInAsThemselves(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		var generation atomic.Int64
		var seen transcript
		handler := onCall(streamable(mcp.StreamableHTTPOptions{Stateless: stateless}), func(w http.ResponseWriter, r *http.Request, _ *wire.Message) bool {
			token := r.Header.Get("Authorization")
			fmt.Fprintln(&seen, token)
			if strings.HasSuffix(token, " 0") {
				w.Header().Set("WWW-Authenticate", "Bearer expired")
				w.WriteHeader(http.StatusUnauthorized)
			}
			return strings.HasSuffix(token, " 0")
		})
		c := serve(t, handler)
		c.OAuth, c.Shared = &config.OAuth{Mode: "per_user"}, true
		errNoLogin := errors.New("no login yet")
		r := openWith(t, c, upstream.Options{
			Logins: logins(func(owner upstream.Owner, send func(string) *upstream.Rejection) error {
				if owner == bob || owner == (upstream.Owner{}) && generation.Load() == 0 {
					return errNoLogin
				}
				if rejection := send(fmt.Sprint(owner.User, " ", generation.Load())); rejection != nil {
					equal(t, fmt.Sprint(rejection.Status, rejection.Challenges), "401 [Bearer expired]")
					equal(t, send(fmt.Sprint(owner.User, " ", generation.Add(1))), nil)
				}
				return nil
			}),
		}).watch()
		equal(t, r.Status().State, upstream.Down)
		equal(t, r.text(tool(alice, "echo", "hi")), "hi")
		if _, err := r.Call(t.Context(), tool(bob, "echo", "")); !errors.Is(err, upstream.ErrLogin) || !errors.Is(err, errNoLogin) {
			t.Errorf("got %v, want the need for a login", err)
		}
		equal(t, seen.String(), "Bearer user:alice 0\nBearer user:alice 1\n")
		r.Refresh()
		testkit.Eventually(t, "the catalog is read", func() bool { return r.Status().State == upstream.Up })
	}
}

func TestACallCountsAsSentIfItsLoginEndsWhileItRuns(t *testing.T) {
	t.Parallel()
	var accepted atomic.Bool
	c := serve(t, at(wire.CallTool, func(w http.ResponseWriter, _ *http.Request) {
		accepted.Store(true)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 1\n\n")
	}, rawHandler(true)))
	c.OAuth = &config.OAuth{Mode: "per_user"}
	r := openWith(t, c, upstream.Options{Logins: logins(func(_ upstream.Owner, send func(string) *upstream.Rejection) error {
		if accepted.Load() {
			return errors.New("the login has expired")
		}
		equal(t, send("token"), nil)
		return nil
	})})
	for _, sent := range []bool{true, false} {
		call := request(alice, hello)
		if _, err := r.Call(t.Context(), call); !errors.Is(err, upstream.ErrLogin) || call.Sent != sent {
			t.Errorf("got %v, and Sent is %v", err, call.Sent)
		}
	}
}

// logins is an [upstream.Logins] made of a function.
type logins func(upstream.Owner, func(token string) *upstream.Rejection) error

func (l logins) Send(_ context.Context, _ *config.Server, owner upstream.Owner, send func(string) *upstream.Rejection) error {
	return l(owner, send)
}

func TestEndlessAnswersAreCutOff(t *testing.T) {
	t.Parallel()
	headers := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Large", strings.Repeat("x", 1<<20)) })))
	contains(t, headers.text(tool(alice, "echo", "")), "headers exceeded 262144 bytes")

	var page atomic.Int64
	lists := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if m, err := wire.Parse(body); err == nil && m.Method == wire.ListTools {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"tools":[],"nextCursor":"%d"}}`, []byte(m.ID), page.Add(1))
			return
		}
		raw(body, func(text string) { fmt.Fprint(w, text) })
	}))
	contains(t, open(t, lists).watch().Status().Error, "more than 10000 pages")
}

// A deaf is a Peer that counts what it is asked, and never answers.
type deaf struct{ asked atomic.Int64 }

func (*deaf) Notify(*wire.Message) {}

func (d *deaf) Ask(ctx context.Context, _ *wire.Message) (*wire.Message, error) {
	d.asked.Add(1)
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestOnlySoManyOfAServersRequestsWait(t *testing.T) {
	t.Parallel()
	var refusals atomic.Int64
	r := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if strings.Contains(string(body), `"error"`) {
			refusals.Add(1)
		}
		w.Header().Set("Content-Type", "text/event-stream")
		for i := 0; i < 300 && strings.Contains(string(body), wire.CallTool); i++ {
			fmt.Fprintf(w, "data: {\"jsonrpc\":\"2.0\",\"id\":%d,\"method\":%q}\n\n", i, wire.Elicit)
		}
		raw(body, func(text string) { fmt.Fprint(w, "data: ", text, "\n\n") })
	})))
	peer, call := new(deaf), tool(alice, "params", "")
	call.Peer, call.Client.Capabilities = peer, []byte(`{"elicitation":{}}`)
	r.text(call)
	testkit.Eventually(t, "those that waited are refused", func() bool { return refusals.Load() >= 256 })
	equal(t, peer.asked.Load(), 256)
}
