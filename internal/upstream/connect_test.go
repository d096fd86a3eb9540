package upstream_test

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
)

// peek returns a request's message and leaves its body to be read. For a request with none, Method is the HTTP method.
func peek(r *http.Request) *wire.Message {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	if m, err := wire.Parse(body); err == nil {
		return m
	}
	return &wire.Message{Method: r.Method}
}

// at has one handler answer a method, and another the rest.
func at(method string, instead http.HandlerFunc, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if peek(r).Method == method {
			instead(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	}
}

func answers(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, strings.ReplaceAll(body, "$ID", string(peek(r).ID)))
	}
}

func refuses(status int, id string, code int, text string) http.HandlerFunc {
	return answers(status, fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":%q}}`, id, code, text))
}

func silent(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func hangsUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func oldTransport() http.Handler {
	server := sdkServer(false)
	return mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

// together runs cases at once, however few cores there are: they mostly wait.
func together[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var running sync.WaitGroup
	for name, c := range cases {
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, c) }) })
	}
	running.Wait()
}

const hello = `{"name":"params","text":"hi"}`

func TestALegacyServerIsReachedHoweverAnOptionalStepFails(t *testing.T) {
	t.Parallel()
	cases := map[string]http.Handler{}
	for _, step := range []string{wire.Discover, wire.Initialized, http.MethodGet} {
		for name, fault := range map[string]http.HandlerFunc{
			"silence": silent, "hang-up": hangsUp, "202": answers(202, ""), "html": answers(200, "<html>"), "401": answers(401, ""),
			"404": answers(404, "Invalid session ID"), "500": answers(500, ""), "null id": refuses(200, "null", -32600, "Invalid Request"),
			"silent stream": func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "text/event-stream")
				w.(http.Flusher).Flush()
				silent(w, r)
			},
		} {
			cases[step+" "+name] = at(step, fault, rawHandler(true))
		}
	}
	together(t, cases, func(t *testing.T, h http.Handler) {
		r := open(t, serve(t, h)).watch()
		equal(t, r.names(catalog.Tools), "one two three")
		equal(t, r.text(request(alice, hello)), "hi")
	})
}

func TestAServerThatIsParticularAboutTheHandshakeIsReached(t *testing.T) {
	t.Parallel()
	legacy := streamable(mcp.StreamableHTTPOptions{})
	only := func(method string, accepts func(*wire.Message) bool, refusal http.HandlerFunc) http.Handler {
		var accepted atomic.Bool
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			m := peek(r)
			if m.Method == method && accepts(m) {
				accepted.Store(true)
			} else if m.Method == method || m.Method == wire.CallTool && !accepted.Load() {
				refusal(w, r)
				return
			}
			legacy.ServeHTTP(w, r)
		})
	}
	var started atomic.Bool
	modern := streamable(mcp.StreamableHTTPOptions{Stateless: true})
	old := oldTransport()
	together(t, map[string]http.Handler{
		"initialized needs params": only(wire.Initialized, func(m *wire.Message) bool { return m.Params != nil }, answers(400, "")),
		"one older revision": only(wire.Initialize, func(m *wire.Message) bool { return string(m.Params.Get("protocolVersion")) == `"2025-03-26"` },
			answers(400, `{"jsonrpc":"2.0","id":$ID,"error":{"code":-32602,"message":"Unsupported","data":{"supported":["2024-11-05","2025-03-26"]}}}`)),
		"modern and slow to start": at(wire.Initialize, refuses(400, "$ID", -32022, "Unsupported"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if started.Swap(true) {
				modern.ServeHTTP(w, r)
			} else {
				silent(w, r)
			}
		})),
		"old transport that streams on any method": http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				peek(r)
				r.Method = http.MethodGet
			}
			old.ServeHTTP(w, r)
		}),
	}, func(t *testing.T, h http.Handler) {
		equal(t, open(t, serve(t, h)).text(tool(alice, "echo", "hi")), "hi")
	})
}

