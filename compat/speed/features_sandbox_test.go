package speed

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/wire"
)

// timeSandbox has the same server with a sandbox and with none, and an entry for programs.
func timeSandbox(b *bench) {
	need.Sandbox(b)
	project := b.TempDir()
	for i := range 10_000 * b.size {
		testkit.WriteFile(b, project, fmt.Sprintf("%d/%d/%d", i/1000, i/10%100, i%10), "")
	}
	testkit.WriteFile(b, project, ".env", "")
	g := startToolgate(b.B, "", fmt.Sprintf(`servers:
  bare: {%s, cwd: %q, sandbox: false}
  boxed: {%[1]s, cwd: %[2]q, sandbox: true}
  program: {run: true}`, stdioServer(), project))
	for _, server := range []string{"bare", "boxed", "program"} {
		g.run("tuple", "write", "team:team-0#member", "operator", "server:"+server)
		g.run("tuple", "write", "team:team-0#member", "writer", "resource:"+server+project)
	}
	// Each caller has a child of its own, which its first call starts.
	firstCalls := func(server string, runs int) (last *contender, took time.Duration) {
		took = timed(runs, func(int) time.Duration {
			last = agent{g.GateURL + "/mcp/" + server, wire.ModernVersion, g.member(g.gateStore(), "agent:"+rand.Text())}.calling(b.B, "tool_0", "")
			last.run(b.B, 1, 0)
			return last.p99s[0]
		})
		return last, took
	}
	_, scan := firstCalls("boxed", 1)
	bare, bareStart := firstCalls("bare", 9)
	boxed, boxedStart := firstCalls("boxed", 9)
	b.note("the first call in a sandbox, which waits for a scan of the project", scan)
	b.note("a call that starts the server, with no sandbox", bareStart)
	b.note("the same in a sandbox", boxedStart)
	bare.rates, boxed.rates = nil, nil
	b.request("a later call, with no sandbox", bare)
	b.request("the same in a sandbox", boxed)

	key := g.member(g.gateStore(), "agent:runner")
	b.repeat("`toolgate run` of `true`", 9, func(int) error {
		run := exec.Command(g.binary, "run", "program", "--config", filepath.Join(g.dir, "toolgate.yaml"), "--", "true")
		run.Dir, run.Env = project, append(os.Environ(), "TOOLGATE_KEY="+key)
		if out, err := run.CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	})
}

// timeColdStart starts a relay for each server at once, as a client does, with no gate running.
func timeColdStart(b *bench) {
	g, yaml, servers := &toolgate{b: b.B, binary: testkit.Build(b, testkit.Toolgate), dir: b.TempDir()}, "servers:", 5*b.size
	for i := range servers {
		yaml += fmt.Sprintf("\n  server-%d: {%s, cwd: %q}", i, stdioServer(), b.TempDir())
	}
	file := testkit.WriteFile(b, g.dir, "toolgate.yaml", yaml+"\nlisten: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0\n")
	defer g.run("stop")
	key := g.run("key", "create", "agent:speed", "--config", file)
	for i := range servers {
		g.run("tuple", "write", "agent:speed", "operator", fmt.Sprint("server:server-", i))
	}
	g.run("tools") // pins them
	const requests = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{}}}
{"jsonrpc":"2.0","id":2,"method":"tools/list"}
`
	b.note("until each of five relays has listed its server's tools, and ended", timed(3, func(int) time.Duration {
		g.run("stop")
		var relays sync.WaitGroup
		began := time.Now()
		for i := range servers {
			relays.Go(func() {
				relay := exec.Command(g.binary, "serve", "--stdio", "--server", fmt.Sprint("server-", i), "--config", file)
				relay.Env, relay.Stdin = append(os.Environ(), "TOOLGATE_KEY="+key), strings.NewReader(requests)
				if out, err := relay.CombinedOutput(); err != nil || !bytes.Contains(out, []byte(`"tool_19"`)) {
					b.Errorf("the list of server-%d is not whole (%v): %s", i, err, out)
				}
			})
		}
		relays.Wait()
		return time.Since(began)
	}))
}
