package console_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/front/console"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
)

const markup = `<img/src=x/onerror=injected=1><b>`

func addTool(server *mcp.Server, name, schema string, readOnly bool) {
	server.AddTool(&mcp.Tool{Name: name, Description: "Does " + name, InputSchema: jsontext.Value(schema), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: readOnly}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
		})
}

// startCompany runs a gate before two servers, and returns the first.
func startCompany(t *testing.T, more string) (*servertest.Kit, *mcp.Server) {
	serve := func(names ...string) (*mcp.Server, string) {
		server := mcp.NewServer(&mcp.Implementation{Name: "test"}, nil)
		for _, name := range names {
			addTool(server, name, `{"type":"object"}`, strings.HasPrefix(name, "list") || strings.HasPrefix(name, "get"))
		}
		return server, testkit.Upstream(t, server, testkit.Legacy)
	}
	repos, reposURL := serve("list_issues", "get_file", "create_issue", "merge_pull_request", "delete_branch")
	_, dbURL := serve("list_tables", "get_rows", "drop_table", markup)
	k := servertest.Start(t, fmt.Sprintf("approvals: {hold: 10ms}\nservers:\n  repos: {url: %s}\n  db: {url: %s, rules: [{tools: [drop_table], approval: true}]}\n%s", reposURL, dbURL, more))
	k.Grant("team:eng#member reader server:repos", "team:build#member member team:eng", "agent:ci member team:build", "user:alice member team:eng",
		"agent:claude operator server:repos", "agent:claude delegate user:alice", "agent:oncall operator server:db", "user:alice approver server:db",
		"agent:intern-bot member team:eng", "agent:intern-bot member team:interns", "team:interns#member blocked tool:repos/get_file")
	return k, repos
}

func TestOtherSitesGetNowhere(t *testing.T) {
	t.Parallel()
	k := servertest.Start(t, "")
	_, code, _ := strings.Cut(k.ConsoleLink(), "code=")
	for _, c := range []struct {
		site string
		want int
	}{{"cross-site", http.StatusForbidden}, {"same-site", http.StatusForbidden}, {"same-origin", http.StatusOK}, {"same-origin", http.StatusUnauthorized}} {
		request, _ := http.NewRequest(http.MethodPost, k.Admin+console.Path+"login", strings.NewReader("code="+code))
		request.Header = http.Header{"Sec-Fetch-Site": {c.site}, "Content-Type": {"application/x-www-form-urlencoded"}}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		if policy := response.Header.Get("Content-Security-Policy"); response.StatusCode != c.want || !strings.HasPrefix(policy, "default-src 'none'") || len(response.Cookies()) > 0 {
			t.Errorf("from %s: status %d, want %d; %v", c.site, response.StatusCode, c.want, response.Header)
		}
	}
}
