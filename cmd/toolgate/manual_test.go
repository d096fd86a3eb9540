package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

var (
	fenced       = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	servingLine  = regexp.MustCompile(`(?m)^(?:toolgate|go run \./cmd/toolgate) (serve\b.*)$`)
	tailingLine  = regexp.MustCompile(`(?m)^toolgate audit tail .*--cursor-file (\S+).*$`)
	writtenAt    = regexp.MustCompile(`(?m)(written by .*), [\d-]+ [\d:]+ UTC$`)
	expectedExit = regexp.MustCompile(`(?m)^(.*) # exits (\d)$`)
)

// preamble stands in for a second terminal, and for the go commands that would build or test this very program.
// Its curl sends requests for the default admin port to the free port that the test's server took.
const preamble = `set -eu
trap 'echo "failed: $BASH_COMMAND"' ERR
go() { case "$*" in "install ./cmd/toolgate" | "test "*) ;; "env GOPATH") echo "$HOME/go" ;; *) return 2 ;; esac; }
in_background() {
	: >"$HOME/serve.log"
	toolgate "$@" >>"$HOME/serve.log" 2>&1 &
	gate=$!
	trap 'kill $gate; wait $gate; cat "$HOME/serve.log"' EXIT
	until grep -q 'Try, in another terminal' "$HOME/serve.log"; do kill -0 $gate; sleep 0.05; done
}
curl() { command curl --connect-to "127.0.0.1:8080:$(toolgate status | sed -n 's|^admin *http://||p')" "$@"; }
`

// TestTheGuidesWorkAsWritten runs a page's sh blocks in one shell. Each command must succeed, unless its
// comment says "exits N", and each line of an output block must be among what they printed, but for when a tuple was written.
func TestTheGuidesWorkAsWritten(t *testing.T) {
	// Each page has what it takes for granted.
	const serving = "in_background serve\n"
	for page, given := range map[string]string{
		"README.md": "", "docs/getting-started.md": "", "docs/modelling.md": "", "docs/teams.md": "",
		"docs/approvals.md": serving, "docs/audit.md": serving, "docs/rules.md": serving, "docs/tuples.md": serving,
		"docs/authorization-server.md": "", "docs/authzen.md": serving, "docs/api.md": serving, "docs/cli.md": serving,
		"docs/company.md": "", "docs/identity.md": serving,
	} {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			script, outputs := preamble+given, ""
			for _, block := range fenced.FindAllStringSubmatch(readPage(t, page), -1) {
				switch block[1] {
				case "sh":
					lines := servingLine.ReplaceAllString(block[2], "in_background $1")
					// A tail never ends, so it is stopped once it has saved a cursor.
					lines = tailingLine.ReplaceAllString(lines, `$0 & tail=$$!; until test -s $1; do kill -0 $$tail; sleep 0.05; done; kill $$tail; wait $$tail`)
					script += expectedExit.ReplaceAllString(lines, `status=0; $1 || status=$$?; test $$status = $2`)
				case "output":
					outputs += block[2]
				}
			}
			printed := writtenAt.ReplaceAllString(runAsNewUser(t, script), "$1")
			for line := range strings.Lines(writtenAt.ReplaceAllString(outputs, "$1")) {
				if !strings.Contains(printed, line) {
					t.Errorf("the page shows %q, but its commands printed:\n%s", line, printed)
				}
			}
		})
	}
}

func readPage(t *testing.T, page string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../..", page))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// runAsNewUser runs a script in a copy of the examples, with free ports and a new home that has a client's list.
func runAsNewUser(t *testing.T, script string) string {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{
		"clone/go.mod":     readPage(t, "go.mod"),
		"clone/go.sum":     readPage(t, "go.sum"),
		".cursor/mcp.json": `{"mcpServers": {"notes": {"command": "notes-server"}}}`,
	}
	for _, name := range []string{"toolgate.yaml", "grants.yaml", "server/main.go"} {
		files["clone/examples/hr/"+name] = readPage(t, "examples/hr/"+name)
	}
	// These two keep the new home from downloading anything: go uses this test's caches, and npx the pinned packages.
	goProgram := need.Program(t, "go")
	settings, err := exec.Command(goProgram, "env", "GOCACHE", "GOMODCACHE", "GOFLAGS").Output()
	if err != nil {
		t.Fatal(err)
	}
	values := strings.Split(string(settings), "\n")
	files["bin/go"] = fmt.Sprintf("#!/bin/sh\nGOCACHE=%q GOMODCACHE=%q GOFLAGS=%q HOME=%q exec %q \"$@\"\n", values[0], values[1], values[2], os.Getenv("HOME"), goProgram)
	if strings.Contains(script, "npx -y") {
		files["bin/npx"] = fmt.Sprintf("#!/bin/sh\nname=${2#*/}; shift 2; exec %q/.bin/mcp-$name \"$@\"\n", need.NodeModules(t))
	}
	for name, text := range files {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o700)); err != nil {
			t.Fatal(err)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, need.Program(t, "bash"), "-c", script)
	shell.Dir, shell.SysProcAttr = filepath.Join(home, "clone"), &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	shell.Env = []string{
		"HOME=" + home, "PATH=" + home + "/bin:" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0",
		"TOOLGATE_LISTEN=127.0.0.1:0", "TOOLGATE_ADMIN_LISTEN=127.0.0.1:0", "XDG_CONFIG_HOME=" + home + "/toolgate-config",
	}
	defer stopGate(t, datadir.Dir(filepath.Join(home, "toolgate-config/toolgate/.toolgate"))) // the one that connect starts
	printed, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("%v, after:\n%s", err, printed)
	}
	return string(printed)
}
