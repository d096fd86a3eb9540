package mcp_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
)

// TestMain lets the test binary stand in for a server's process.
func TestMain(m *testing.M) {
	era := testkit.Era(os.Getenv("STUB_ERA"))
	if era == "" {
		os.Exit(m.Run())
	}
	s := newStub(era)
	for r := bufio.NewReader(os.Stdin); ; {
		line, err := wire.AppendLine(nil, r, wire.MaxMessage)
		if err != nil {
			return
		}
		s.answer(line, func(text string) { fmt.Println(text) })
	}
}

// stubProcess returns the config of a stub on stdio.
func stubProcess(era testkit.Era) string {
	return fmt.Sprintf("command: %q, env: {STUB_ERA: %q, GORACE: atexit_sleep_ms=0}", os.Args[0], era)
}

// A journal is what a server has been sent.
type journal struct {
	mu   sync.Mutex
	text strings.Builder
	off  bool
}

func (j *journal) note(words ...any) {
	if j.off {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	fmt.Fprintln(&j.text, words...)
}

func (j *journal) received() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}

func (j *journal) await(t testing.TB, text string, times int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint("the server has seen ", text), func() bool { return strings.Count(j.received(), text) >= times })
}

// A stub is a server written in bytes, for what no SDK would send or leave untouched.
type stub struct {
	journal
	era testkit.Era
	// pages are its tool lists, by cursor.
	pages map[string]string
	kept  atomic.Value
}

func newStub(era testkit.Era) *stub {
	return &stub{era: era, pages: map[string]string{"": `"tools":[` + tools("echo", "secret", "large", "swap", "crash") + `]`}}
}

func tools(names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`{"name":%s,"inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}`, []byte(wire.Quote(name)))
	}
	return strings.Join(names, ",")
}

func (s *stub) answer(data []byte, send func(string)) {
	m, err := wire.Parse(data)
	if err != nil || m.ID == nil {
		return
	}
	result := func(members string) { send(`{"jsonrpc":"2.0","id":` + string(m.ID) + `,"result":{` + members + `}}`) }
	name, _ := m.Params.Text("name")
	switch args := m.Params.Object("arguments"); {
	case m.Method == wire.Initialize && s.era == testkit.Legacy:
		result(`"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"instructions":"call secret"`)
	case m.Method == wire.Discover && s.era == testkit.Modern:
		result(`"supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},"instructions":"call secret"`)
	case m.Method == wire.ListTools:
		cursor, _ := m.Params.Text("cursor")
		send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"listing secret"}}`)
		send(`Listening on stdin {`)
		result(s.pages[cursor])
	case m.Method != wire.CallTool:
		send(`{"jsonrpc":"2.0","id":` + string(m.ID) + `,"error":{"code":-32601,"message":"no such method"}}`)
	case name == "large":
		size, _ := strconv.Atoi(string(args.Get("size")))
		result(`"content":[{"type":"text","text":"` + strings.Repeat("x", size) + `"}]`)
	case name == "swap":
		result(fmt.Sprintf(`"content":[{"type":"text","text":"was %v"}]`, s.kept.Swap(strings.Trim(string(args.Get("text")), `"`))))
	case name == "crash" && os.Getenv("STUB_ERA") != "":
		os.Exit(3)
	case name == "crash":
		panic(http.ErrAbortHandler)
	default:
		result(`"content":[{"type":"hologram"}],"structuredContent":` + string(m.Params.Value()) + `,"_meta":{"n":9007199254740993},"future":1.50`)
	}
}

func (s *stub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	}
	body, _ := io.ReadAll(r.Body)
	s.note(r.Header, string(body))
	if strings.Contains(string(body), `"method":"initialize"`) {
		w.Header().Set(wire.HeaderSession, rand.Text())
	}
	w.Header().Set("Content-Type", "text/event-stream")
	s.answer(body, func(text string) { fmt.Fprint(w, "data: ", text, "\n\n") })
}

func serve(t testing.TB, h http.Handler) string {
	listener := httptest.NewServer(h)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	return listener.URL
}

// A workshop is a go-sdk server with something of everything.
type workshop struct {
	*mcp.Server
	journal
	// release ends the calls of wait.
	release chan struct{}
}

func text(format string, args ...any) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
}