func TestAFailedInitializeIsNamedAndTriedAgain(t *testing.T) {
	t.Parallel()
	together(t, map[string]http.HandlerFunc{"silence": silent, "hang-up": hangsUp, "500": answers(500, ""), "error": refuses(200, "$ID", -32603, "no database")},
		func(t *testing.T, fault http.HandlerFunc) {
			server := new(switchable).set(at(wire.Initialize, fault, rawHandler(false)))
			c := serve(t, server)
			c.Timeout = 2 * time.Second
			r := open(t, c).watch()
			contains(t, r.Status().Error, "initialize: ")
			server.set(rawHandler(false))
			testkit.Eventually(t, "it is up", func() bool { return r.Status().State == upstream.Up })
		})
}

func TestAChildIsStartedAgainOnlyIfTheProbeHangsIt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("elsewhere the gate waits two minutes first")
	}
	t.Parallel()
	type start struct {
		server config.Server
		starts int
	}
	together(t, map[string]start{"hung": {shell("echo started >&2", "sleep 600"), 2}, "slow": {shell("echo started >&2; sleep 7", refuse), 1}}, func(t *testing.T, c start) {
		r := open(t, c.server)
		contains(t, r.text(tool(alice, "t", "")), "!failed")
		starts := func() int { return strings.Count(r.log.String(), "line=started") }
		testkit.Eventually(t, "each start is logged", func() bool { return starts() >= c.starts })
		equal(t, starts(), c.starts)
	})
}

func TestCallersDoNotShareTheSessionOfAServerThatWasModern(t *testing.T) {
	t.Parallel()
	server := new(switchable).set(streamable(mcp.StreamableHTTPOptions{Stateless: true}))
	c := serve(t, server)
	c.IdleTimeout, c.CallerHeader = 10*time.Millisecond, "X-Caller"
	r := open(t, c)
	equal(t, r.text(tool(alice, "echo", "hi")), "hi")
	testkit.Eventually(t, "the session has ended", func() bool { return r.Status().Sessions == 0 })
	var startedFor transcript
	server.set(at(wire.Initialize, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&startedFor, r.Header.Get("X-Caller"))
		rawHandler(false)(w, r)
	}, rawHandler(false)))
	equal(t, r.text(request(bob, hello)), "hi")
	contains(t, startedFor.String(), bob.User)
}

// A forgetful is a legacy server, on either transport, that can forget its sessions and counts the tool calls that it runs.
type forgetful struct {
	http.Handler
	tell          http.HandlerFunc
	sessions      sync.Map // whether each is forgotten
	runs          atomic.Int64
	forgetInCall  atomic.Bool
	stillGetsPing bool
}

func (f *forgetful) forget() {
	for id := range f.sessions.Range {
		f.sessions.Store(id, true)
	}
}

func (f *forgetful) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	method := peek(r).Method
	if id := r.Header.Get(wire.HeaderSession) + r.URL.RawQuery; id != "" && r.Method == http.MethodPost {
		if forgotten, _ := f.sessions.LoadOrStore(id, false); forgotten == true && (method != wire.Ping || !f.stillGetsPing) {
			f.tell(w, r)
			return
		}
	}
	if method == wire.CallTool {
		if f.runs.Add(1); f.forgetInCall.Swap(false) {
			f.forget()
			f.tell(w, r)
			return
		}
	}
	f.Handler.ServeHTTP(w, r)
}

