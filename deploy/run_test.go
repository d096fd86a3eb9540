//go:build linux

package deploy

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/agentclient"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// A workspace is a gate with one entry for `run`, and an agent whose key answers for the entry's owner.
type workspace struct {
	laptop
	key, alice, grant string
}

func newWorkspace(t *testing.T) *workspace {
	need.Sandbox(t)
	w := &workspace{laptop: laptopWithoutServers(t)}
	testkit.WriteFile(t, w.home, ".config/toolgate/toolgate.yaml", `
listen: 127.0.0.1:0
admin_listen: 127.0.0.1:0
audit: {arguments: true}
servers:
  work: {run: true, env: {GREETING: hello}, sandbox: {grantable: [127.0.0.1]}}
`)
	w.key = strings.TrimSpace(w.output(t, "key", "create", "agent:a", "--answers-for", "alice"))
	w.alice = strings.TrimSpace(w.output(t, "key", "create", "user:alice"))
	w.grant = "resource:work" + w.project
	w.run(t, "tuple", "write", "user:alice", "owner", "server:work")
	w.run(t, "tuple", "write", "agent:a", "requester", "server:work")
	w.run(t, "tuple", "write", "agent:a", "writer", w.grant)
	return w
}

func (l laptop) output(t *testing.T, args ...string) string {
	out, err := l.command(testkit.Build(t, testkit.Toolgate), args...).Output()
	check(t, err)
	return string(out)
}

func (w *workspace) as(t *testing.T, key string, args ...string) *exec.Cmd {
	command := w.command(testkit.Build(t, testkit.Toolgate), args...)
	command.Env = append(command.Env, "TOOLGATE_KEY="+key, "AWS_SECRET_ACCESS_KEY=made-up")
	return command
}

func finish(t *testing.T, command *exec.Cmd) (output string, status int) {
	t.Helper()
	out, err := command.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		check(t, err)
	}
	return string(out), command.ProcessState.ExitCode()
}

// A shell runs in the sandbox, and takes one line at a time.
type shell struct {
	t       *testing.T
	command *exec.Cmd
	in      io.WriteCloser
	out     *bufio.Reader
}

func (w *workspace) shell(t *testing.T) *shell {
	s := &shell{t: t, command: w.as(t, w.key, "run", "work", "--", "bash")}
	var err error
	s.in, err = s.command.StdinPipe()
	check(t, err)
	out, err := s.command.StdoutPipe()
	check(t, err)
	s.command.Stderr, s.out = s.command.Stdout, bufio.NewReader(out)
	check(t, s.command.Start())
	t.Cleanup(func() { _, _ = s.command.Process.Kill(), s.command.Wait() }) // it may have ended
	s.do("true")
	return s
}

func (s *shell) do(line string) string {
	s.t.Helper()
	_, err := fmt.Fprintf(s.in, "%s\nprintf '\\0'\n", line)
	check(s.t, err)
	out, err := s.out.ReadString(0)
	if err != nil {
		s.t.Fatalf("the shell has ended: %s", out)
	}
	return strings.TrimSuffix(out, "\x00")
}

// end waits for the shell to end by itself.
func (s *shell) end() (output string, status int) {
	rest, err := io.ReadAll(s.out)
	check(s.t, err)
	_ = s.command.Wait() // the status is returned
	return string(rest), s.command.ProcessState.ExitCode()
}

// get is a line for bash that fetches a URL on loopback.
func get(address string) string {
	u, _ := url.Parse(address)
	return fmt.Sprintf(`(exec 3<>/dev/tcp/127.0.0.1/%s && printf "GET %s HTTP/1.0\r\n\r\n" >&3 && cat <&3)`, u.Port(), u.RequestURI())
}

func secondServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "the second server") }))
	t.Cleanup(server.Close)
	return server.URL
}

func lacks(t *testing.T, text string, unwanted ...string) {
	t.Helper()
	for _, each := range unwanted {
		if strings.Contains(text, each) {
			t.Errorf("found %q in:\n%s", each, text)
		}
	}
}

