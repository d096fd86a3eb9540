package testkit

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An Era is a generation of the protocol, named by its latest version.
type Era string

// The eras.
const (
	Legacy Era = "2025-11-25"
	Modern Era = "2026-07-28"
)

// Eras lists both.
var Eras = []Era{Legacy, Modern}

// Upstream serves a go-sdk server over HTTP, in one era only, until the test ends. It returns the URL.
func Upstream(t testing.TB, server *mcp.Server, era Era) string {
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: era == Modern, PropagateRequestCancellation: era == Modern})
	listener := httptest.NewServer(handler)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	return listener.URL
}

// NotesInstructions are the instructions of [Notes].
const NotesInstructions = "Read a note before you erase it."

// Notes returns a small server with a tool of each access: read, write and erase (destructive).
// Each answers with its own name and its "text" argument.
func Notes() *mcp.Server {
	type args struct {
		Text string `json:"text,omitempty"`
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, &mcp.ServerOptions{Instructions: NotesInstructions})
	for name, hints := range map[string]*mcp.ToolAnnotations{
		"read": {ReadOnlyHint: true}, "write": {DestructiveHint: new(false)}, "erase": {DestructiveHint: new(true)},
	} {
		mcp.AddTool(server, &mcp.Tool{Name: name, Description: name + " a note", Annotations: hints},
			func(_ context.Context, _ *mcp.CallToolRequest, in args) (*mcp.CallToolResult, any, error) {
				return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: strings.TrimSpace(name + " " + in.Text)}}}, nil, nil
			})
	}
	return server
}

// A Dial says how a go-sdk client connects. The zero value but for Key is a modern client of /mcp.
type Dial struct {
	Key          string
	Server       string // for /mcp/SERVER
	Era          Era
	User, Intent string
	Options      *mcp.ClientOptions
}

// RoundTrip adds the caller's headers.
func (d Dial) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+d.Key)
	for name, value := range map[string]string{"X-User-Id": d.User, "X-User-Intent": d.Intent} {
		if value != "" {
			r.Header.Set(name, value)
		}
	}
	return http.DefaultTransport.RoundTrip(r)
}

// An Agent is a go-sdk client, connected to the gate.
type Agent struct {
	*mcp.ClientSession
	t testing.TB
}

// Connect connects a go-sdk client to the gate at a URL until the test ends.
func (d Dial) Connect(t testing.TB, gate string) (*Agent, error) {
	return d.Over(t, &mcp.StreamableClientTransport{Endpoint: strings.TrimSuffix(gate+"/mcp/"+d.Server, "/"), HTTPClient: &http.Client{Transport: d}})
}

// Over connects a go-sdk client over any transport until the test ends.
// A modern client that has a ToolListChangedHandler hears of every change from the return on.
func (d Dial) Over(t testing.TB, transport mcp.Transport) (*Agent, error) {
	client := mcp.NewClient(&mcp.Implementation{Name: "test", Version: "1"}, d.Options)
	listening := whenListening(client)
	session, err := client.Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: string(d.Era)})
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { session.Close() })
	if server := session.InitializeResult(); d.Options != nil && d.Options.ToolListChangedHandler != nil && Era(server.ProtocolVersion) >= Modern &&
		server.Capabilities != nil && server.Capabilities.Tools != nil && server.Capabilities.Tools.ListChanged {
		select {
		case <-listening:
		case <-time.After(time.Minute):
			return nil, errors.New("the server does not acknowledge subscriptions/listen")
		}
	}
	return &Agent{session, t}, nil
}

// whenListening returns a channel that is closed once the server has acknowledged a subscription, which go-sdk opens in the background.
func whenListening(client *mcp.Client) <-chan struct{} {
	listening := make(chan struct{})
	acknowledge := sync.OnceFunc(func() { close(listening) })
	client.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, r mcp.Request) (mcp.Result, error) {
			if method == "notifications/subscriptions/acknowledged" {
				acknowledge()
			}
			return next(ctx, method, r)
		}
	})
	return listening
}

// ToolNames returns the tools that the agent sees, sorted and joined by spaces.
func (a *Agent) ToolNames() string {
	a.t.Helper()
	var names []string
	for tool, err := range a.Tools(a.t.Context(), nil) {
		if err != nil {
			a.t.Fatal(err)
		}
		names = append(names, tool.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// Call calls a tool, and returns the result's text. If it is refused or fails, ok is false and text says why.
func (a *Agent) Call(tool string, args any) (text string, ok bool) {
	result, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		return err.Error(), false
	}
	var texts []string
	for _, content := range result.Content {
		if part, isText := content.(*mcp.TextContent); isText {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, "\n"), !result.IsError
}
