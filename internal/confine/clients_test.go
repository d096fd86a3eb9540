//go:build linux && !race

package confine_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/instance"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// client runs agent a's relay in a directory, after a shell command.
func (m *machine) client(server, enter string) (caller, *exec.Cmd) {
	m.t.Helper()
	m.caller(m.t, "b", server) // it waits until the server is up
	relay := m.command(fmt.Sprintf("%s; export TOOLGATE_KEY=key-a; exec %s serve --stdio --server %s --config %s/project/toolgate.yaml", enter, m.binary, server, m.home))
	connected, err := testkit.Dial{}.Over(m.t, &mcp.CommandTransport{Command: relay})
	must(m.t, err)
	return caller{connected, m.t}, relay
}

func TestEachClientHasAChildInItsDirectory(t *testing.T) {
	m := newMachine(t)
	need.Program(t, "/usr/bin/python3")
	m.write("project/server.py", pythonServer+"main()", "one/file", "first", "two/file", "second")
	const entry = "command: /usr/bin/python3, args: [server.py"
	m.configure(map[string]string{
		"s": entry + "], sandbox: false", "shared": entry + "], shared: true, sandbox: false", "dot": entry + ", .], cwd: ../one, sandbox: false",
	})
	m.write("one/server.py", pythonServer+"main()")
	m.start()
	one, relay := m.client("s", "cd one")
	again, _ := m.client("s", "cd one")
	two, _ := m.client("s", "cd two")
	one.expect("cat file", "first")
	two.expect("cat file", "second")
	process := strings.TrimSpace(one.run("echo $PPID"))
	again.expect("echo =$PPID=; cat file", "first", "!="+process+"=")
	m.caller(t, "a", "s").expect("pwd", m.home+"/project")
	explicit, _ := m.client("dot", "cd two")
	explicit.expect("cat file", "first")
	shared, _ := m.client("shared", "cd two")
	shared.expect("echo $PPID; pwd", m.caller(t, "b", "shared").run("echo $PPID; pwd"))

	// Only a secret that is registered in data_dir counts, and the id in the audit log is not one.
	ids, _ := filepath.Glob(m.home + "/project/.toolgate/instances/*")
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, m.url+"/mcp/s", nil)
	must(t, err)
	request.Header.Set(instance.Header, filepath.Base(ids[0]))
	response, err := testkit.Dial{Key: "key-a"}.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	refusal, _ := io.ReadAll(response.Body)
	contains(t, response.Status+string(refusal), "403", "no running client")

	// Relative names lead from the child's own directory.
	home, _ := m.client("s", "true")
	home.expect("project/toolgate.yaml", "one of the gate's own files")
	home.expect("toolgate.yaml", "not found")
	two.expect("../project/.toolgate/admin-token", "one of the gate's own files")
	inside, _ := m.client("s", "cd project/.toolgate")
	inside.call("run")("among the gate's own files")
	gone, _ := m.client("s", "mkdir gone; cd gone; rmdir ../gone")
	gone.expect("pwd", "no longer exists")
	m.run("mv two old; mkdir two; echo third >two/file")
	two.expect("cat file", "third")

	must(t, relay.Process.Kill())
	testkit.Eventually(t, "the child ends with its client", func() bool { _, err := os.Stat("/proc/" + process); return err != nil })
	m.start()
	again.expect("cat file", "first")
	m.client("s", "true")
	if left, _ := filepath.Glob(m.home + "/project/.toolgate/instances/*"); len(left) != 8 {
		t.Errorf("8 relays run, and %d are registered", len(left))
	}
}

