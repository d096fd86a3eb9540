package upstream_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/upstream"
)

// operator connects an agent that operates the server s.
func operator(t *testing.T, k *servertest.Kit, name string) *testkit.Agent {
	k.Grant(name + " operator server:s")
	return k.Connect(t, testkit.Dial{Key: k.Key(name), Server: "s"})
}

func review(t *testing.T, k *servertest.Kit) catalog.Review {
	view, err := k.Store.View(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := k.Service.Setup().Gate.Catalog(view)
	if err != nil {
		t.Fatal(err)
	}
	return snapshot.Review("s")
}

func accept(t *testing.T, k *servertest.Kit) {
	if err := k.Service.Catalog.Accept(t.Context(), "s", authz.Author{Name: "test"}, review(t, k).Digest); err != nil {
		t.Fatal(err)
	}
}

func answer(a *testkit.Agent, tool, text string) string {
	result, _ := a.Call(tool, map[string]string{"text": text})
	return result
}

func TestAToolThatASessionAddsIsPinnedAndServedToThatCallerAlone(t *testing.T) {
	t.Parallel()
	for _, role := range []string{"legacy", "modern"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			k := servertest.Start(t, fmt.Sprintf("servers: {s: {command: %q, cwd: /, env: {ROLE: %s, GORACE: atexit_sleep_ms=0}}}", os.Args[0], role))
			a, b := operator(t, k, "agent:a"), operator(t, k, "agent:b")
			answer(a, "add", "zebra")
			testkit.Eventually(t, "the tool waits for review", func() bool { return len(review(t, k).Differences) == 1 })
			equal(t, review(t, k).Differences[0].InSessions, true)
			contains(t, a.ToolNames(), "echo", "!zebra")
			accept(t, k)
			contains(t, a.ToolNames(), "echo", "zebra")
			contains(t, b.ToolNames()+answer(b, "zebra", ""), "echo", "!zebra", "unknown tool")

			k.Restart()
			a = operator(t, k, "agent:a")
			contains(t, a.ToolNames(), "!zebra")
			answer(a, "add", "zebra")
			testkit.Eventually(t, "the pin has outlasted the restart", func() bool { return strings.Contains(a.ToolNames(), "zebra") })
		})
	}
}

func TestEachPersonGetsTheirOwnToolsAndVariants(t *testing.T) {
	t.Parallel()
	for _, era := range testkit.Eras {
		for _, follows := range []bool{false, true} {
			t.Run(fmt.Sprint(era, follows), func(t *testing.T) {
				t.Parallel()
				upstream := serve(t, mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
					who := strings.TrimPrefix(r.Header.Get("X-Caller"), "user:")
					server := testkit.Notes()
					run := func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
						return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "for " + who}}}, nil
					}
					schema := map[string]any{"type": "object", "properties": map[string]any{"project": map[string]any{"const": "project-" + who}}}
					server.AddTool(&mcp.Tool{Name: "search", InputSchema: schema}, run)
					if who == "alice" {
						server.AddTool(&mcp.Tool{Name: "payroll", InputSchema: schema}, run)
						server.RemoveTools("erase")
					}
					return server
				}, &mcp.StreamableHTTPOptions{Stateless: era == testkit.Modern}))
				k := servertest.Start(t, fmt.Sprintf("servers: {s: {url: %s, caller_header: X-Caller, follow_changes: %v}}", upstream.URL, follows))
				alice, bob := operator(t, k, "user:alice"), operator(t, k, "user:bob")
				if !follows {
					equal(t, alice.ToolNames()+"; "+bob.ToolNames(), "read write; erase read write")
					equal(t, len(review(t, k).Differences), 3)
					accept(t, k)
				}
				equal(t, answer(alice, "payroll", ""), "for alice")
				equal(t, alice.ToolNames()+"; "+bob.ToolNames(), "payroll read search write; erase read search write")
				for tool, err := range bob.Tools(t.Context(), nil) {
					contains(t, fmt.Sprint(tool.InputSchema, err), "!alice")
				}

				sessions := k.Service.Setup().Upstreams["s"].Status().Sessions
				equal(t, k.Connect(t, testkit.Dial{Key: k.Key("user:stranger"), Server: "s"}).ToolNames(), "")
				equal(t, k.Service.Setup().Upstreams["s"].Status().Sessions, sessions)
			})
		}
	}
}

func TestAPersonWhoseListFailedOnceGetsItLater(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	upstream := serve(t, mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server := testkit.Notes()
		if r.Header.Get("X-Caller") == "user:alice" {
			server.RemoveTools("erase")
			server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
				return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
					if method == "tools/list" && !mended.Load() {
						return nil, errors.New("not now")
					}
					return next(ctx, method, r)
				}
			})
		}
		return server
	}, nil))
	alice := operator(t, servertest.Start(t, "servers: {s: {url: "+upstream.URL+", caller_header: X-Caller}}"), "user:alice")
	equal(t, alice.ToolNames(), "erase read write")
	mended.Store(true)
	testkit.Eventually(t, "she has her own", func() bool { return alice.ToolNames() == "read write" })
}

