package upstream_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/internal/upstream"
)

// shell is a legacy server that costs next to nothing to start. It runs start first, and onDiscover for the probe.
func shell(start, onDiscover string) config.Server {
	return config.Server{Command: "sh", Args: []string{"-c", start + `
		while read -r line; do
			id=${line#*'"id":'}; id=${id%%,*}
			case $line in
			*server/discover*) ` + onDiscover + `;;
			*'"id":'*) echo '{"jsonrpc":"2.0","id":'$id',"result":{"protocolVersion":"2024-11-05","tools":[{"name":"t"}],"text":"'$$'"}}';;
			esac
		done`}}
}

const refuse = `echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32602,"message":"no"}}'`

// stubborn has a grandchild that ignores SIGTERM, and notes both ids in a file.
func stubborn(file string) config.Server {
	c := shell(`trap '' TERM; sleep 600 & echo $$ $! >>"$PIDS"`, refuse)
	c.Env = map[string]string{"PIDS": file}
	return c
}

// living counts the file's processes that still run.
func living(t *testing.T, file string) int {
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	out, _ := exec.Command(need.Program(t, "ps"), "-o", "stat=", "-p", strings.Join(strings.Fields(string(text)), ",")).Output()
	return len(strings.Fields(string(out))) - strings.Count(string(out), "Z")
}

func TestProcessesStayBoundedAndEndWithTheGate(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pids")
	c := stubborn(file)
	c.MaxSessions = 8
	r := open(t, c).watch()
	var served sync.Map
	for wave := range 10 {
		var clients sync.WaitGroup
		for i := range 20 {
			clients.Go(func() {
				pid := r.text(tool(upstream.Owner{Principal: fmt.Sprint(wave, i)}, "t", ""))
				if _, twice := served.LoadOrStore(pid, true); twice || strings.Contains(pid, "failed") {
					t.Errorf("a client was served by %s", pid)
				}
			})
		}
		clients.Wait()
		testkit.Eventually(t, "only the allowed processes run", func() bool { return living(t, file) == 2*c.MaxSessions })
	}
	r.Close()
	testkit.Eventually(t, "none is left", func() bool { return living(t, file) == 0 })
}

// runGate has a child that ignores both the end of its input and SIGTERM, until it is killed.
func runGate() {
	c := stubborn(os.Getenv("PIDS"))
	c.Args[1] += "; wait"
	_, err := upstream.New(&c, upstream.Options{}).Call(context.Background(), tool(alice, "t", ""))
	fmt.Println(err)
	time.Sleep(time.Minute)
}

func TestNoProcessOutlivesAKilledGate(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pids")
	gate := exec.CommandContext(t.Context(), os.Args[0])
	gate.Env = append(os.Environ(), "ROLE=gate", "PIDS="+file)
	out, err := gate.StdoutPipe()
	if err := errors.Join(err, gate.Start()); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	equal(t, line, "<nil>\n")
	equal(t, living(t, file), 2)
	_ = gate.Process.Kill()
	_ = gate.Wait()
	testkit.Eventually(t, "none is left", func() bool { return living(t, file) == 0 })
}

func TestAnIdleProcessEnds(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pids")
	c := stubborn(file)
	c.IdleTimeout = 50 * time.Millisecond
	r := open(t, c)
	first := r.text(tool(alice, "t", ""))
	testkit.Eventually(t, "none is left", func() bool { return living(t, file) == 0 })
	contains(t, r.text(tool(alice, "t", "")), "!failed", "!"+first)
}