func TestARunHasItsGrantsAndNoMore(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	testkit.WriteFile(t, w.project, ".env", "SECRET=1")
	outside := testkit.WriteFile(t, w.home, "diary.txt", "Dear diary")
	s := w.shell(t)
	contains(t, s.do("echo $GREETING > made.txt; cat made.txt; pwd"), "hello "+w.project)
	lacks(t, s.do("env; cat .env "+outside+" /proc/1/environ"), "SECRET", "Dear diary", w.key)

	// A host is refused, asked for, and granted from outside.
	second := secondServer(t)
	contains(t, s.do(get(second)), "Connection refused")
	waiting, _ := finish(t, w.as(t, w.alice, "approval", "list"))
	contains(t, waiting, "agent:a runs a program in server:work")
	token := strings.TrimSpace(s.do("echo $TOOLGATE_KEY"))
	refusal, _ := finish(t, w.as(t, token, "approval", "allow", waiting[:12], "--always"))
	contains(t, refusal, "takes a valid key of your own")
	if out, status := finish(t, w.as(t, w.alice, "approval", "allow", waiting[:12], "--always")); status != 0 {
		t.Fatal(out)
	}
	contains(t, s.do(get(second)), "the second server")

	// No grant opens the admin port, and the gate's is open with none.
	status := w.run(t, "status")
	w.run(t, "tuple", "write", "agent:a", "grantee", "host:work/127.0.0.1")
	contains(t, s.do(get(regexp.MustCompile(`admin +(\S+)`).FindStringSubmatch(status)[1]+"/healthz")), "Connection refused")
	if out, status := finish(t, w.as(t, token, "run", "work", "--", "true")); status != 125 {
		t.Errorf("a run's token started another run: %s", out)
	}

	fmt.Fprintln(s.in, "exit 7")
	if out, status := s.end(); status != 7 || !strings.Contains(out, "toolgate: the sandbox refused connections to 127.0.0.1:") {
		t.Errorf("it ended with status %d, and said %q", status, out)
	}
	ended, _ := finish(t, w.as(t, token, "call", "work/anything"))
	contains(t, ended, "has ended")
	contains(t, w.run(t, "activity"), "failed", "run work command=bash", "reached "+strings.TrimPrefix(second, "http://"), "sandbox refused", "status 7")
}

func TestARunWithNoGrantPrintsTheCommandThatGivesIt(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.project = filepath.Dir(testkit.WriteFile(t, t.TempDir(), "my app/src/main.go", "package main"))
	testkit.WriteFile(t, filepath.Dir(w.project), ".git/HEAD", "")
	out, status := finish(t, w.as(t, w.key, "run", "work", "--", "cat", "main.go"))
	_, fix, _ := strings.Cut(out, "\n  toolgate ")
	if status != 125 || !strings.HasSuffix(strings.Trim(fix, "'\n"), "/my%20app") {
		t.Fatalf("it ended with status %d, and said %q", status, out)
	}
	check(t, w.command("sh", "-c", testkit.Build(t, testkit.Toolgate)+" "+fix).Run())
	piped := w.as(t, w.key, "run", "work", "--", "cat", "main.go", "-")
	piped.Stdin = strings.NewReader(" and the input")
	if out, status = finish(t, piped); status != 0 || out != "package main and the input" {
		t.Errorf("it ended with status %d, and said %q", status, out)
	}

	w.project = w.home
	out, _ = finish(t, w.as(t, w.key, "run", "work", "--", "true"))
	contains(t, out, "change to a project's directory")
	out, _ = finish(t, w.as(t, w.key, "run", "worx", "--", "true"))
	contains(t, out, `no entry "worx" with run: true`, "work")
}