func TestALostSessionIsReplacedHoweverItIsTold(t *testing.T) {
	t.Parallel()
	type loss struct {
		server *forgetful
		// rejects is set if the server's answer shows that a call has not run.
		rejects bool
	}
	cases := map[string]loss{}
	for name, tell := range map[string]http.HandlerFunc{
		"400":             refuses(400, "null", -32000, "Bad Request: No valid session ID provided"),
		"401":             answers(401, "Unauthorized: Session not found"),
		"404":             answers(404, "Could not find session"),
		"404 with -32601": refuses(404, "null", -32601, "Not Found: Invalid session ID"),
		"410":             answers(410, ""),
		"500":             answers(500, "Internal Server Error"),
		"503":             refuses(503, "null", -32001, "MCP session is unknown or expired"),
		"200":             refuses(200, "$ID", -32000, "Please reconnect"),
		"200 with no id":  refuses(200, "null", -32602, "Unknown session"),
		"200 from Python": refuses(200, "$ID", -32602, "Invalid request parameters"),
		"hang-up":         hangsUp,
	} {
		for transport, h := range map[string]http.Handler{"streamable ": streamable(mcp.StreamableHTTPOptions{}), "sse ": oldTransport()} {
			cases[transport+name] = loss{&forgetful{Handler: h, tell: tell, stillGetsPing: name == "200 from Python"}, name[0] == '4'}
		}
	}
	together(t, cases, func(t *testing.T, c loss) {
		r := open(t, serve(t, c.server))
		equal(t, r.text(tool(alice, "swap", "first")), "<nil>")
		c.server.forget()
		if !c.rejects {
			contains(t, r.text(tool(alice, "swap", "lost")), "!<nil>", "!first", "!not sent")
		}
		equal(t, r.text(tool(alice, "swap", "second")), "<nil>")
		equal(t, c.server.runs.Load(), 2)

		c.server.forget()
		if response, err := r.Call(t.Context(), &upstream.Request{Owner: alice, Method: wire.ListPrompts}); err != nil || response.Error != nil {
			t.Errorf("a request that only reads was not sent again: %v, %v", response, err)
		}
		if !c.rejects {
			c.server.forgetInCall.Store(true)
			contains(t, r.text(tool(alice, "echo", "ran")), "!ran")
			equal(t, c.server.runs.Load(), 3)
		}
	})
}

func TestASessionKeepsItsStateThroughFailuresThatAreNoLoss(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(http.Handler) http.Handler{
		"outage":        func(http.Handler) http.Handler { return answers(503, "") },
		"expired token": func(http.Handler) http.Handler { return answers(401, "") },
		"a tool's own session": func(h http.Handler) http.Handler {
			return at(wire.CallTool, refuses(200, "$ID", -32000, "Browser session not found"), h)
		},
		"no ping": func(h http.Handler) http.Handler {
			return at(wire.CallTool, answers(400, ""), at(wire.Ping, answers(400, ""), h))
		},
	}, func(t *testing.T, failing func(http.Handler) http.Handler) {
		healthy := streamable(mcp.StreamableHTTPOptions{})
		server := new(switchable).set(healthy)
		r := open(t, serve(t, server))
		r.text(tool(alice, "swap", "kept"))
		server.set(failing(healthy))
		contains(t, r.text(tool(alice, "swap", "refused")), "!kept", "!<nil>")
		server.set(healthy)
		equal(t, r.text(tool(alice, "swap", "")), "kept")
	})
}

func TestARefusedConnectionIsNotSentUnlessItResumesACall(t *testing.T) {
	t.Parallel()
	for _, stateless := range []bool{false, true} {
		listener := httptest.NewUnstartedServer(streamable(mcp.StreamableHTTPOptions{Stateless: stateless}))
		listener.Config.SetKeepAlivesEnabled(false)
		listener.Start()
		r := open(t, config.Server{URL: listener.URL})
		equal(t, r.text(tool(alice, "echo", "hi")), "hi")
		_ = listener.Config.Close()
		contains(t, r.text(tool(alice, "echo", "hi")), "the request was not sent", "connection refused")
	}

	listener := httptest.NewUnstartedServer(nil)
	listener.Config.Handler = at(wire.CallTool, func(w http.ResponseWriter, _ *http.Request) {
		_ = listener.Listener.Close()
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprint(w, "id: 1\n\n")
	}, rawHandler(true))
	listener.Config.SetKeepAlivesEnabled(false)
	listener.Start()
	contains(t, open(t, config.Server{URL: listener.URL}).text(request(alice, hello)), "connection refused", "!not sent")
}

