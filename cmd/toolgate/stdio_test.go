package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/wire"
)

// A desktopConfig is a config whose clients each start `toolgate serve --stdio`. Agent a's key is "key-a", and b's "key-b".
type desktopConfig struct {
	t    *testing.T
	file string
	dir  datadir.Dir
	// relays holds each key's process.
	relays sync.Map
}

func newDesktop(t *testing.T, servers string) *desktopConfig {
	t.Parallel()
	home := t.TempDir()
	testkit.WriteFile(t, home, "grants.yaml", `[{user: "agent:a", relation: reader, object: "server:s"}, {user: "agent:b", relation: operator, object: "server:s"}]`)
	d := &desktopConfig{t: t, file: filepath.Join(home, "toolgate.yaml"), dir: datadir.Dir(filepath.Join(home, ".toolgate"))}
	d.configure(servers)
	t.Cleanup(func() { testkit.Eventually(t, "the idle gate ends", func() bool { return !d.dir.Owned() }) })
	return d
}

func (d *desktopConfig) configure(servers string) {
	testkit.WriteFile(d.t, filepath.Dir(d.file), "toolgate.yaml", fmt.Sprintf(`
listen: 127.0.0.1:0
admin_listen: 127.0.0.1:0
bootstrap: {tuples: [grants.yaml]}
keys: [{principal: "agent:a", sha256: %q}, {principal: "agent:b", sha256: %q}]
servers: %s`, identity.Hash("key-a"), identity.Hash("key-b"), servers))
}

// connect starts a client, and returns a channel that hears of changes to its tools.
func (d *desktopConfig) connect(key string, era testkit.Era) (*testkit.Agent, <-chan struct{}) {
	changed := make(chan struct{}, 64)
	relay := exec.Command("toolgate", "serve", "--stdio", "--config", d.file, "--exit-idle", "1s")
	relay.Env = append(os.Environ(), "TOOLGATE_KEY="+key)
	d.relays.Store(key, relay)
	agent, err := testkit.Dial{Era: era, Options: &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { changed <- struct{}{} },
	}}.Over(d.t, &mcp.CommandTransport{Command: relay})
	if err != nil {
		d.t.Error(err)
	}
	return agent, changed
}

func (d *desktopConfig) signal(signal syscall.Signal) (pid int) {
	address, running := d.dir.Running()
	if !running || syscall.Kill(address.PID, signal) != nil {
		d.t.Fatal("the gate is not running")
	}
	return address.PID
}

func (d *desktopConfig) await(file, text string) {
	d.t.Helper()
	testkit.Eventually(d.t, file+" has "+text, func() bool {
		data, _ := os.ReadFile(d.dir.File(file))
		return strings.Contains(string(data), text)
	})
}

func (d *desktopConfig) answers(agent *testkit.Agent, tool, want string) {
	d.t.Helper()
	if got, _ := agent.Call(tool, nil); !strings.Contains(got, want) {
		d.t.Fatalf("%s answers %q, want %q", tool, got, want)
	}
}

func TestTwoStdioClientsShareOneGateAndLeaveAlone(t *testing.T) {
	d := newDesktop(t, "{s: {command: notes-server}}")
	var a, b *testkit.Agent
	var toB <-chan struct{}
	var starting sync.WaitGroup
	starting.Go(func() { a, _ = d.connect("key-a", testkit.Modern) })
	starting.Go(func() { b, toB = d.connect("key-b", testkit.Legacy) })
	if starting.Wait(); t.Failed() {
		return
	}
	d.answers(a, "s__read", "read")
	d.answers(a, "s__erase", wire.ErrUnknownTool.Message)
	d.answers(b, "s__erase", "erase")
	// The relay opens b's stream in the background. That tells of what has changed since this list, however late it opens.
	if names := b.ToolNames(); names != "s__erase s__read s__write" {
		t.Fatalf("b sees %q", names)
	}
	gate := d.signal(0)
	if err := a.Close(); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("toolgate", "--config", d.file, "tuple", "write", "agent:b", "blocked", "tool:s/erase").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	testkit.Eventually(t, "b is told", func() bool { return len(toB) > 0 })
	if names := b.ToolNames(); names != "s__read s__write" || d.signal(0) != gate {
		t.Fatalf("b sees %q, at process %d and not %d", names, d.signal(0), gate)
	}
	d.await("audit.jsonl", `"caller":"agent:a"`)
	d.await("audit.jsonl", `"caller":"agent:b"`)
}

