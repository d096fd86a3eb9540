// This file keeps a running child's sandbox in step with its caller's access.

package confine

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// clockTick is how often access that can expire is looked at.
	clockTick = 250 * time.Millisecond
	// checkPause makes a burst of writes cause only a few looks.
	checkPause = 10 * time.Millisecond
	// outageGrace is how long a child runs on while the gate cannot tell what it may do.
	outageGrace = 5 * time.Second
)

const (
	errNarrowed = wire.Refusal("the server's process was ended, since its caller lost access to some of its files; the call may have run in part")
	errOutage   = wire.Refusal("the server's process was ended, since the gate could not tell what it may do; the call may have run in part")
)

// A box is one child's sandbox.
type box struct {
	upstream.Child
	keeper *Keeper
	key    boxKey
	cmd    *exec.Cmd
	// run is set if the child is a program that a person runs.
	run *Run
	// registries are more hosts that it may connect to. Only a step of an installation has any.
	registries []tuples.Host
	// files is the access that it was made from, and watched is how that was mounted.
	files   *arguments.Files
	watched *arguments.WatchedFiles
	// life ends with the child.
	life context.Context
	stop context.CancelFunc

	// comparing guards what the files were last compared with, and what that showed.
	comparing *semaphore.Weighted
	view      *authz.View
	gate      *gate.Gate
	widened   bool
	// timed is set if the access could expire when it was last looked at. A grant can get its expiry after the start.
	timed atomic.Bool

	connections
	refusals
	notices
}

// mappingOnly reports whether the child serves no one caller, and so gets only what the config lists.
func (b *box) mappingOnly() bool { return b.key.owner == upstream.Owner{} }

// request starts a request of the child's, on the newest view and config.
func (b *box) request(ctx context.Context) (*gate.Request, error) {
	if b.run != nil {
		return b.run.Request(ctx)
	}
	return b.keeper.Request(ctx, b.Owner)
}

// filesOf returns the access that a request gives the child.
func (b *box) filesOf(ctx context.Context, r *gate.Request) (*arguments.Files, error) {
	files, err := r.SandboxFiles(ctx, b.Server.Name, b.mappingOnly())
	if err == nil && b.run != nil {
		files.Show(b.run.Readable)
	}
	return files, err
}

// follow looks at the child's access after each change, and as time passes, until the child has ended.
func (b *box) follow(changed <-chan struct{}) {
	defer b.close()
	ticker := time.NewTicker(clockTick)
	defer ticker.Stop()
	// Deciding on connections may wait for lookups, which must not hold up the ending of a child.
	recheck := make(chan struct{}, 1)
	defer close(recheck)
	go func() {
		for range recheck {
			b.closeRevoked()
		}
	}()
	// deadline is when the child ends unless a check has succeeded. It is zero while none has failed.
	var deadline time.Time
	for {
		select {
		case <-b.Exited:
			return
		case <-changed:
			changed = b.keeper.Changed()
		case <-ticker.C:
			// A run's key may expire.
			if b.run == nil && !b.timed.Load() && !b.hasConnections() && deadline.IsZero() {
				continue
			}
		}
		select {
		case recheck <- struct{}{}:
		default: // one is already due
		}
		if deadline.IsZero() {
			deadline = time.Now().Add(outageGrace)
		}
		if b.checkFiles(deadline) == nil {
			deadline = time.Time{}
		} else if !time.Now().Before(deadline) {
			b.end(errOutage, "the gate could not tell what it may do")
		}
		clock.Sleep(b.life, checkPause)
	}
}

// checkFiles compares the child's files with the newest view. An error means that it could not tell.
func (b *box) checkFiles(deadline time.Time) error {
	ctx, cancel := context.WithDeadline(b.life, deadline)
	defer cancel()
	r, err := b.request(ctx)
	if identity.Refused(err) {
		b.end(errNarrowed, "its key no longer holds: "+err.Error())
	}
	if err != nil {
		return err
	}
	_, err = b.compareFiles(ctx, r)
	return err
}

// compareFiles ends the child if its access has narrowed, and reports whether that has widened.
func (b *box) compareFiles(ctx context.Context, r *gate.Request) (widened bool, err error) {
	if err := b.comparing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer b.comparing.Release(1)
	// Either the request is older than the last comparison, or the database has been restored. A new request is right in both cases.
	if r.View.Revision < b.view.Revision {
		if r, err = b.request(ctx); err != nil {
			return false, err
		}
	}
	if r.View != b.view || r.Gate != b.gate || b.timed.Load() {
		now, err := b.filesOf(ctx, r)
		if errors.Is(err, authz.ErrUnavailable) || ctx.Err() != nil {
			return false, errors.Join(err, ctx.Err())
		}
		var narrowed string
		if err == nil {
			narrowed, b.widened = b.files.Compare(now)
			b.timed.Store(now.Timed)
		} else {
			narrowed = err.Error()
		}
		if b.view, b.gate = r.View, r.Gate; narrowed != "" {
			b.end(errNarrowed, narrowed)
		}
	}
	return b.widened, nil
}

// end kills the child and all that it has started, and fails its calls. Their callers are told only the refusal, and a run's person why.
func (b *box) end(refusal error, why string) {
	if b.life.Err() == nil {
		b.keeper.Log.Info("a server's process is ended", "server", b.key.server, "caller", b.key.owner.Principal, "why", why)
	}
	if b.run != nil {
		refusal = errors.New("the program was ended, since " + why)
	}
	b.noteRestart()
	b.End(refusal)
	_ = b.cmd.Process.Kill() // it may have exited
	b.stop()
}

func (b *box) close() {
	b.stop()
	// A call that failed with the child is still to be explained.
	time.AfterFunc(time.Minute, func() {
		b.keeper.update(b.key, func(boxes []*box) []*box {
			return slices.DeleteFunc(boxes, func(other *box) bool { return other == b })
		})
	})
	b.watched.Close()
}