func TestANewOwnerIsRefusedWhileEverySessionIsBusy(t *testing.T) {
	t.Parallel()
	c := legacyWays["legacy http"](t)
	c.MaxSessions, c.Timeout = 1, 5*time.Second // the wait for a session takes half of it
	r := open(t, c)
	if err := r.Listen(t.Context(), alice, upstream.Client{}, []string{"note://a"}, new(transcript).Notify); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Call(t.Context(), tool(bob, "echo", "")); !errors.Is(err, upstream.ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
}

func TestLegacyServersThatIgnoreOrDieOfTheProbeAreReached(t *testing.T) {
	over(t, func(t *testing.T, c config.Server) {
		r := open(t, c).watch()
		equal(t, r.names(catalog.Tools), "t")
		contains(t, r.text(tool(alice, "t", "")), "!failed")
	}, ways{
		"silent": func(*testing.T) config.Server { return shell("", ":") },
		"dying":  func(*testing.T) config.Server { return shell("", "exit 1") },
	})
}

func TestACrashFailsItsCallAndTheNextGetsANewProcess(t *testing.T) {
	t.Parallel()
	r := open(t, child("raw"))
	contains(t, r.text(tool(alice, "crash", "")), "exit status 3", "out of memory")
	equal(t, r.text(request(alice, `{"name":"params","text":"back"}`)), "back")
	equal(t, strings.Count(r.log.String(), "out of memory"), 1)
}

func TestAChildThatCannotStartIsRetriedSlowly(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	c := shell(`echo >>starts; [ -e mended ] || { echo no database >&2; exit 1; }`, refuse)
	c.Cwd = dir
	r := open(t, c).watch()
	for range 100 {
		contains(t, r.text(tool(alice, "t", "")), "no database")
	}
	if starts, _ := os.ReadFile(filepath.Join(dir, "starts")); len(starts) > 30 {
		t.Errorf("100 calls started it %d times", len(starts))
	}
	testkit.WriteFile(t, dir, "mended", "")
	testkit.Eventually(t, "it is up", func() bool { return r.Status().State == upstream.Up })
	contains(t, open(t, config.Server{Command: "no-such-program"}).watch().Status().Error, "no-such-program", "PATH")
}

func TestAChildGetsLittleOfTheEnvironmentAndItsStderrIsLogged(t *testing.T) {
	t.Setenv("TOOLGATE_ADMIN_TOKEN", "the gate's own")
	c := child("raw")
	c.Env["API_TOKEN"], c.Env["HOME"] = "s3cret-value", "/elsewhere"
	r := open(t, c)
	contains(t, r.text(tool(alice, "environment", "")), "PATH=", "HOME=/elsewhere", "API_TOKEN=s3cret-value", "!TOOLGATE")
	testkit.Eventually(t, "the line is logged", func() bool { return strings.Contains(r.log.String(), "my token") })
	contains(t, r.log.String(), "server=fixture", "my token is [$API_TOKEN]", "!s3cret")
}

func TestAFloodOfStderrIsCut(t *testing.T) {
	t.Parallel()
	r := open(t, shell(`printf '%09000d\n' 0 >&2; yes noise | head -n 20000 >&2`, refuse)).watch()
	testkit.Eventually(t, "the flood is noted", func() bool { return strings.Contains(r.log.String(), "too fast") })
	contains(t, r.log.String(), "longer than 8 KiB")
	if n := strings.Count(r.log.String(), "noise"); n > 10_000 {
		t.Errorf("%d lines were logged", n)
	}
}

func TestAChildWithoutChecksIsKeptFromTheGatesFiles(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	home := filepath.Join(root, "home")
	gate := config.Config{File: testkit.WriteFile(t, home, "gate/toolgate.yaml", ""), DataDir: filepath.Join(root, "var/data")}
	for _, name := range []string{"home/work/a", "home/gateway/a", "var/data/audit/a"} {
		testkit.WriteFile(t, root, name, "")
	}
	if err := os.Symlink(filepath.Join(home, "gate"), filepath.Join(home, "work/link")); err != nil {
		t.Fatal(err)
	}
	for arg, refused := range map[string]bool{
		home: true, home + "/gate/": true, "/": true, "..": true, "../gate": true, "link": true, "link/../gate": true, "~": true, "~/gate": true,
		"--root=" + home: true, "file://" + home: true, home + ":/mnt": true, "a," + home: true, root + "/var/data/audit": true,
		".": false, home + "/gateway": false, "--verbose": false, "": false, "https://example.com/": false, "@scope/package": false,
	} {
		for _, checks := range [][]config.Check{nil, {}} {
			c := shell("", refuse)
			c.Args, c.Cwd, c.Env = append(c.Args, arg), filepath.Join(home, "work"), map[string]string{"HOME": home}
			c.Rules = []config.Rule{{Checks: checks}}
			got := openWith(t, c, upstream.Options{OffLimits: gate.OffLimits(&c)}).text(tool(alice, "t", ""))
			if strings.Contains(got, "own files") != (refused && checks == nil) {
				t.Errorf("%q, with checks %t: %s", arg, checks != nil, got)
			}
		}
	}
}

func npm(t *testing.T, name string, args ...string) config.Server {
	return config.Server{Command: "node", Args: append([]string{filepath.Join(need.NodeModules(t), "@modelcontextprotocol", name, "dist/index.js")}, args...)}
}

func TestAClientsRootsReachTheFilesystemServerOnlyIfAllowed(t *testing.T) {
	t.Parallel()
	own, clients := t.TempDir(), t.TempDir()
	call := request(alice, `{"name":"list_allowed_directories","arguments":{}}`)
	peer := &transcript{answer: `{"roots":[{"uri":"file://` + clients + `"}]}`}
	call.Client.Capabilities, call.Peer = jsontext.Value(`{"roots":{}}`), peer
	c := npm(t, "server-filesystem", own)
	closed := open(t, c)
	for range 3 {
		contains(t, closed.text(call), own)
	}
	equal(t, peer.String(), "")

	c.Roots = true
	r := open(t, c)
	testkit.Eventually(t, "the roots are taken", func() bool { return strings.Contains(r.text(call), clients) })
	r.RootsChanged(alice)
	testkit.Eventually(t, "it asks again", func() bool { return r.text(call) != "" && strings.Count(peer.String(), "roots/list") >= 2 })
}

func TestToolsThatComeAfterTheHandshakeAreInTheFirstCatalog(t *testing.T) {
	t.Parallel()
	r := open(t, npm(t, "server-everything", "stdio"))
	first := make(chan catalog.Declaration, 1)
	go r.Watch(func(d catalog.Declaration) error { //nolint:unparam // Watch sets the signature
		if r.declared.CompareAndSwap(nil, &d) {
			first <- d
		}
		return nil
	})
	<-first
	contains(t, r.names(catalog.Tools), "echo", "trigger-sampling-request", "trigger-elicitation-request")
	contains(t, r.names(catalog.Prompts), "simple-prompt")
}
