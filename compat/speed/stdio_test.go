package speed

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/wire"
)

// A stdioClient makes one request at a time of a process, as a desktop client does.
type stdioClient struct {
	b    *testing.B
	in   io.Writer
	out  *bufio.Reader
	last int
}

// startStdio starts a server, and opens a session with it.
func startStdio(b *testing.B, server *exec.Cmd) *stdioClient {
	in, err := server.StdinPipe()
	check(b, err)
	out, err := server.StdoutPipe()
	check(b, err)
	check(b, server.Start())
	b.Cleanup(func() {
		check(b, in.Close())
		check(b, server.Wait())
	})
	c := &stdioClient{b: b, in: in, out: bufio.NewReaderSize(out, 1<<20)}
	c.request(wire.Initialize, fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"speed","version":"1"}}`, wire.LegacyVersion), "serverInfo")
	_, err = fmt.Fprintf(in, `{"jsonrpc":"2.0","method":%q}`+"\n", wire.Initialized)
	check(b, err)
	c.request(wire.ListTools, "{}", "read_text_file")
	return c
}

// request returns how long it took to get a response, which must hold some text.
func (c *stdioClient) request(method, params, must string) time.Duration {
	c.last++
	request := fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`+"\n", c.last, method, params)
	began := time.Now()
	_, err := c.in.Write(request)
	check(c.b, err)
	for {
		line, err := c.out.ReadSlice('\n')
		took := time.Since(began)
		check(c.b, err)
		m, err := wire.Parse(line)
		check(c.b, err)
		if m.Method != "" {
			continue
		}
		if !bytes.Contains(m.Result, []byte(must)) {
			c.b.Fatalf("%s: %.300s", method, line)
		}
		return took
	}
}

// BenchmarkStdio reads files with the filesystem server: directly, and through the relay, the gate and the sandbox.
func BenchmarkStdio(b *testing.B) {
	t := newTable(b, "A desktop client's call", "`read_text_file`", "The server alone", "Through `serve --stdio`, in the sandbox", "Ratio")
	script := need.NodeModules(b) + "/@modelcontextprotocol/server-filesystem/dist/index.js"
	for _, size := range []int{1, 10} {
		b.Run(fmt.Sprint(size, "x"), func(b *testing.B) {
			project, paths := b.TempDir(), make([]string, 1000*size)
			for i := range paths {
				text := strings.Repeat("\tfmt.Println(\"a line of source\")\n", 128*size) + "the end"
				paths[i] = testkit.WriteFile(b, project, fmt.Sprintf("src/%d/%d.go", i/20, i%20), text)
			}
			g := startToolgate(b, "", fmt.Sprintf("servers: {fs: {command: node, args: [%q, %q], preset: filesystem, sandbox: true}}", script, project))
			g.run("tuple", "write", "agent:speed", "reader", "server:fs")
			g.run("tuple", "write", "agent:speed", "reader", "resource:fs"+project)
			relay := exec.Command(g.binary, "serve", "--stdio", "--server", "fs", "--config", g.dir+"/toolgate.yaml")
			relay.Dir, relay.Env = project, append(os.Environ(), "TOOLGATE_KEY="+g.run("key", "create", "agent:speed"))
			clients := []*stdioClient{startStdio(b, exec.Command("node", script, project)), startStdio(b, relay)}

			// The two take short turns. The first half lets Node compile its code.
			const calls, turn = 6000, 50
			took := make([][]time.Duration, len(clients))
			for first := 0; first < calls; first += turn {
				for i, c := range clients {
					for call := first; call < first+turn; call++ {
						params := fmt.Sprintf(`{"name":"read_text_file","arguments":{"path":%q}}`, paths[call%len(paths)])
						took[i] = append(took[i], c.request(wire.CallTool, params, "the end"))
					}
				}
			}
			median := func(all []time.Duration) time.Duration { return slices.Sorted(slices.Values(all[calls/2:]))[calls/4] }
			alone, gated := median(took[0]), median(took[1])
			t.row(fmt.Sprintf("%d KiB, in a project of %s files", 4*size, figure(float64(len(paths)), 2)), span(alone), span(gated), ratio(gated, alone))
		})
	}
}