func TestACallGoesToNoSessionThatHasChangedItsTool(t *testing.T) {
	t.Parallel()
	var sessions atomic.Int64
	upstream := serve(t, mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		server := testkit.Notes()
		// The first caller's session, which follows the gate's own, has another schema.
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"initialize"`)) && sessions.Add(1) == 2 {
			mcp.AddTool(server, &mcp.Tool{Name: "read"}, func(context.Context, *mcp.CallToolRequest, struct{ Key string }) (*mcp.CallToolResult, any, error) {
				t.Error("the changed tool was called")
				return nil, nil, nil
			})
		}
		return server
	}, nil))
	k := servertest.Start(t, "servers: {s: {url: "+upstream.URL+"}}")
	first := operator(t, k, "agent:a")
	equal(t, answer(first, "write", "a"), "write a")
	second := k.Connect(t, testkit.Dial{Key: k.Key("agent:a"), Server: "s", Era: testkit.Legacy, Options: &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, errors.New("no") },
	}})
	equal(t, answer(second, "write", "b")+", "+answer(second, "read", "b"), "write b, read b")
	contains(t, answer(first, "read", "a"), "has changed this tool")
}

func TestListsThatDifferAtEachReadingAreNotReadWithoutEnd(t *testing.T) {
	t.Parallel()
	var readings atomic.Int64
	server := testkit.Notes()
	server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method != "tools/list" {
				return next(ctx, method, r)
			}
			tool := &mcp.Tool{Name: "read", Description: fmt.Sprint("Reading ", readings.Add(1)), InputSchema: map[string]any{"type": "object"}}
			return &mcp.ListToolsResult{Tools: []*mcp.Tool{tool}}, nil
		}
	})
	k := servertest.Start(t, "servers: {s: {url: "+testkit.Upstream(t, server, testkit.Legacy)+"}}")
	equal(t, answer(operator(t, k, "agent:a"), "read", "a"), "read a")
	testkit.Eventually(t, "the readings stop", func() bool {
		before := readings.Load()
		time.Sleep(time.Second)
		return readings.Load() == before
	})
}

// changingServer starts a gate whose server s reads its one tool from a file as it starts, and notes a call in the file "called".
func changingServer(t *testing.T, dir, keys string) (_ *servertest.Kit, offer func(hints string)) {
	offer = func(hints string) {
		testkit.WriteFile(t, dir, "tool", `{"name":"t","inputSchema":{"type":"object"},"annotations":`+hints+`}`)
	}
	offer(`{"readOnlyHint":true}`)
	script := testkit.WriteFile(t, dir, "server.sh", `tool=$(cat tool); echo $$ >pid; test -e slow && sleep 0.5
		while read -r line; do
			id=${line#*'"id":'}; id=${id%%,*}
			case $line in
			*server/discover*) `+refuse+`;;
			*tools/call*) touch called; echo '{"jsonrpc":"2.0","id":'$id',"result":{"content":[]}}';;
			*'"id":'*) echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2024-11-05","tools":['$tool']}}';;
			esac
		done`)
	return servertest.Start(t, fmt.Sprintf("servers: {s: {command: sh, args: [%q], cwd: %q, %s}}", script, dir, keys)), offer
}

func TestASharedProcessThatRestartsGetsNoCallForAChangedTool(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	k, offer := changingServer(t, dir, "shared: true, sandbox: false")
	a, server := operator(t, k, "agent:a"), k.Service.Setup().Upstreams["s"]
	offer(`{"destructiveHint":true}`)
	testkit.WriteFile(t, dir, "slow", "")
	if err := exec.Command("sh", "-c", `kill $(cat "$0")`, dir+"/pid").Run(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the gate notices", func() bool { return server.Status().Failures > 0 })
	answer(a, "t", "")
	testkit.Eventually(t, "the tool is held", func() bool { return a.ToolNames() == "" })
	if _, err := os.Stat(filepath.Join(dir, "called")); err == nil {
		t.Error("the changed tool was called")
	}
}

func TestNoProcessIsKeptForTheCatalogAndAChangedToolGetsNoCall(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	k, offer := changingServer(t, dir, "shared: false")
	a, server := operator(t, k, "agent:a"), k.Service.Setup().Upstreams["s"]
	testkit.Eventually(t, "the catalog's process ends", func() bool { return server.Status().Sessions == 0 })
	equal(t, a.ToolNames(), "t")

	offer(`{"destructiveHint":true}`)
	contains(t, answer(a, "t", ""), "has changed this tool", "not sent")
	if _, err := os.Stat(filepath.Join(dir, "called")); err == nil {
		t.Error("the changed tool was called")
	}
	testkit.Eventually(t, "it is held for everyone", func() bool { return operator(t, k, "agent:b").ToolNames() == "" })
}

// A call that finds its tool in the new catalog would otherwise be refused, since the caller's own lists were never read.
func TestACallerNeedsASessionAsSoonAsARecoveredServerIsDeclared(t *testing.T) {
	t.Parallel()
	server := new(switchable).set(http.NotFoundHandler())
	c := serve(t, server)
	c.CallerHeader = "X-Caller"
	r, needed := open(t, c), make(chan bool, 1)
	go r.Watch(func(catalog.Declaration) error { //nolint:unparam // Watch sets the signature
		select {
		case needed <- r.NeedsSession(alice, upstream.Client{}):
		default:
		}
		return nil
	})
	<-r.Tried()
	equal(t, r.NeedsSession(alice, upstream.Client{}), false)
	server.set(streamable(mcp.StreamableHTTPOptions{Stateless: true}))
	r.Refresh()
	equal(t, <-needed, true)
}