func TestStdioClientsOutliveAKilledGate(t *testing.T) {
	d := newDesktop(t, "{s: {command: notes-server}}")
	a, toA := d.connect("key-a", testkit.Modern)
	b, toB := d.connect("key-b", testkit.Legacy)
	if t.Failed() {
		return
	}
	d.answers(a, "s__read", "read")
	d.answers(b, "s__write", "write")
	d.signal(syscall.SIGKILL)
	testkit.Eventually(t, "both are told that anything may have changed", func() bool { return len(toA) > 0 && len(toB) > 0 })
	d.answers(a, "s__read", "read")
	d.answers(b, "s__write", "write")
}

func TestADetachedGateFollowsItsConfigAndEndsAfterAKilledClient(t *testing.T) {
	d := newDesktop(t, "{}")
	b, _ := d.connect("key-b", testkit.Legacy)
	if t.Failed() {
		return
	}
	d.configure("{s: {command: notes-server}}")
	testkit.Eventually(t, "the new server's tools arrive", func() bool { return b.ToolNames() != "" })
	relay, _ := d.relays.Load("key-b")
	if err := relay.(*exec.Cmd).Process.Kill(); err != nil {
		t.Fatal(err)
	}
}

func TestSIGHUPReloadsAndSIGTERMDrains(t *testing.T) {
	began, release, server := make(chan struct{}), make(chan struct{}), testkit.Notes()
	mcp.AddTool(server, &mcp.Tool{Name: "wait"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		close(began)
		<-release
		return nil, "finished", nil
	})
	url := testkit.Upstream(t, server, testkit.Modern)
	d := newDesktop(t, fmt.Sprintf("{s: {url: %q}}", url))
	gate := exec.CommandContext(t.Context(), "sh", "-c", "mkdir -m 700 .toolgate && exec toolgate serve 2>.toolgate/serve.log")
	gate.Dir = filepath.Dir(d.file)
	if err := gate.Start(); err != nil {
		t.Fatal(err)
	}
	d.await("serve.log", "toolgate is ready")
	address, _ := d.dir.Running()
	b, err := testkit.Dial{Key: "key-b", Era: testkit.Legacy}.Connect(t, address.Gate)
	if err != nil {
		t.Fatal(err)
	}
	d.configure("{s: {ulr: nowhere}}")
	d.signal(syscall.SIGHUP)
	d.await("serve.log", "the old one stays")
	d.answers(b, "s__erase", "erase")
	d.configure(fmt.Sprintf(`{s: {url: %q, rules: [{tools: [erase], require: "false"}]}}`, url))
	d.signal(syscall.SIGHUP)
	d.await("serve.log", "config reloaded")
	d.answers(b, "s__erase", "stage arguments")

	answer := make(chan string)
	go func() { answer <- fmt.Sprint(b.Call("s__wait", nil)) }()
	<-began
	d.signal(syscall.SIGTERM)
	d.await("serve.log", "stopping")
	close(release)
	if got := <-answer; !strings.Contains(got, "finished") {
		t.Fatalf("the call under way ends with %s", got)
	}
	if err := gate.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestStdioClientsGetTheInstructionsFromTheFirstStart(t *testing.T) {
	d := newDesktop(t, "{s: {command: notes-server}}")
	for _, era := range testkit.Eras {
		agent, _ := d.connect("key-a", era)
		if got := agent.InitializeResult().Instructions; !strings.HasPrefix(got, "# Server s ") || !strings.HasSuffix(got, testkit.NotesInstructions) {
			t.Errorf("a client of %s gets %q", era, got)
		}
	}
}

func TestARelayLeavesItsInputBlockingForTheNextReader(t *testing.T) {
	t.Parallel()
	in, client, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	fmt.Fprintln(client, "not a message") // the relay answers this without a gate
	client.Close()
	fd := in.Fd() // this makes it blocking
	relay := exec.Command("toolgate", "serve", "--stdio", "--url", "http://127.0.0.1:0")
	relay.Stdin, relay.Env = in, append(os.Environ(), "TOOLGATE_KEY=key-a")
	if out, err := relay.Output(); err != nil || !strings.Contains(string(out), `"error"`) {
		t.Fatalf("%v: %s", err, out)
	}
	if flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK != 0 {
		t.Fatalf("the pipe's flags are %#o: %v", flags, err)
	}
}
