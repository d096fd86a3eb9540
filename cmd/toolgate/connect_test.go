package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/testkit"
)

// A newUser has a home with Cursor's list, and no gate yet.
type newUser struct {
	*testing.T
	home string
}

func withCursorList(t *testing.T, list string) newUser {
	u := newUser{t, t.TempDir()}
	if err := os.Mkdir(u.path(".cursor"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(u.path(".cursor/mcp.json"), []byte(list), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(u.stopGate)
	return u
}

func (u newUser) stopGate() { stopGate(u.T, datadir.Dir(u.path("toolgate/.toolgate"))) }

func stopGate(t *testing.T, dir datadir.Dir) {
	if address, running := dir.Running(); running {
		_ = syscall.Kill(address.PID, syscall.SIGTERM) // it may just have ended
	}
	for deadline := time.Now().Add(time.Minute); dir.Owned(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("the gate of %s does not end", dir)
		}
	}
}

func (u newUser) path(name string) string { return filepath.Join(u.home, name) }

func (u newUser) read(name string) string {
	text, _ := os.ReadFile(u.path(name))
	return string(text)
}

func (u newUser) shell(line string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Env = u.home, []string{"HOME=" + u.home, "XDG_CONFIG_HOME=" + u.home, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	return cmd
}

func (u newUser) run(line string) string {
	u.Helper()
	printed, err := u.shell(line).CombinedOutput()
	if err != nil {
		u.Fatalf("%s: %v: %s", line, err, printed)
	}
	return string(printed)
}

// notesList returns a list of one server, which needs the secret that the list holds.
func notesList(t *testing.T) string {
	notes := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return testkit.Notes() }, nil)
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		notes.ServeHTTP(w, r)
	}))
	t.Cleanup(upstream.Close)
	return `{"mcpServers": {"notes": {"url": "` + upstream.URL + `", "headers": {"Authorization": "Bearer hunter2"}}}}`
}

// finishes requires that disconnect gives the list back, and that connect then works.
func (u newUser) finishes(list string) {
	u.Helper()
	for range 2 {
		if u.run("toolgate disconnect cursor"); u.read(".cursor/mcp.json") != list {
			u.Fatalf("the list is now %s", u.read(".cursor/mcp.json"))
		}
		if printed := u.run("toolgate connect cursor"); !strings.Contains(printed, ": notes.\nOpen: 1 tool.") {
			u.Fatal(printed)
		}
	}
}

func TestConnectCanBeKilledAfterAnyStep(t *testing.T) {
	list := notesList(t)
	// Each text stays once it is there, so that none can come and go between two looks.
	for _, step := range []struct{ name, file, text string }{
		{"the journal", "toolgate/.toolgate/connections.json", `"tuple"`},
		{"the secrets", "toolgate/toolgate.env", "hunter2"},
		{"the config", "toolgate/toolgate.yaml", "notes"},
		{"the person's key", "toolgate/.toolgate/keys/person.key", "tg_"},
		{"sending the grants", "toolgate/.toolgate/connections.json", `"store": "0`},
		{"the agent's key", "toolgate/.toolgate/keys/agent%3Acursor.key", "tg_"},
		{"the old entry", "toolgate/.toolgate/connections.json", "hunter2"},
		{"the client's file", ".cursor/mcp.json", "--stdio"},
	} {
		t.Run(step.name, func(t *testing.T) {
			t.Parallel()
			u := withCursorList(t, list)
			connect := u.shell("exec toolgate connect cursor")
			if err := connect.Start(); err != nil {
				t.Fatal(err)
			}
			for deadline := time.Now().Add(time.Minute); !strings.Contains(u.read(step.file), step.text); time.Sleep(100 * time.Microsecond) {
				if time.Now().After(deadline) {
					t.Errorf("%s never had %s", step.file, step.text)
					break
				}
			}
			_, _ = connect.Process.Kill(), connect.Wait() // it may have ended by itself
			u.finishes(list)
		})
	}
}

func TestConnectAndDisconnectLoseNothingWhenNoFileCanGrow(t *testing.T) {
	t.Parallel()
	list := notesList(t)
	u := withCursorList(t, list)
	fails := func(command string) {
		t.Helper()
		before := u.read(".cursor/mcp.json")
		if printed, err := u.shell("ulimit -f 0; exec toolgate " + command + " cursor").CombinedOutput(); err == nil || u.read(".cursor/mcp.json") != before {
			t.Fatalf("%s printed %s, and the list is now %s", command, printed, u.read(".cursor/mcp.json"))
		}
	}
	fails("connect")
	u.run("toolgate connect cursor")
	fails("disconnect")
	u.run("toolgate disconnect cursor")
	fails("connect")
	u.finishes(list)
}

func TestConnectsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	list := notesList(t)
	u := withCursorList(t, list)
	u.run(`toolgate connect cursor & a=$!; toolgate connect cursor & b=$!; toolgate connect cursor && wait $a && wait $b`)
	if keys := u.run("toolgate key list"); strings.Count(keys, "agent:cursor") != 1 {
		t.Error(keys)
	}
	u.finishes(list)
}

func TestAServerThatTakesARemovedOnesNameHasItsOwnTools(t *testing.T) {
	t.Parallel()
	u := withCursorList(t, notesList(t))
	other := mcp.NewServer(&mcp.Implementation{Name: "other"}, nil)
	mcp.AddTool(other, &mcp.Tool{Name: "count"}, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, nil
	})
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return other }, nil))
	defer upstream.Close()
	defer u.stopGate()
	printed := u.run("toolgate connect cursor && toolgate server remove notes && toolgate server add notes --url " + upstream.URL + " && toolgate tools agent:cursor")
	if !strings.Contains(printed, "notes/count") || strings.Contains(printed, "notes/read") {
		t.Error(printed)
	}
}

func TestAServerThatIsGivenTheHomeStartsOrIsLeftAsItIs(t *testing.T) {
	t.Parallel()
	u := withCursorList(t, `{"mcpServers": {"notes": {"command": "notes-server", "args": ["${userHome}"]}}}`)
	printed, _ := u.shell("toolgate connect cursor").CombinedOutput()
	want := "Open: 1 tool."
	if sandbox.Try(false) != nil && sandbox.Try(true) != nil {
		want = "lead to the gate's own files"
	}
	if !strings.Contains(string(printed), want) {
		t.Error(string(printed))
	}
}

func TestConnectGivesALoginToAServerThatAnswers401(t *testing.T) {
	t.Parallel()
	u := withCursorList(t, strings.Replace(notesList(t), `"Authorization": "Bearer hunter2"`, "", 1))
	if printed := u.run("toolgate connect cursor"); !strings.Contains(printed, "`toolgate login notes`") || !strings.Contains(u.read("toolgate/toolgate.yaml"), "mode: shared") {
		t.Error(printed, u.read("toolgate/toolgate.yaml"))
	}
}

func TestAClientWithNoFileGetsOneForItsFirstServer(t *testing.T) {
	t.Parallel()
	u := newUser{t, t.TempDir()}
	t.Cleanup(u.stopGate)
	u.run("toolgate connect cursor && toolgate server add first -- notes-server")
	if list := u.read(".cursor/mcp.json"); !strings.Contains(list, `"--server", "first"`) {
		t.Errorf("the list is %q", list)
	}
	if printed := u.run("toolgate disconnect cursor"); !strings.HasPrefix(printed, "Removed first,") || strings.Contains(u.read(".cursor/mcp.json"), "first") {
		t.Error(printed, u.read(".cursor/mcp.json"))
	}
}
