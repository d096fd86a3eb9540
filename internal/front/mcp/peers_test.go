package mcp_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/wire"
)

func TestTuplesGateTheRealFilesystemServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	read := map[string]string{"path": testkit.WriteFile(t, dir, "a.txt", "hello")}
	k := servertest.Start(t, fmt.Sprintf("servers: {fs: {command: %q, args: [%q]}}", npm(t, "mcp-server-filesystem"), dir))
	<-k.Service.Setup().Upstreams["fs"].Tried()
	k.Grant("team:eng#member reader server:fs", "team:build#member member team:eng", "agent:ci member team:build")
	key := k.Key("agent:ci")
	expect := func(member bool) {
		t.Helper()
		agent := k.Connect(t, testkit.Dial{Key: key, Server: "fs"})
		defer agent.Close()
		names, want := agent.ToolNames(), wire.ErrUnknownTool.Message
		if member {
			want = "hello"
			equal(t, names, "directory_tree get_file_info list_allowed_directories list_directory list_directory_with_sizes "+
				"read_file read_media_file read_multiple_files read_text_file search_files")
		} else {
			equal(t, names, "")
		}
		answer, _ := agent.Call("read_text_file", read)
		has(t, answer, want)
		answer, _ = agent.Call("write_file", map[string]string{"path": filepath.Join(dir, "b.txt"), "content": "no"})
		has(t, answer, wire.ErrUnknownTool.Message)
	}
	expect(true)
	k.Restart()
	expect(true)
	k.Revoke("team:build#member member team:eng")
	expect(false)
	k.Restart()
	expect(false)
	_, err := os.Stat(filepath.Join(dir, "b.txt"))
	equal(t, os.IsNotExist(err), true)
	equal(t, len(k.Records(audit.Outcome)), 2)
}

func TestRealClientsWorkThroughOneGateOverRealServers(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := testkit.WriteFile(t, dir, "a.txt", "hello")
	k := servertest.Start(t, fmt.Sprintf("servers: {fs: {command: %q, args: [%q], shared: true}, everything: {command: %q, args: [stdio]}, fixture: {url: %q}}",
		npm(t, "mcp-server-filesystem"), dir, npm(t, "mcp-server-everything"), startFixture(t, testkit.Modern)))
	k.Grant("agent:a reader server:fs", "agent:a operator server:fixture", "agent:a reader resource:fixture", "agent:a grantee prompt:everything/simple-prompt")
	key := granted(k, "agent:a", "everything/echo", "everything/trigger-long-running-operation", "everything/trigger-sampling-request")
	testkit.Eventually(t, "every server is up", func() bool {
		return strings.Count(fmt.Sprint(k.Service.Setup().Upstreams.Statuses()), " up ") == 3
	})
	url := k.Gate + "/mcp"
	listed := func(t *testing.T, list string) {
		t.Helper()
		has(t, list, "fs__read_text_file", "everything__echo", "fixture__test_simple_text")
		lacks(t, list, "fs__write_file", "everything__get-env")
	}
	calls := [][3]string{
		{"fs__read_text_file", fmt.Sprintf(`{"path":%q}`, file), "hello"},
		{"everything__echo", `{"message":"ahoy"}`, "Echo: ahoy"},
		{"fixture__test_simple_text", "{}", "simple text response"},
	}
	for era, flag := range map[testkit.Era]string{testkit.Legacy: "legacy", testkit.Modern: "modern"} {
		t.Run("inspector "+flag, func(t *testing.T) {
			t.Parallel()
			inspect := func(args ...string) string {
				return run(t, nil, npm(t, "mcp-inspector"), append([]string{"--cli", url, "--transport", "http", "--protocol-era", flag, "--header", "Authorization: Bearer " + key}, args...)...)
			}
			listed(t, inspect("--method", "tools/list"))
			for _, call := range calls {
				has(t, inspect("--method", "tools/call", "--tool-name", call[0], "--tool-args-json", call[1]), call[2])
			}
		})
		t.Run("go-sdk "+flag, func(t *testing.T) {
			t.Parallel()
			agent := k.Connect(t, testkit.Dial{Key: key, Era: era})
			listed(t, agent.ToolNames())
			for _, call := range calls {
				answer, _ := agent.Call(call[0], json.RawMessage(call[1]))
				has(t, answer, call[2])
			}
			_, err := agent.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "everything__simple-prompt"})
			equal(t, err, nil)
			_, err = agent.ReadResource(t.Context(), &mcp.ReadResourceParams{URI: "test://static-text"})
			equal(t, err, nil)
		})
	}
	t.Run("typescript", func(t *testing.T) {
		t.Parallel()
		script, err := filepath.Abs("testdata/client.cjs")
		equal(t, err, nil)
		out := run(t, []string{"NODE_PATH=" + need.NodeModules(t)}, "node", script, url, key, file)
		listed(t, out)
		has(t, out, calls[0][2], calls[1][2], calls[2][2], "progress 2", "sampled by the client", "refused -32602")
	})
	t.Run("opencode", func(t *testing.T) {
		t.Parallel()
		own := granted(k, "agent:opencode", "fs/read_text_file", "everything/echo", "fixture/test_simple_text")
		config := fmt.Sprintf(`{"mcp":{"gate":{"type":"remote","url":%q,"oauth":false,"timeout":60000,"headers":{"Authorization":"Bearer %s"}}}}`, url, own)
		env := []string{"OPENCODE_CONFIG_CONTENT=" + config, "OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_DEFAULT_PLUGINS=1", "OPENCODE_PURE=1", "npm_config_offline=true"}
		has(t, run(t, env, npm(t, "opencode"), "mcp", "list"), "connected")
		for _, record := range k.Records(audit.Decision) {
			if record.Caller == "agent:opencode" && record.Method == wire.ListTools && record.Listed == 3 {
				return
			}
		}
		t.Error("opencode did not list its three tools")
	})
}
