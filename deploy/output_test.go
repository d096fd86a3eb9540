package deploy

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
)

// brokenPipes make the writing end of a pipe whose reader takes nothing more.
var brokenPipes = map[string]func(*testing.T) *os.File{"stalls": stalledPipe, "exits": closedPipe}

func stalledPipe(t *testing.T) *os.File {
	out, in, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { out.Close(); in.Close() })
	// A write that begins fills the pipe, but its deadline may pass before it does.
	for written, text := 0, make([]byte, 2<<20); written == 0; {
		check(t, in.SetWriteDeadline(time.Now().Add(10*time.Millisecond)))
		if written, err = in.Write(text); !os.IsTimeout(err) {
			t.Fatalf("filling the pipe: %v", err)
		}
	}
	return in
}

func closedPipe(t *testing.T) *os.File {
	out, in, err := os.Pipe()
	check(t, err)
	t.Cleanup(func() { in.Close() })
	check(t, out.Close())
	return in
}

func TestAGateOutlivesTheReadersOfItsOutput(t *testing.T) {
	t.Parallel()
	for how, pipe := range brokenPipes {
		for _, streams := range []string{"stdout", "stdout and stderr"} {
			t.Run(streams+" "+how, func(t *testing.T) {
				t.Parallel()
				r := newReplica(t, "", withNotes(t)+"\naudit: {anchor_stdout: true}")
				var stderr io.Writer = &r.log
				logged := streams == "stdout"
				if !logged {
					stderr = pipe(t)
				}
				r.launchWith(pipe(t), stderr)
				testkit.Eventually(t, "the replica is healthy", r.find)
				check(t, r.grant(reader))
				if got := read(r.connect(testkit.Dial{Key: r.run("key create agent:ci")}), 60); got != 60 {
					t.Fatalf("%d of 60 calls ran", got)
				}
				testkit.Eventually(t, "checkpoints go on", func() bool { return strings.Contains(r.run("audit verify"), "signed up to 100 ") })
				r.awaitMetric(`toolgate_output_unsent_lines{stream="stdout"} 2`)
				if _, text := r.page("/metrics"); strings.Contains(text, `toolgate_output_unsent_lines{stream="stderr"} 0`) && !logged {
					t.Error("no metric counts the log's lines")
				}
				r.terminate()
				if !r.process.ProcessState.Success() {
					t.Errorf("it ended with %s", r.process.ProcessState)
				}
				if logged && !strings.Contains(r.log.String(), `"stream":"stdout","lines":3`) {
					t.Error("it does not say that three checkpoints were not sent")
				}
			})
		}
	}
}

func TestAChildOfTheGateDiesOfSIGPIPE(t *testing.T) {
	t.Parallel()
	r := newReplica(t, "", "")
	file := filepath.Join(r.dir, "status")
	script := fmt.Sprintf(`sh -c 'kill -PIPE $$'; echo $? > %s`, file)
	testkit.WriteFile(t, r.dir, "toolgate.yaml", fmt.Sprintf("listen: 127.0.0.1:0\nadmin_listen: 127.0.0.1:0\nservers: {s: {command: %q, args: [%q]}}",
		need.Program(t, "sh"), testkit.WriteFile(t, t.TempDir(), "child.sh", "PATH=/usr/bin:/bin; "+script)))
	start(r)
	var status []byte
	testkit.Eventually(t, "the child has run", func() bool { status, _ = os.ReadFile(file); return len(status) > 0 })
	if string(status) != fmt.Sprintln(128+int(syscall.SIGPIPE)) {
		t.Errorf("a process that was sent SIGPIPE ended with status %s", status)
	}
}

func TestACommandEndsWithItsReaderOrWhenTold(t *testing.T) {
	t.Parallel()
	gate := newReplica(t, "", withNotes(t))
	start(gate)
	gate.env = append(gate.env, "TOOLGATE_KEY="+gate.run("key create agent:ci"))
	for how, pipe := range brokenPipes {
		for _, line := range []string{"audit tail", "serve --stdio"} {
			t.Run(line+" "+how, func(t *testing.T) {
				requests, client, err := os.Pipe()
				check(t, err)
				defer requests.Close()
				defer client.Close()
				fmt.Fprintln(client, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"c","version":"1"}}}`)
				var stderr strings.Builder
				command := gate.command(strings.Fields(line)...)
				command.Stdin, command.Stdout, command.Stderr = requests, pipe(t), &stderr
				check(t, command.Start())
				if how == "stalls" {
					time.Sleep(time.Second) // until it is stuck; if it is not yet, it only ends sooner
					check(t, command.Process.Signal(syscall.SIGTERM))
				}
				limit := time.AfterFunc(time.Minute, func() { _ = command.Process.Kill() })
				_ = command.Wait() // a broken pipe is no success
				if !limit.Stop() || how == "exits" && stderr.Len() > 0 {
					t.Errorf("it ended with %s, and said %q", command.ProcessState, &stderr)
				}
			})
		}
	}
}
