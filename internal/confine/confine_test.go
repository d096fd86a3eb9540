package confine_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/server/servertest"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/tuples"
)

// TestMain lets the test binary stand in for a server whose one tool runs a shell command. $STARTED tells its processes apart.
func TestMain(m *testing.M) {
	if os.Getenv("ROLE") != "shell" {
		os.Exit(m.Run())
	}
	type args struct {
		Command string `json:"command"`
	}
	server, started := mcp.NewServer(&mcp.Implementation{Name: "shell", Version: "1"}, nil), fmt.Sprint("STARTED=", time.Now().UnixNano())
	mcp.AddTool(server, &mcp.Tool{Name: "run", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
		func(ctx context.Context, _ *mcp.CallToolRequest, in args) (*mcp.CallToolResult, any, error) {
			var out []byte
			var err error
			if in.Command != "" {
				cmd := exec.CommandContext(ctx, "bash", "-c", in.Command)
				cmd.Env = append(os.Environ(), started, "LC_ALL=C")
				out, err = cmd.CombinedOutput()
			}
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(out)}}, IsError: err != nil}, nil, nil
		})
	_ = server.Run(context.Background(), &mcp.StdioTransport{})
}

// A rig is a gate with the shell as its server s, and a directory to grant.
type rig struct {
	*servertest.Kit
	t   testing.TB
	dir string
}

// start takes more keys for the server, in which DIR stands for the directory.
func start(t testing.TB, keys string, files ...string) rig {
	need.Sandbox(t)
	r := rig{t: t, dir: t.TempDir()}
	for _, name := range files {
		testkit.WriteFile(t, r.dir, name, "text of "+name)
	}
	r.Kit = servertest.Start(t, fmt.Sprintf("servers: {s: {command: %q, cwd: %q, env: {ROLE: shell, GORACE: atexit_sleep_ms=0}, %s}}",
		os.Args[0], r.dir, strings.ReplaceAll(keys, "DIR", r.dir)))
	return r
}

func (r rig) inDir(lines []string) []string {
	for i, line := range lines {
		lines[i] = strings.ReplaceAll(line, "DIR", "resource:s"+r.dir)
	}
	return lines
}

func (r rig) grant(lines ...string)  { r.Grant(r.inDir(lines)...) }
func (r rig) revoke(lines ...string) { r.Revoke(r.inDir(lines)...) }

type caller struct {
	*testkit.Agent
	t testing.TB
}

func (r rig) caller(name string) caller {
	r.Grant(name + " operator server:s")
	return caller{r.Connect(r.t, testkit.Dial{Key: r.Key(name), Server: "s"}), r.t}
}

func (c caller) run(command string) string {
	text, _ := c.Call("run", map[string]string{"command": command})
	return text
}

// expect fails unless a command's result holds each text, and none of those that start with "!".
func (c caller) expect(command string, texts ...string) {
	c.t.Helper()
	contains(c.t, c.run(command), texts...)
}

func contains(t testing.TB, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if wanted, absent := strings.CutPrefix(text, "!"); strings.Contains(got, wanted) == absent {
			t.Errorf("got %q, want %s", got, text)
		}
	}
}

// during starts a command that writes the file "running" below a directory, and returns its result once something has ended it.
func (c caller) during(command, dir string, interrupt func()) string {
	result := make(chan string)
	go func() { result <- c.run(command) }()
	testkit.Eventually(c.t, "the command runs", func() bool { return os.Remove(filepath.Join(dir, "running")) == nil })
	interrupt()
	return <-result
}

func TestEachCallersChildHasThatCallersFiles(t *testing.T) {
	t.Parallel()
	r := start(t, "never: ['**/*.key'], sandbox: {read: [DIR/common]}", "a/file", "a/.env", "a/tls.key", "a/hr/pay", "b/file", "common/file")
	r.grant("agent:a writer DIR/a", "agent:a blocked DIR/a/hr", "agent:b reader DIR/b")
	a, b := r.caller("agent:a"), r.caller("agent:b")
	a.expect("cat a/file common/file && echo new >a/new && cat a/new", "text of a/filetext of common/filenew", "!toolgate")
	a.expect("cat a/.env a/tls.key a/hr/pay "+r.dir+"/b/file", "!text of", "no can_read on resource:s"+r.dir+"/b/file", "says why")
	b.expect("cat b/file a/file", "text of b/file", "!text of a/file")
	b.expect("echo new >"+r.dir+"/b/new", "no can_write on resource:s"+r.dir+"/b (decision ")
	a.expect("echo mine >~/state; cat "+r.Config.DataDir+"/*", "No such file")
	b.expect("cat ~/state", "!mine")
	r.Restart()
	r.caller("agent:a").expect("cat ~/state", "mine")
}

func TestASharedChildHasTheMappingAlone(t *testing.T) {
	t.Parallel()
	r := start(t, "shared: true, sandbox: {read: [DIR/common]}", "a/file", "common/file")
	r.grant("agent:a writer DIR/a")
	r.caller("agent:a").expect("cat common/file a/file", "text of common/file", "!text of a/file")
}