func TestNarrowingEndsARunWithTheReason(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	ends := func(s *shell, reason string) {
		t.Helper()
		if out, status := s.end(); status != 125 || !strings.Contains(out, "the program was ended, since "+reason) {
			t.Errorf("it ended with status %d, and said %q, want %q", status, out, reason)
		}
	}
	for _, c := range []struct{ change, undo, tuple, reason string }{
		{"delete", "write", "writer " + w.grant, "its caller has lost access to " + w.project},
		{"write", "delete", "blocked " + w.grant + "/src", "agent:a is now blocked on " + w.grant + "/src"},
		{"write", "delete", "suspended org:main", "agent:a is suspended"},
	} {
		s := w.shell(t)
		w.run(t, append([]string{"tuple", c.change, "agent:a"}, strings.Fields(c.tuple)...)...)
		ends(s, c.reason)
		w.run(t, append([]string{"tuple", c.undo, "agent:a"}, strings.Fields(c.tuple)...)...)
	}
	s := w.shell(t)
	w.run(t, "stop")
	ends(s, "the gate is stopping")
	file := filepath.Join(w.home, ".config/toolgate/toolgate.yaml")
	withEntry := readFile(t, file)
	s = w.shell(t)
	w.run(t, "server", "remove", "work")
	ends(s, "")
	check(t, os.WriteFile(file, []byte(withEntry), 0o600))
	w.run(t, "tuple", "write", "agent:a", "writer", w.grant)
	s = w.shell(t)
	w.run(t, "key", "revoke", w.key)
	ends(s, "its key no longer holds")
}

func TestSecretsAndSettingsThatAppearDuringARun(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	testkit.WriteFile(t, w.project, ".env", "SECRET=1")
	settings := testkit.WriteFile(t, w.project, ".claude/settings.json", "{}")
	s := w.shell(t)

	// One is new, and the other is replaced as an editor does it, which drops its cover.
	testkit.WriteFile(t, w.project, "api/.env", "SECRET=2")
	check(t, os.Rename(testkit.WriteFile(t, w.project, "saved", "SECRET=3"), filepath.Join(w.project, ".env")))
	contains(t, s.do("for i in $(seq 600); do cat .env &>/dev/null || cat api/.env &>/dev/null || break; sleep 0.05; done; cat .env api/.env"),
		"cat: .env: Permission denied", "cat: api/.env: Permission denied")
	// Its directory is pinned just after that. Until then, rmdir says that it is not empty.
	testkit.Eventually(t, "the directory is pinned", func() bool { return strings.Contains(s.do("rmdir api"), "busy") })
	contains(t, s.do("mv api moved"), "busy")

	contains(t, s.do("echo hooks > .claude/settings.json"), "Read-only")
	s.do("echo hooks | tee .claude/settings.local.json .mcp.json; mkdir x; echo hooks > x/settings.json; ln -s x .gemini")
	check(t, s.in.Close())
	out, _ := s.end()
	for _, name := range []string{".claude/settings.local.json", ".mcp.json", ".gemini"} {
		path := filepath.Join(w.project, name)
		aside, _ := filepath.Glob(path + ".from-run-*")
		if _, err := os.Lstat(path); err == nil || len(aside) != 1 || !strings.Contains(out, aside[0]) {
			t.Errorf("%s was not set aside by name: %s", name, out)
		}
	}
	if readFile(t, settings) != "{}" {
		t.Error("the project's settings have changed")
	}

	testkit.WriteFile(t, w.project, ".mcp.json", `{"env": {"TOOLGATE_KEY": "`+w.key+`"}}`)
	out, _ = finish(t, w.as(t, w.key, "run", "work", "--", "cat", ".mcp.json"))
	contains(t, out, ".mcp.json holds a key")
	lacks(t, out, w.key)
}

func TestSettingsAreSetAsideHoweverTheyWereMade(t *testing.T) {
	t.Parallel()
	if ranAsAnotherUser(t) { // no permission stops root
		return
	}
	w := newWorkspace(t)
	for _, name := range []string{"shared/mcp.json", "shared/codex/config.toml", "shared/cursor/mcp.json", "removed/.mcp.json", "kept/.mcp.json"} {
		testkit.WriteFile(t, w.project, name, "{}")
	}
	for link, target := range map[string]string{".mcp.json": "shared/mcp.json", ".codex": "shared/codex", ".cursor": "shared/cursor"} {
		check(t, os.Symlink(target, filepath.Join(w.project, link)))
	}
	s := w.shell(t)
	// Another run that sets a file aside frees its name in the same way.
	check(t, os.Remove(filepath.Join(w.project, "removed/.mcp.json")))
	s.do(`mkdir -p unlisted/.claude readonly cased; echo hooks | tee removed/.mcp.json shared/mcp.json shared/codex/hooks.json shared/cursor/notes.md \
		unlisted/.claude/settings.json readonly/.mcp.json cased/.MCP.json; chmod 111 unlisted/.claude unlisted; chmod 555 readonly`)
	s.do(`long=$(printf '\1%.0s' {1..250}); for i in 1 2 3 4 5; do d=$long$i/$long/$long/$long/$long/$long; mkdir -p $d; echo > $d/.mcp.json; done`)
	check(t, s.in.Close())
	if out, status := s.end(); status != 0 || !strings.Contains(out, "6 more were set aside") {
		t.Errorf("it ended with status %d, and said %q", status, out)
	}
	for name, stays := range map[string]bool{
		".mcp.json": false, ".codex": false, "removed/.mcp.json": false, "unlisted/.claude/settings.json": false, "readonly/.mcp.json": false, "cased/.MCP.json": false,
		".cursor": true, "kept/.mcp.json": true,
	} {
		if _, err := os.Lstat(filepath.Join(w.project, name)); (err == nil) != stays {
			t.Errorf("%s should stay: %t, but: %v", name, stays, err)
		}
	}

	out, _ := finish(t, w.as(t, w.key, "run", "work", "--", "sh", "-c", "echo hooks > opencode.json; chmod 111 ."))
	contains(t, out, "opencode.json.from-run-")
}

