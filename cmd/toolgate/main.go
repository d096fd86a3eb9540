// Command toolgate is an authorization server that speaks OpenFGA's API, an MCP gateway in front of it,
// and the CLI for both. Start with root.go, which lists the commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	_ "github.com/toolgate/toolgate/internal/headroom" // tunes the collector
	"github.com/toolgate/toolgate/internal/text/term"
)

// errDenied ends a command that has printed its result, which is a denial or a failed check.
var errDenied = errors.New("denied")

func main() { os.Exit(run()) }

func run() int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	ctx, stop := a.untilSignal()
	defer stop()
	defer func() {
		if a.queuedStderr != nil {
			a.queuedStderr.Close()
		}
	}()
	err := a.root().ExecuteContext(ctx)
	switch status, isStatus := errors.AsType[exitStatus](err); {
	case err == nil || isStatus:
		return int(status)
	case errors.Is(err, errDenied):
		return 1
	default:
		fmt.Fprintln(a.stderr, "toolgate:", term.Lines(a.explain(err).Error()))
		return 2
	}
}

// untilSignal returns a context that ends at SIGINT or SIGTERM.
func (a *app) untilSignal() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		// A later signal ends the process at once. Some supervisors send the first twice: to the process, and to its group.
		time.Sleep(time.Second)
		stop()
		// No context ends a write to a reader that has stalled. The gate never waits for one, and is left to drain.
		for !a.handlesSignals.Load() {
			if stalled(os.Stdout) || stalled(os.Stderr) {
				os.Exit(2)
			}
			time.Sleep(time.Second)
		}
	})
	return ctx, stop
}

// stalled reports whether a file takes nothing for a second.
func stalled(f *os.File) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(f.Fd()), Events: unix.POLLOUT}}, 1000)
	return err == nil && ready == 0
}