func TestARedirectOnTheSameOriginIsFollowed(t *testing.T) {
	t.Parallel()
	type redirect struct {
		status   int
		location string
		next     http.Handler
		// once is set if calls must go straight to the new place.
		once bool
	}
	together(t, map[string]redirect{
		"slash":             {307, "/mcp/", streamable(mcp.StreamableHTTPOptions{}), true},
		"slash, modern":     {307, "https://HOST/mcp/", streamable(mcp.StreamableHTTPOptions{Stateless: true}), true},
		"moved":             {308, "v2", streamable(mcp.StreamableHTTPOptions{}), false},
		"behind a proxy":    {307, "http://HOST/mcp/", streamable(mcp.StreamableHTTPOptions{}), true},
		"old transport 301": {301, "/sse/", oldTransport(), true},
	}, func(t *testing.T, c redirect) {
		var redirectedCalls atomic.Int64
		listener := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			equal(t, r.Header.Get("Authorization"), "Bearer own")
			if r.URL.Path != "/mcp" {
				c.next.ServeHTTP(w, r)
				return
			}
			if peek(r).Method == wire.CallTool {
				redirectedCalls.Add(1)
			}
			w.Header().Set("Location", strings.Replace(c.location, "HOST", r.Host, 1))
			w.WriteHeader(c.status)
		}))
		t.Cleanup(listener.Close)
		r := open(t, config.Server{URL: listener.URL + "/mcp", Headers: map[string]string{"Authorization": "Bearer own"}})
		r.Trust(listener.Client().Transport.(*http.Transport).TLSClientConfig)
		equal(t, r.text(tool(alice, "echo", "hi")), "hi")
		equal(t, redirectedCalls.Load() == 0, c.once)
	})
}

func TestARedirectNeverLeavesTheOriginOrGoesOnForever(t *testing.T) {
	t.Parallel()
	other := serve(t, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another origin was reached") })).URL
	for location, want := range map[string]string{
		other: "same origin", strings.TrimPrefix(other, "http:"): "same origin", strings.Replace(other, "//", "//HOST@", 1): "same origin",
		"https://HOST/": "same origin", "/again": "more than 5 times",
	} {
		r := open(t, serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", strings.Replace(location, "HOST", r.Host, 1))
			w.WriteHeader(http.StatusTemporaryRedirect)
		})))
		contains(t, r.text(tool(alice, "echo", "")), "failed", want)
	}
}

func TestABalancersCookieKeepsEachSessionOnItsNode(t *testing.T) {
	t.Parallel()
	for _, shared := range []bool{false, true} {
		for _, nodes := range [][]http.Handler{{streamable(mcp.StreamableHTTPOptions{}), streamable(mcp.StreamableHTTPOptions{})}, {oldTransport(), oldTransport()}} {
			var turn atomic.Int64
			c := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				node := turn.Add(1) % 2
				if cookie, err := r.Cookie("node"); err == nil {
					node = int64(cookie.Value[0] - '0')
				} else {
					w.Header().Set("Set-Cookie", fmt.Sprint("node=", node))
				}
				nodes[node].ServeHTTP(w, r)
			}))
			c.Shared = shared
			r := open(t, c)
			for _, owner := range []upstream.Owner{alice, bob} {
				r.text(tool(owner, "swap", owner.User))
				equal(t, r.text(tool(owner, "swap", owner.User)), owner.User)
				equal(t, r.text(tool(owner, "swap", "")), owner.User)
			}
		}
	}
}

func TestACookieSetForOneCallerIsNeverSentForAnother(t *testing.T) {
	t.Parallel()
	type sharing struct{ stateless, shared bool }
	together(t, map[string]sharing{"legacy": {}, "shared": {shared: true}, "modern": {stateless: true}}, func(t *testing.T, how sharing) {
		var seen transcript
		c := serve(t, onCall(streamable(mcp.StreamableHTTPOptions{Stateless: how.stateless}), func(w http.ResponseWriter, r *http.Request, m *wire.Message) bool {
			who, _ := m.Params.Object("arguments").Text("text")
			if cookie, err := r.Cookie("who"); err == nil && cookie.Value != who {
				t.Errorf("%s sent the cookie of %s", who, cookie.Value)
			}
			fmt.Fprintln(&seen, len(r.Cookies()), r.Cookies()[0])
			w.Header()["Set-Cookie"] = []string{"who=" + who, "key=replaced", "large=" + strings.Repeat("x", 5000)}
			for i := range 100 {
				w.Header().Add("Set-Cookie", fmt.Sprintf("c%d=1", i))
			}
			return false
		}))
		c.Shared, c.Headers = how.shared, map[string]string{"Cookie": "key=configured"}
		r := open(t, c).watch()
		for _, owner := range []upstream.Owner{alice, bob, alice, bob} {
			equal(t, r.text(tool(owner, "echo", owner.User)), owner.User)
		}
		if how == (sharing{}) {
			equal(t, seen.String(), strings.Repeat("1 key=configured\n", 2)+strings.Repeat("50 key=configured\n", 2))
		} else {
			equal(t, seen.String(), strings.Repeat("1 key=configured\n", 4))
		}
	})
}

