package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/client"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/testkit"
)

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0") // or, under -race, each command of a script ends with a second's sleep
	testscript.Main(m, map[string]func(){
		"toolgate": main,
		// A stdio MCP server with the tools read, write and erase.
		"notes-server": func() { _ = testkit.Notes().Run(context.Background(), &mcp.StdioTransport{}) },
		"needy-server": needyServer,
		// These keep notifications off the desktop of whoever runs the tests.
		"notify-send": recordNotification,
		"osascript":   recordNotification,
	})
}

// recordNotification writes its arguments to the file $NOTIFIED, if that is set.
func recordNotification() {
	_ = os.WriteFile(os.Getenv("NOTIFIED"), []byte(strings.Join(os.Args[1:], "\n")), 0o600)
}

// TestScripts runs testdata/*.txtar. Beside testscript's own commands, they have:
//
//	status N ARGS...  run toolgate, and require that exit status
//	start             run toolgate serve on ./toolgate.yaml, on free ports, and set $GATE and $ADMIN once it is healthy
//	shutdown          stop it
//	capture NAME      set a variable to the last stdout
//	logged PATTERN    wait until serve.log matches, since the server writes it in the background
//
// $REPO is the repository's root. $OWN_GATE and $OWN_ADMIN are addresses that nothing else takes once a server has left them.
// In $MIDDAY_ZONE, no day ends while a script runs.
func TestScripts(t *testing.T) {
	own := testkit.FreeAddresses(t, 2)
	zone := fmt.Sprintf("Etc/GMT%+d", time.Now().UTC().Hour()-12) // these names count hours to the west
	runScripts(t, "testdata", "OWN_GATE="+own[0], "OWN_ADMIN="+own[1], "MIDDAY_ZONE="+zone)
}

// runScripts gives the scripts of a directory these variables too.
func runScripts(t *testing.T, dir string, variables ...string) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                 dir,
		RequireExplicitExec: true,
		Setup: func(e *testscript.Env) error {
			e.Vars = append(append(e.Vars, "REPO="+repo), variables...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": status, "start": start, "shutdown": shutdown, "capture": capture, "logged": logged,
		},
	})
}

func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	err := ts.Exec("toolgate", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

func logged(ts *testscript.TestScript, _ bool, args []string) {
	pattern, err := regexp.Compile(args[0])
	ts.Check(err)
	for deadline := time.Now().Add(time.Minute); !pattern.MatchString(ts.ReadFile("serve.log")); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			ts.Fatalf("no match for %#q in the log:\n%s", args[0], ts.ReadFile("serve.log"))
		}
	}
}

// start logs to serve.log.
func start(ts *testscript.TestScript, _ bool, _ []string) {
	file := ts.MkAbs("toolgate.yaml")
	text, _ := os.ReadFile(file) // a script needs no config
	if !strings.Contains(string(text), "admin_listen") {
		ts.Check(os.WriteFile(file, append(text, "\nlisten: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0\n"...), 0o600))
	}
	ts.Check(ts.Exec("sh", "-c", "toolgate serve >>serve.log 2>&1 </dev/null & echo $!"))
	pid, err := strconv.Atoi(strings.TrimSpace(ts.ReadFile("stdout")))
	ts.Check(err)
	ts.Defer(func() { shutdown(ts, false, nil) })
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if address, running := scriptDir(ts).Running(); running && address.PID == pid {
			found, err := client.FindOwn(&config.Config{DataDir: string(scriptDir(ts))})
			if err == nil && found.Call(context.Background(), http.MethodGet, "/healthz", nil, nil) == nil {
				ts.Setenv("GATE", address.Gate)
				ts.Setenv("ADMIN", address.Admin)
				return
			}
		} else if strings.Contains("\n"+ts.ReadFile("serve.log"), "\ntoolgate: ") {
			break
		}
	}
	ts.Fatalf("the server did not start:\n%s", ts.ReadFile("serve.log"))
}

func shutdown(ts *testscript.TestScript, _ bool, _ []string) {
	if address, running := scriptDir(ts).Running(); running {
		ts.Check(syscall.Kill(address.PID, syscall.SIGTERM))
	}
	for deadline := time.Now().Add(time.Minute); scriptDir(ts).Owned() && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
}

func scriptDir(ts *testscript.TestScript) datadir.Dir { return datadir.Dir(ts.MkAbs(".toolgate")) }
