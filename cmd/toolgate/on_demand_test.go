package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/server"
	"github.com/toolgate/toolgate/internal/testkit"
)

// run runs a command on the config, which must succeed.
func (d *desktopConfig) run(args ...string) {
	d.t.Helper()
	out, err := exec.Command("toolgate", append(args, "--config", d.file)...).CombinedOutput()
	if err != nil {
		d.t.Errorf("%s: %v: %s", args, err, out)
	}
}

// announceBuild has the running gate pass for another build.
func (d *desktopConfig) announceBuild(build datadir.Build) {
	address, _ := d.dir.Running()
	address.Build, address.Background = build, address.Background && build != datadir.Build{}
	data, _ := json.Marshal(address)
	if _, err := datadir.WriteWhole(d.dir.File("server.json"), bytes.NewReader(data)); err != nil {
		d.t.Fatal(err)
	}
}

func TestAnOlderBackgroundGateDrainsAndIsReplacedOnce(t *testing.T) {
	began, release, upstream := make(chan struct{}), make(chan struct{}), testkit.Notes()
	mcp.AddTool(upstream, &mcp.Tool{Name: "wait"}, func(context.Context, *mcp.CallToolRequest, any) (*mcp.CallToolResult, any, error) {
		close(began)
		<-release
		return nil, "finished", nil
	})
	d := newDesktop(t, fmt.Sprintf("{s: {url: %q}}", testkit.Upstream(t, upstream, testkit.Modern)))
	b, _ := d.connect("key-b", testkit.Legacy)
	if t.Failed() {
		return
	}
	defer d.run("stop")
	defer b.Close()
	old := d.signal(0)
	d.announceBuild(datadir.Build{Version: "v99.0.0"})
	if d.run("tools"); d.signal(0) != old {
		t.Fatal("a newer gate was replaced")
	}

	answer := make(chan string)
	go func() { answer <- fmt.Sprint(b.Call("s__wait", nil)) }()
	<-began
	d.announceBuild(datadir.Build{}) // as a release that announces none
	var commands sync.WaitGroup
	for range 3 {
		commands.Go(func() { d.run("tools") })
	}
	d.await("serve.log", "stopping")
	close(release)
	if got := <-answer; !strings.Contains(got, "finished") {
		t.Errorf("the call under way ends with %s", got)
	}
	commands.Wait()
	d.answers(b, "s__read", "read")
	log, _ := os.ReadFile(d.dir.File(server.LogFile))
	if d.signal(0) == old || bytes.Count(log, []byte("replacing a background gate")) != 1 || bytes.Contains(log, []byte("toolgate: ")) {
		t.Errorf("it was not replaced by exactly one:\n%s", log)
	}
}

func TestAGateInTheForegroundIsEndedOnlyByStop(t *testing.T) {
	d := newDesktop(t, "{}")
	gate := exec.CommandContext(t.Context(), "toolgate", "serve", "--config", d.file, "--exit-idle", "1m0s")
	if err := gate.Start(); err != nil {
		t.Fatal(err)
	}
	testkit.Eventually(t, "the gate runs", func() bool { _, running := d.dir.Running(); return running })
	for _, older := range []datadir.Build{{Modified: 1}, {}} {
		d.announceBuild(older)
		if d.run("tools"); d.signal(0) != gate.Process.Pid {
			t.Fatalf("as %v, it was replaced", older)
		}
	}
	if d.run("stop"); d.dir.Owned() {
		t.Error("stop returned before the gate had ended")
	}
	if err := gate.Wait(); err != nil {
		t.Error(err)
	}
}

func TestACommandThatRunsForLongKeepsItsGate(t *testing.T) {
	d := newDesktop(t, "{}")
	tail := exec.CommandContext(t.Context(), "toolgate", "audit", "tail", "--config", d.file)
	if err := tail.Start(); err != nil {
		t.Fatal(err)
	}
	defer d.run("stop")
	d.await("serve.log", "toolgate is ready")
	if lock, err := d.dir.LockIfUnused(); err == nil {
		lock.Close()
		t.Error("the gate counts as unused")
	}
	_ = tail.Process.Kill()
	_ = tail.Wait() // it was killed
}
