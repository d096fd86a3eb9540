package clientfile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestDeleteUndoesAdd(t *testing.T) {
	for text, c := range map[string]Client{
		"{\n  \"mcpServers\": {\n    // mine\n    \"a\": {\"command\": \"x\"}\n  }\n}\n": Cursor,
		"{\r\n\t\"servers\": {\r\n\t\t\"a\": {\"url\": \"x\"},\r\n\t}\r\n}":              VSCode,
		`{"mcp": {}}`:     Opencode,
		"model = \"m\"\n": Codex,
		"[mcp_servers.a]\ncommand = \"x\" # mine": Codex,
	} {
		e := Entry{c, "file", []string{c.listKey(), "new"}}
		added, err := Add([]byte(text), e, "/bin/toolgate", []string{"serve"})
		if args, ok, _ := GateArgs(added, e); !ok || !slices.Equal(args, []string{"serve"}) {
			t.Fatalf("adding to %q gave %q, %v", text, added, err)
		}
		if _, err := Add(added, e, "/bin/toolgate", nil); err == nil {
			t.Errorf("an entry was added twice to %q", text)
		}
		if got, err := Delete(added, e); string(got) != text {
			t.Errorf("deleting from %q gave %q, %v", added, got, err)
		}
	}
}

func TestEachClientsFirstFileIsMadeAndFoundAgain(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"} {
		t.Setenv(name, "")
	}
	for c, want := range map[Client]string{
		ClaudeCode: ".claude.json", ClaudeDesktop: "claude_desktop_config.json", Codex: "config.toml", Cursor: "mcp.json",
		Gemini: "settings.json", Opencode: "opencode.json", VSCode: "mcp.json",
	} {
		list, err := Find(c, "")
		if err != nil {
			t.Fatal(err)
		}
		e := list.NewEntry("new")
		if err := Create(e); err != nil || filepath.Base(e.Path) != want {
			t.Fatalf("%s: %s, %v", c, e.Path, err)
		}
		empty, _ := os.ReadFile(e.Path)
		added, err := Add(empty, e, "/bin/toolgate", []string{"serve"})
		if err == nil {
			err = Replace(e.Path, empty, added)
		}
		if err == nil {
			err = Create(e) // it leaves a file that exists
		}
		if err == nil {
			list, err = Find(c, "")
		}
		if err != nil || len(list.Servers) != 1 || !list.Servers[0].Gate {
			t.Fatalf("%s: %q, %v", c, added, err)
		}
		if _, err := Delete(added, e); err != nil {
			t.Errorf("%s: %v", c, err)
		}
	}
}
