package mcp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	proxy "github.com/toolgate/toolgate/internal/front/mcp"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
)

func TestAHealthyServerIsNotHeldUpByOthers(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		mended, inner := make(chan struct{}), newStub(era)
		refusing := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-mended:
				inner.ServeHTTP(w, r)
			default:
				panic(http.ErrAbortHandler)
			}
		}))
		hanging := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
		}))
		k := servertest.Prepare(t, testkit.WriteFile(t, t.TempDir(), "toolgate.yaml",
			fmt.Sprintf("servers: {well: {url: %q}, refusing: {url: %q}, hanging: {url: %q}}", serve(t, inner), refusing, hanging)))
		k.Launch()
		c := dial(t, k.Gate+"/mcp", granted(k, "agent:a", "well/echo", "refusing/echo", "hanging/echo"), era)
		testkit.Eventually(t, "the healthy tools arrive", func() bool { return c.names() == "well__echo" })
		has(t, c.call("well__echo", "{}"), "structuredContent")
		equal(t, k.Service.Setup().Upstreams["hanging"].Status().Failures, 0) // its first attempt still hangs
		stream := c.listen()
		close(mended)
		has(t, stream.next(), wire.ToolsChanged)
		equal(t, c.names(), "refusing__echo well__echo")
	})
}

// withoutKeepAlives starts a server to which the gate keeps no idle connection.
// A call that is written to one just as the server closes it counts as one that may have run.
func withoutKeepAlives(h http.Handler) *httptest.Server {
	listener := httptest.NewUnstartedServer(h)
	listener.Config.SetKeepAlivesEnabled(false)
	listener.Start()
	return listener
}

func TestACallToAServerThatIsDownSaysThatItWasNotSent(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		listener := withoutKeepAlives(newStub(era))
		k := startGate(t, listener.URL, "")
		c := dial(t, k.Gate+"/mcp/s", operator(k, "agent:a"), testkit.Modern)
		listener.Close()
		reply := c.call("echo", "{}")
		has(t, reply, `"isError":true`, "was not sent")
		lacks(t, reply, "127.0.0.1")
		has(t, c.names(), "echo")
	})
}

func TestAServerThatRestartsGetsANewSessionAndNoCallTwice(t *testing.T) {
	inEachPairing(t, func(t *testing.T, clientEra, serverEra testkit.Era) {
		w := newWorkshop()
		var current atomic.Pointer[mcp.StreamableHTTPHandler]
		restart := func() {
			current.Store(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return w.Server }, &mcp.StreamableHTTPOptions{Stateless: serverEra == testkit.Modern}))
		}
		restart()
		listener := withoutKeepAlives(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) }))
		t.Cleanup(listener.Close)
		defer close(w.release)
		k := startGate(t, listener.URL, "")
		c := dial(t, k.Gate+"/mcp/s", operator(k, "agent:a"), clientEra)
		call, _ := c.begin(waitCall)
		w.await(t, "waiting", 1)
		restart()
		listener.CloseClientConnections()
		has(t, <-call, "may have run")
		has(t, c.call("echo", `{"text":"again"}`), "echo again")
		equal(t, strings.Count(w.received(), wire.CallTool), 2)
	})
}

func TestACallThatOverrunsItsTimeoutIsCancelled(t *testing.T) {
	inEachPairing(t, func(t *testing.T, clientEra, serverEra testkit.Era) {
		k, w := startWorkshop(t, serverEra, "timeout: 3s")
		has(t, dial(t, k.Gate+"/mcp/s", operator(k, "agent:a"), clientEra).ask(wire.CallTool, waitCall), `"isError":true`, "timed out")
		w.await(t, "stopped a", 1)
	})
}

// With TOOLGATE_TEST_LONG set, the call takes 90 seconds under the real limits.
func TestALongCallOutlastsEveryOtherTimeLimitAndIsKeptAlive(t *testing.T) {
	inEachPairing(t, func(t *testing.T, clientEra, serverEra testkit.Era) {
		k, w := startWorkshop(t, serverEra, "timeout: 5m")
		length := 90 * time.Second
		url, _ := limited(t, k, func(l *proxy.Limits) {
			if os.Getenv("TOOLGATE_TEST_LONG") == "" {
				length, l.Read, l.Write, l.KeepAlive = 4*time.Second, 2*time.Second, 2*time.Second, time.Second
			}
		})
		reply := dial(t, url, operator(k, "agent:a"), clientEra).start(wire.CallTool, waitCall) // a keep-alive brings the headers
		time.AfterFunc(length, func() { close(w.release) })
		has(t, reply.text(), ":\n\n", "done a")
	})
}

func TestAReloadKeepsCallersAndABadConfigKeepsTheOldOne(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		k, w := startWorkshop(t, era, "")
		rewrite := func(servers string) error {
			testkit.WriteFile(t, filepath.Dir(k.File), filepath.Base(k.File), "servers: "+servers)
			return k.Reload()
		}
		c := dial(t, k.Gate+"/mcp", granted(k, "agent:a", "s/wait", "s/echo", "added/echo"), era)
		k.Grant("agent:a reader resource:s")
		stream, url := c.listen("note://open/a"), k.Config.Servers["s"].URL
		call, _ := c.begin(`{"name":"s__wait","arguments":{"text":"a"}}`)
		w.await(t, "waiting", 1)

		has(t, fmt.Sprint(rewrite(`{s: {ulr: x}}`)), "ulr")
		has(t, fmt.Sprint(rewrite(fmt.Sprintf(`{s: {url: %q, rules: [{tools: [echo], require: "args."}]}}`, url))), "require")
		has(t, c.call("s__echo", `{"text":"no"}`), "echo no")

		equal(t, rewrite(fmt.Sprintf(`{s: {url: %q, timeout: 4m, rules: [{tools: [echo], require: "args.text == 'yes'"}]}, added: {url: %q}}`, url, serve(t, newStub(era)))), nil)
		has(t, c.call("s__echo", `{"text":"no"}`), `"stage":"arguments"`)
		has(t, stream.next(), wire.ToolsChanged)
		equal(t, c.names(), "added__echo s__echo s__wait")
		close(w.release)
		has(t, <-call, "done a")
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() { // until the subscription has moved to the server's new sessions
			for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
				w.touch("note://open/a")
			}
		}()
		has(t, stream.next(), wire.ResourceUpdated)
	})
}

func TestADrainEndsStreamsFinishesCallsAndTakesNoMore(t *testing.T) {
	inEachEra(t, func(t *testing.T, era testkit.Era) {
		k, w := startWorkshop(t, era, "")
		url, h := limited(t, k, func(*proxy.Limits) {})
		c := dial(t, url, operator(k, "agent:a"), era)
		stream := c.listen()
		call, _ := c.begin(waitCall)
		w.await(t, "waiting", 1)
		drained := make(chan struct{})
		go func() { h.Drain(t.Context()); close(drained) }()
		lacks(t, stream.text(), "error")
		equal(t, c.start(wire.CallTool, waitCall).status, http.StatusServiceUnavailable)
		close(w.release)
		has(t, <-call, "done a")
		<-drained
	})
}