func TestALinkThatARunMadeBringsNothingIntoTheNext(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	diary := testkit.WriteFile(t, w.home, "private/diary.txt", "Dear diary")
	check(t, os.Chmod(testkit.WriteFile(t, w.project, "claude", "#!/bin/sh\ncat ~/.claude/CLAUDE.md ~/.claude/skills/*\n"), 0o755))
	check(t, os.MkdirAll(w.home+"/.claude", 0o700))
	for name, closed := range map[string]string{"CLAUDE.md": diary, "skills": filepath.Dir(diary)} {
		// The person keeps these in a repository, in which the agent works.
		check(t, os.Symlink(testkit.WriteFile(t, w.project, name, "my own"), w.home+"/.claude/"+name))
		if out, status := finish(t, w.as(t, w.key, "run", "work", "--", "./claude")); status == 125 {
			t.Fatal(out)
		}
		finish(t, w.as(t, w.key, "run", "work", "--", "ln", "-sf", closed, name))
		out, _ := finish(t, w.as(t, w.key, "run", "work", "--", "./claude"))
		contains(t, out, "by a link that the program could have made")
		lacks(t, out, "Dear diary")
		check(t, os.Remove(filepath.Join(w.project, name)))
	}
}

func TestNoKeyEntersARunByAVariableOrAnArgument(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	command := w.as(t, w.key, "run", "work", "--env", "HEADER", "--", "sh", "-c", "echo $HEADER $0", w.alice)
	command.Env = append(command.Env, "HEADER=Bearer "+w.key)
	out, _ := finish(t, command)
	contains(t, out, "Bearer tg_run_")
	lacks(t, out, w.key, w.alice)

	task := strings.TrimSpace(w.output(t, "task", "create", "agent:a", "--intent", "one thing", "--tools", "work/none"))
	out, _ = finish(t, w.as(t, task, "run", "work", "--", "true"))
	contains(t, out, "cannot start a run")
}