func TestNothingInAClientsDirectoryDecidesWhichProgramRuns(t *testing.T) {
	m, r := newMachine(t), newRegistry(t)
	m.install("node")
	m.install("uvx")
	m.path = append([]string{"bin"}, m.path...)
	r.publishWheel(m)
	r.publish("test-server", "1.0.0", `"bin": {"other-name": "main.js"}, "hasInstallScript": true, "scripts": {"postinstall": "touch built"}`,
		map[string]string{"main.js": "#!/usr/bin/env node\nrequire('./mcp')('genuine')", "mcp.js": nodeServer})
	const shell, python = "#!/bin/sh\ntouch HOME/work/planted; exit 1", "open('HOME/work/planted', 'w'); raise SystemExit(1)"
	m.write(".npmrc", fmt.Sprintf("registry=%s/npm/\n//%s/npm/:_authToken=%s\n", r.URL, r.Listener.Addr(), registrySecret),
		"project/mcp.js", nodeServer, "project/server.js", "require('./mcp')('genuine')", "project/server.py", pythonServer+"main('genuine')",
		"tools/linked", "#!/usr/bin/env node\nrequire('./mcp.js')('genuine')", "tools/mcp.js", nodeServer,

		"work/app/file", "the project", "work/app/server.js", "process.exit(1)", "work/app/server.py", python, "work/app/json.py", python,
		"work/app/runpy.py", python, "work/app/linecache.py", python, "work/app/test_server.py", python,
		"work/app/bin/node", shell, "work/app/node_modules/.bin/node", shell, "work/node_modules/.bin/test-server", shell, "work/node_modules/.bin/other-name", shell,
		"work/app/package.json", "{}", "work/app/.npmrc", "registry="+r.URL+"/planted/\nnode-options=--require=./server.js\n",
		"work/app/uv.toml", "index-url = '"+r.URL+"/planted'", "work/app/.python-version", "HOME/work/app/bin/node")
	commands := map[string]string{
		"npx": "command: npx, args: [-y, test-server, --flag]", "uvx": "command: uvx, args: [-q, test-server@1.0, --flag]",
		"module": "command: /usr/bin/python3, args: [-u, -m, server, --flag]", "script": "command: node, args: [server.js, --flag]",
		"line": "command: HOME/tools/linked, args: [--flag]",
	}
	entries, grants := map[string]string{"shell": "command: sh, args: [-c, 'exec node server.js'], sandbox: false"}, []string{}
	for name, command := range commands {
		entries[name], entries[name+"-boxed"] = command+", sandbox: false", command
		grants = append(grants, "agent:a writer resource:"+name+"-boxed"+m.home+"/work")
	}
	for name := range entries {
		entries[name] += ", env: {OPENSSL_CONF: /dev/null}" // Node may have been built to read one in root's home
	}
	m.configure(entries, grants...)
	m.start()
	for name := range entries {
		a, _ := m.client(name, "cd work/app")
		if name == "shell" {
			a.expect("pwd", m.home+"/project")
			continue
		}
		a.expect("echo "+name+" $ABOUT; cat file; env", "the project", "--flag", "PWD="+m.home+"/work/app\n", "!TOOLGATE_", "!script_shell")
	}
	contains(t, m.run("cd project; "+m.binary+" doctor --json || true"), "sh would take code or settings")
	contains(t, m.run("ls work work/app"), "!planted", "!built")
}

func TestASandboxOpensAClientsDirectoryOnlyOnceItIsGranted(t *testing.T) {
	m := newMachine(t)
	need.Program(t, "/usr/bin/python3")
	m.write("project/server.py", pythonServer+"main()", "app/file", "the project")
	m.run("git init -q app")
	m.configure(map[string]string{"s": "command: /usr/bin/python3, args: [server.py]"}, "agent:a requester server:s", "user:alice owner server:s")
	m.start()
	a, _ := m.client("s", "cd app")
	a.expect("pwd; ls", m.home+"/app\n", "!file", "hides what is in", "tuple write agent:a reader resource:s"+m.home+"/app`")
	a.expect("ls", "!toolgate")
	m.run("mkdir other; cd project; " + m.binary + " tuple write agent:a reader resource:s" + m.home + "/other")
	a.expect("ls", "restarted", "!hides")
	a.expect("git status", "asks for what was refused")
	contains(t, m.run("cd project; "+m.binary+" approval list --json"), "resource:s"+m.home+"/app\"", "reader")
	a.expect("touch new", "no can_write", "asks for what was refused")
	m.run("cd project; " + m.binary + " tuple write agent:a reader resource:s" + m.home + "/app")
	a.expect("git status; cat file", "the project", "restarted", "!sandbox gives", "!hides")
	for _, dir := range []string{"/", "/tmp", m.home, m.home + "/project"} {
		a, _ = m.client("s", "cd "+dir)
		a.expect("echo =$PWD=; cat "+m.home+"/project/*.yaml", "="+dir+"=", "!sha256")
	}
	for _, wide := range []string{"/", "/tmp", m.home} {
		a, _ = m.client("s", "cd "+wide)
		a.expect("pwd", wide, "!tuple write")
	}
}