type compressor interface {
	io.WriteCloser
	Flush() error
}

// A compressing is a proxy's writer that compresses each write at once, and leaves a stream open.
type compressing struct {
	http.ResponseWriter
	start   func(io.Writer) compressor
	apart   bool
	current compressor
}

func (c *compressing) Write(p []byte) (int, error) {
	if c.current == nil {
		c.current = c.start(c.ResponseWriter)
	}
	n, err := c.current.Write(p)
	if err = errors.Join(err, c.current.Flush()); c.apart {
		c.end()
	}
	return n, err
}

func (c *compressing) end() {
	if c.current != nil {
		_ = c.current.Close()
		c.current = nil
	}
}

func (c *compressing) Flush() { c.ResponseWriter.(http.Flusher).Flush() }

func compressed(coding string, how compressing, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", coding)
		writer := how
		writer.ResponseWriter = w
		defer writer.end()
		next.ServeHTTP(&writer, r)
	}
}

func gzipped(w io.Writer) compressor { return gzip.NewWriter(w) }

func TestAnswersThatAreCompressedUnaskedAreRead(t *testing.T) {
	t.Parallel()
	cases := map[string]http.Handler{}
	for coding, how := range map[string]compressing{
		"gzip": {start: gzipped}, "identity, GZIP": {start: gzipped, apart: true},
		"deflate": {start: func(w io.Writer) compressor { return zlib.NewWriter(w) }},
		"Deflate": {start: func(w io.Writer) compressor {
			bare, _ := flate.NewWriter(w, flate.BestSpeed)
			return bare
		}},
	} {
		cases[coding+" json"] = compressed(coding, how, streamable(mcp.StreamableHTTPOptions{JSONResponse: true}))
		cases[coding+" modern"] = compressed(coding, how, streamable(mcp.StreamableHTTPOptions{Stateless: true}))
		cases[coding+" sse"] = compressed(coding, how, oldTransport())
	}
	together(t, cases, func(t *testing.T, h http.Handler) {
		r := open(t, serve(t, h))
		equal(t, r.text(tool(alice, "echo", "hi")), "hi")
		contains(t, r.text(tool(alice, "missing", "")), "refused", "missing")
	})
	contains(t, open(t, serve(t, compressed("br", compressing{start: gzipped}, rawHandler(false)))).text(request(alice, hello)), "compressed with br")
}

func TestTheSizeLimitCountsDecompressedBytes(t *testing.T) {
	t.Parallel()
	for _, events := range []bool{false, true} {
		r := open(t, serve(t, compressed("gzip", compressing{start: gzipped}, rawHandler(events))))
		if _, err := r.Call(t.Context(), request(alice, fmt.Sprintf(`{"name":"large","arguments":{"size":%d}}`, wire.MaxMessage))); !errors.Is(err, upstream.ErrTooLarge) {
			t.Errorf("got %v, want ErrTooLarge", err)
		}
		equal(t, len(r.text(request(alice, `{"name":"large","arguments":{"size":1000000}}`))), 1000000)
	}
}

func TestAListThatTimesOutLeadsToNoPing(t *testing.T) {
	t.Parallel()
	c := shell("", refuse)
	c.Args[1] = strings.Replace(c.Args[1], "case $line in", `echo "$line" >&2; case $line in */list*|*hang*) ;;`, 1)
	c.Timeout = time.Second
	r := open(t, c)
	testkit.Eventually(t, "it has started", func() bool { return !strings.Contains(r.text(tool(alice, "t", "")), "failed") })
	if _, err := r.Call(t.Context(), &upstream.Request{Owner: alice, Method: wire.ListTools}); !errors.Is(err, upstream.ErrTimeout) {
		t.Errorf("got %v, want ErrTimeout", err)
	}
	contains(t, r.text(tool(alice, "hang", "")), "timeout")
	testkit.Eventually(t, "the call is followed up", func() bool { return strings.Contains(r.log.String(), "ping") })
	contains(t, strings.Split(r.log.String(), "ping")[0], "hang")
	equal(t, strings.Count(r.log.String(), "ping"), 1)
}