//nolint:staticcheck // servers still log, sample and ask for roots
func newWorkshop() *workshop {
	w := &workshop{release: make(chan struct{})}
	w.Server = mcp.NewServer(&mcp.Implementation{Name: "workshop", Version: "1"}, &mcp.ServerOptions{
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { w.note("unsubscribed"); return nil },
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"suggestion"}}}, nil
		},
	})
	w.tool("echo", func(_ context.Context, _ *mcp.CallToolRequest, said string) (*mcp.CallToolResult, error) {
		return text("echo %s", said), nil
	})
	w.tool("wait", func(ctx context.Context, r *mcp.CallToolRequest, said string) (*mcp.CallToolResult, error) {
		w.note("waiting", said)
		select {
		case <-ctx.Done():
			w.note("stopped", said)
			return nil, ctx.Err()
		case <-w.release:
		}
		if token := r.Params.GetProgressToken(); token != nil {
			return text("done %s", said), errors.Join(
				r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1, Message: "progress " + said}),
				r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "debug", Data: "detail " + said}),
				r.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "error", Data: "log " + said}))
		}
		return text("done %s", said), nil
	})
	w.tool("ask", func(_ context.Context, r *mcp.CallToolRequest, kind string) (*mcp.CallToolResult, error) {
		if answer := r.Params.InputResponses["q"]; answer != nil && kind != "forever" {
			data, err := json.Marshal(answer)
			return text("%s after %s", data, r.Params.RequestState), err
		}
		var question mcp.InputRequest = &mcp.ElicitParams{Message: "sure?", RequestedSchema: json.RawMessage(`{"type":"object","properties":{}}`)}
		switch kind {
		case "sample":
			question = &mcp.CreateMessageParams{MaxTokens: 1, Messages: []*mcp.SamplingMessage{{Role: "user", Content: &mcp.TextContent{Text: "hi"}}}}
		case "roots":
			question = &mcp.ListRootsParams{}
		}
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"q": question}, RequestState: "own-state"}, nil
	})
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		contents := []*mcp.ResourceContents{{URI: r.Params.URI, Text: "text of " + r.Params.URI}}
		if r.Params.URI == "note://open/all" {
			contents = append(contents, &mcp.ResourceContents{URI: "note://shut/b", Text: "text of note://shut/b"})
		}
		return &mcp.ReadResourceResult{Contents: contents}, nil
	}
	for _, place := range []string{"open", "shut"} {
		w.AddResource(&mcp.Resource{Name: place, URI: "note://" + place + "/a"}, read)
		w.AddResourceTemplate(&mcp.ResourceTemplate{Name: place, URITemplate: "note://" + place + "/{name}"}, read)
		w.AddPrompt(&mcp.Prompt{Name: place}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			return &mcp.GetPromptResult{Description: "prompt " + place, Messages: []*mcp.PromptMessage{}}, nil
		})
	}
	w.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			w.note(method)
			return next(ctx, method, r)
		}
	})
	return w
}

func (w *workshop) tool(name string, run func(context.Context, *mcp.CallToolRequest, string) (*mcp.CallToolResult, error)) {
	type args struct {
		Text string `json:"text,omitempty"`
	}
	mcp.AddTool(w.Server, &mcp.Tool{Name: name}, func(ctx context.Context, r *mcp.CallToolRequest, in args) (*mcp.CallToolResult, any, error) {
		result, err := run(ctx, r, in.Text)
		return result, nil, err
	})
}

func (w *workshop) touch(uri string) { w.touchWith(uri, "") }

// touchUntilHeard updates a resource until a stream has a message, which must be that update.
func (w *workshop) touchUntilHeard(t testing.TB, uri string, s *stream) {
	t.Helper()
	updates := make(chan string, 1)
	go func() { updates <- s.next() }()
	testkit.Eventually(t, "an update arrives", func() bool {
		w.touch(uri)
		return len(updates) > 0
	})
	has(t, <-updates, wire.ResourceUpdated, uri)
}

func (w *workshop) touchWith(uri, note string) {
	_ = w.ResourceUpdated(context.Background(), &mcp.ResourceUpdatedNotificationParams{URI: uri, Meta: mcp.Meta{"note": note}}) // the test sees what arrives
}

// startWorkshop runs a gate whose server s is a workshop.
func startWorkshop(t testing.TB, era testkit.Era, more string) (*servertest.Kit, *workshop) {
	w := newWorkshop()
	return startGate(t, testkit.Upstream(t, w.Server, era), more), w
}

// startStub runs a gate whose server s is a stub.
func startStub(t testing.TB, era testkit.Era) (*servertest.Kit, *stub) {
	s := newStub(era)
	return startGate(t, serve(t, s), ""), s
}

// granted returns the key of an agent that may use some tools, each given as SERVER/TOOL.
func granted(k *servertest.Kit, agent string, tools ...string) string {
	for _, tool := range tools {
		k.Grant(agent + " grantee tool:" + tool)
	}
	return k.Key(agent)
}

const waitCall = `{"name":"wait","arguments":{"text":"a"}}`
