// Package confine runs each child in a sandbox that is made from its caller's grants, and keeps the two in step.
// It joins the gate's decisions to package sandbox. Start with [Keeper.Start]. box.go follows a running child's access,
// connections.go carries its connections, and refusals.go explains a failed call. plan.go, install.go and home.go prepare its start.
// run.go does the same for a program that a person runs.
package confine

import (
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/upstream"
)

// A Keeper holds the sandboxes of one gate. Set its exported fields.
type Keeper struct {
	// Request starts a request of an owner's, on the newest view and config. The zero owner is the gate itself.
	Request func(context.Context, upstream.Owner) (*gate.Request, error)
	// Changed returns a channel that is closed when the store or the config next changes.
	Changed func() <-chan struct{}
	Log     *slog.Logger

	warnNotHidden sync.Once
	restarts      restarts

	// runs are those under way. The lock is also held while one's settings are set aside, so that the last to end misses none.
	runsMu sync.Mutex
	runs   []*Run

	mu    sync.RWMutex
	boxes map[boxKey][]*box
}

type boxKey struct {
	server string
	owner  upstream.Owner
}

func keyFor(server *config.Server, r *gate.Request) boxKey {
	if server.Shared {
		return boxKey{server: server.Name}
	}
	return boxKey{server.Name, upstream.OwnerOf(r.Caller)}
}

// Start starts a child as its server's sandbox key says. It returns nil and no error for one that is to run unconfined.
func (k *Keeper) Start(ctx context.Context, child upstream.Child) (*exec.Cmd, error) {
	if !child.Server.Sandboxed() && !HidesFrom(child.Server) {
		if wantsHiding(child.Server) {
			k.warnNotHidden.Do(func() {
				k.Log.Warn("the gate's own files are not hidden from servers with no sandbox key", "why", sandbox.Try(true))
			})
		}
		return nil, nil
	}
	r, err := k.Request(ctx, child.Owner)
	if err != nil {
		return nil, err
	}
	paths := r.Gate.Paths(child.Server.Name)
	if paths == nil {
		return nil, fmt.Errorf("server %s is no longer in the config", child.Server.Name)
	}
	if !child.Server.Sandboxed() {
		return startHidden(child, paths)
	}
	files, err := r.SandboxFiles(ctx, child.Server.Name, child.Owner == upstream.Owner{})
	if err != nil {
		return nil, err
	}
	plan, err := planner{dataDir: r.Gate.Config.DataDir, paths: paths, blocked: files.BlockedPaths(), log: k.Log, startStep: k.startStep, renews: true}.basePlan(ctx, child)
	if err != nil {
		return nil, err
	}
	b := &box{Child: child}
	err = k.launch(ctx, b, plan)
	return b.cmd, err
}

// launch starts a box's child with its owner's access as that is now, and follows it.
func (k *Keeper) launch(ctx context.Context, b *box, plan sandbox.Plan) error {
	changed := k.Changed()
	b.keeper, b.key = k, boxKey{b.Server.Name, b.Owner}
	r, err := b.request(ctx)
	if err != nil {
		return err
	}
	b.view, b.gate = r.View, r.Gate
	if b.files, err = b.filesOf(ctx, r); err != nil {
		return err
	}
	b.timed.Store(b.files.Timed)
	if plan, b.watched, err = withFiles(ctx, plan, b.files); err != nil {
		return err
	}
	b.comparing = semaphore.NewWeighted(1)
	b.life, b.stop = context.WithCancel(context.Background())
	if b.run != nil {
		b.cmd, err = b.run.start(ctx, plan)
	} else {
		b.cmd, err = sandbox.Start(plan, b.Stdio, b)
	}
	if err != nil {
		b.stop()
		b.watched.Close()
		return err
	}
	k.update(b.key, func(boxes []*box) []*box { return append(boxes, b) })
	go b.follow(changed)
	return nil
}

// Refresh runs before each call. It ends the caller's children whose access has narrowed, and has those replaced that are out of date.
func (k *Keeper) Refresh(ctx context.Context, r *gate.Request, server *config.Server) error {
	for _, b := range k.find(keyFor(server, r)) {
		if b.life.Err() != nil {
			continue
		}
		widened, err := b.compareFiles(ctx, r)
		if err != nil {
			return err
		}
		if b.life.Err() == nil && (widened || b.watched.Stale()) {
			b.noteRestart()
			b.Replace()
		} else {
			b.called.Store(true)
		}
	}
	return nil
}

func (k *Keeper) find(key boxKey) []*box {
	k.mu.RLock()
	defer k.mu.RUnlock()
	return k.boxes[key]
}

// update gives change a copy of the list, since readers go through it without the lock.
func (k *Keeper) update(key boxKey, change func([]*box) []*box) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.boxes == nil {
		k.boxes = map[boxKey][]*box{}
	}
	if k.boxes[key] = change(slices.Clone(k.boxes[key])); len(k.boxes[key]) == 0 {
		delete(k.boxes, key)
	}
}