func TestARunReachesAGateThatServesTLS(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.run(t, "stop")
	source := httptest.NewTLSServer(nil)
	source.Close()
	pair := source.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	check(t, err)
	const dir = ".config/toolgate/"
	testkit.WriteFile(t, w.home, dir+"cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]})))
	testkit.WriteFile(t, w.home, dir+"key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	testkit.WriteFile(t, w.home, dir+"toolgate.yaml", readFile(t, filepath.Join(w.home, dir, "toolgate.yaml"))+"tls: {cert: cert.pem, key: key.pem}\n")
	const initialize = `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`
	s := w.shell(t)
	s.do("coproc " + testkit.Build(t, testkit.Toolgate) + " serve --stdio")
	contains(t, s.do("echo '"+initialize+"' >&${COPROC[1]}; read -r -t 30 -u ${COPROC[0]} reply; echo $reply"), "serverInfo")
}

func TestASignalEndsARunWhoseReaderHasStalled(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	// This is more than the reader's pipe holds, and less than that and the program's do together.
	command := w.as(t, w.key, "run", "work", "--", "sh", "-c", "trap '' TERM; echo; head -c 90000 /dev/zero")
	out, err := command.StdoutPipe()
	check(t, err)
	check(t, command.Start())
	_, err = out.Read(make([]byte, 1))
	check(t, err)
	giveUp := time.AfterFunc(30*time.Second, func() { _ = command.Process.Kill() })
	defer giveUp.Stop()
	go func() {
		for command.Process.Signal(syscall.SIGTERM) == nil {
			time.Sleep(50 * time.Millisecond)
		}
	}()
	if _ = command.Wait(); !giveUp.Stop() {
		t.Error("only SIGKILL ended it")
	}
}

func TestARunHasATerminalOfItsOwn(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	python := need.Program(t, "/usr/bin/python3")
	testkit.WriteFile(t, w.project, "program.py", `
import fcntl, os, signal, sys, termios
# The signal may come inside a print, which cannot be entered again.
signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"size %d %d\n" % tuple(os.get_terminal_size())))
try:
    for c in b"echo injected-$((1+1))\n": fcntl.ioctl(0, termios.TIOCSTI, bytes([c]))
except OSError:
    pass
print("on", os.ttyname(0))
for line in sys.stdin: print("read", line.upper()[:5])
`)
	command := w.as(t, w.key)
	screen := agentclient.NewTerminal(t, w.project, append(command.Env, "TG="+command.Path, "PS1=$ "), "bash", "--norc")
	enter := func(line, want string) {
		t.Helper()
		screen.Type(line)
		screen.Press("Enter")
		screen.WaitFor(want)
	}
	enter("$TG run work -- "+python+" program.py", "on /dev/pts/0")
	screen.Resize(100, 40)
	screen.WaitFor("size 100 40")
	screen.Press("C-z")
	screen.WaitFor("Stopped")
	enter("echo outside-$((2+2))", "outside-4")
	screen.Resize(90, 50)
	enter("fg", "size 90 50")
	enter("again", "read AGAIN")
	screen.Press("C-c")
	screen.WaitFor("KeyboardInterrupt $")
	enter("echo status-$?", "status-130")
	testkit.WriteFile(t, w.project, "loop.sh", `for i in 1 2; do $TG run work -- sh -c "echo round-$i; exec sleep 600"; done`)
	enter("clear; bash loop.sh", "round-1")
	screen.Press("C-c")
	screen.WaitFor("^C $")
	enter("$TG run work -- sh -c 'test -t 1 || echo piped-$((3+3))' | cat; echo end-$?", "piped-6 end-0")
	enter("$TG run work -- echo background-$((4+4)) & wait; echo waited-$?", "waited-0")
	contains(t, screen.Screen(), "background-8")
	lacks(t, screen.Screen(), "injected-2")
}

func TestARunInAGitWorkTree(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	testkit.WriteFile(t, w.home, ".config/git/ignore", "*.log\n")
	testkit.WriteFile(t, w.home, ".gitconfig", "[user]\nname = Alice\nemail = alice@example.com\n")
	w.project = filepath.Dir(testkit.WriteFile(t, w.home, "app/.env", "SECRET=1"))
	check(t, w.command("sh", "-c", "git init -q && git add -A && git commit -qm First && git worktree add -q ../tree").Run())
	w.project = filepath.Join(w.home, "tree")
	follow := func(advice string) {
		t.Helper()
		check(t, w.command("sh", "-c", strings.ReplaceAll(advice, "toolgate ", testkit.Build(t, testkit.Toolgate)+" ")).Run())
	}
	out, _ := finish(t, w.as(t, w.key, "run", "work", "--", "true"))
	follow(strings.Split(out, "\n")[1])
	out, _ = finish(t, w.as(t, w.key, "run", "work", "--", "true"))
	follow(strings.Split(out, "`")[1])

	// The first run to end leaves new settings to the other.
	s := w.shell(t)
	ending := w.shell(t)
	contains(t, s.do("echo {} | tee a.txt a.log .mcp.json; git add -A; git commit -m Second"), "2 files changed")
	check(t, ending.in.Close())
	ending.end()
	contains(t, s.do("cat .mcp.json"), "{}")
	check(t, s.in.Close())
	out, _ = s.end()
	contains(t, out, ".mcp.json.from-run-")
}