func TestASharedChildsFailureShowsOnlyTheHostsThatItNames(t *testing.T) {
	t.Parallel()
	a, port := start(t, "shared: true, sandbox: true").caller("agent:a"), echoServer(t)
	connect := "cat 2>/dev/null </dev/tcp/127.0.0.1/" + port
	a.expect(connect+"; echo 127.0.0.10; false", "!toolgate")
	a.expect(connect+"; echo no 127.0.0.1.; false", "refused a connection to 127.0.0.1:"+port)
}

func TestAChildIsReplacedOnlyWhenItsFilesChange(t *testing.T) {
	t.Parallel()
	r := start(t, "sandbox: true", "a/file", "b/file")
	r.grant("agent:a writer DIR/a")
	a := r.caller("agent:a")
	first := a.run("echo $STARTED")
	r.grant("agent:other writer DIR/b", "agent:a grantee host:s/docs.example")
	a.expect("mkdir a/d; touch a/d/{1..50}; rm a/file")
	a.expect("echo $STARTED", first)

	r.grant("agent:a reader DIR/b")
	a.expect("cat b/file; echo $STARTED", "text of b/file", "!"+first)
	for range 2 { // it appears, and then is replaced
		if err := os.Rename(testkit.WriteFile(t, r.dir, "next", "secret"), r.dir+"/a/d/.env"); err != nil {
			t.Fatal(err)
		}
		a.expect("cat a/d/.env", "Permission denied", "!secret\n")
	}
}

func TestNarrowingEndsARunningChild(t *testing.T) {
	t.Parallel()
	r := start(t, "sandbox: true", "a/file", "b/file", "b/hr/pay")
	r.grant("agent:a writer DIR/a")
	a := r.caller("agent:a")
	const grant, block = "agent:a reader DIR/b", "agent:a blocked DIR/b/hr"
	endsBy := func(narrow func()) {
		t.Helper()
		contains(t, a.during("touch a/running; sleep 600", r.dir+"/a", narrow), "lost access")
		a.expect("cat a/file b/hr/pay", "text of a/file", "!text of b")
	}
	r.grant(grant)
	endsBy(func() { r.revoke(grant) })
	r.grant(grant)
	endsBy(func() { r.grant(block) })
	r.revoke(grant, block)
	grantFor := func(d time.Duration) {
		expiring := servertest.Tuples(r.inDir([]string{grant})...)[0]
		expiring.Condition = tuples.Until(time.Now().Add(d))
		r.Write(expiring)
	}
	grantFor(time.Hour) // however long the child takes to start
	endsBy(func() { grantFor(time.Second) })
	contains(t, a.during("touch a/running; sleep 600", r.dir+"/a", func() { r.Grant("agent:a suspended org:main") }), "lost access")
}

// echoServer answers each line with itself, and returns its port.
func echoServer(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, bufio.NewReader(conn))
			}()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func greet(port string) string {
	return "exec 3<>/dev/tcp/localhost/" + port + " && echo hello >&3 && head -1 <&3"
}

func TestEachConnectionIsADecision(t *testing.T) {
	t.Parallel()
	granted, listed := echoServer(t), echoServer(t)
	r := start(t, "sandbox: {hosts: ['127.0.0.1:"+listed+"'], write: [DIR]}")
	grant := "agent:a grantee host:s/127.0.0.1/" + granted
	r.Grant(grant)
	a, b := r.caller("agent:a"), r.caller("agent:b")
	a.expect(greet(granted), "hello")
	b.expect(greet(listed), "hello")
	b.expect(greet(granted), "!hello", "the sandbox refused a connection to 127.0.0.1:"+granted, "toolgate why ")
	contains(t, a.during(greet(granted)+"; touch running; cat <&3", r.dir, func() { r.Revoke(grant) }), "hello", "reset")

	var verdicts []string
	testkit.Eventually(t, "the closing is recorded", func() bool {
		verdicts = nil
		for _, record := range r.Records(audit.Decision) {
			if record.Method == audit.ConnectMethod && record.Tool == "host:s/127.0.0.1/"+granted {
				verdicts = append(verdicts, record.Caller+" "+record.Verdict)
			}
		}
		return len(verdicts) >= 4
	})
	contains(t, strings.Join(verdicts, ", "), "agent:a allow, agent:b deny, agent:a allow, agent:a deny")

	r.Grant("agent:a grantee host:s/127.0.0.1")
	a.expect(greet(granted), "hello")
	a.expect(greet(r.Admin[strings.LastIndexByte(r.Admin, ':')+1:]), "refused a connection")
}

func TestTheGatesFilesAreHiddenUnlessTheSandboxIsOff(t *testing.T) {
	t.Parallel()
	for keys, want := range map[string]string{"timeout: 5m": "!servers", "sandbox: false": "servers"} {
		port, r := echoServer(t), start(t, keys, "file")
		a := r.caller("agent:a")
		a.expect("cat file && "+greet(port), "text of filehello")
		a.expect(fmt.Sprintf("cat %s /proc/%d/root%[1]s", r.Config.File, os.Getpid()), want)
	}
}
