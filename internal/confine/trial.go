// This file starts a server once with no gate behind it, for `init` and `doctor`, and notes what its sandbox refused.

package confine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/datadir"
	"github.com/toolgate/toolgate/internal/egress"
	"github.com/toolgate/toolgate/internal/sandbox"
	"github.com/toolgate/toolgate/internal/upstream"
	"github.com/toolgate/toolgate/tuples"
)

// keptLines is how many of the last lines of a child's stderr are searched for paths.
const keptLines = 50

// Refused is what a sandbox refused a server while it started.
type Refused struct {
	// Mapping has the lines that would open it. It has paths only if the start failed, since only the server's error tells them.
	Mapping config.Sandbox
	// Closed has each host that no line would open, with the reason.
	Closed []string
	// BesideCode has the paths that it failed to write among the system's files or its own code, which no line should open.
	BesideCode []string
}

// IsZero reports whether nothing is known to have been refused.
func (r Refused) IsZero() bool { return r.Lines() == "" && len(r.Closed)+len(r.BesideCode) == 0 }

// Lines returns the mapping as it is written in a server's entry, or "" if it is empty.
func (r Refused) Lines() string {
	var keys []string
	add := func(key string, values []string) {
		var quoted []string
		for _, value := range values {
			quoted = append(quoted, strconv.Quote(strings.ReplaceAll(value, "${", "$${")))
		}
		if quoted != nil {
			keys = append(keys, key+": ["+strings.Join(quoted, ", ")+"]")
		}
	}
	add("hosts", r.Mapping.Hosts)
	add("read", r.Mapping.Read)
	add("write", r.Mapping.Write)
	if keys == nil {
		return ""
	}
	return "sandbox: {" + strings.Join(keys, ", ") + "}"
}

// A DownloadError is the failure of a trial that reached for its registry and got no package, though its sandbox refused it nothing.
type DownloadError struct{ error }

// Trial starts or reaches a server as the gate does to read its catalog, reads that once, and ends it.
// A sandbox gets its mapping alone, so no graph is needed, and nothing goes into the audit log.
func Trial(ctx context.Context, c *config.Config, server *config.Server) (catalog.Declaration, Refused, error) {
	paths, err := arguments.NewServer(c, server)
	if err != nil {
		return catalog.Declaration{}, Refused{}, err
	}
	if address, running := datadir.Dir(c.DataDir).Running(); running {
		paths.AdminAddress, paths.GRPCAddress = func() string { return address.Admin }, address.GRPC
	}
	t := &trial{config: *c, paths: paths}
	// What is made in a data directory that is missing or another user's might be closed to the gate.
	if server.Sandboxed() && !isOurs(c.DataDir) {
		if t.config.DataDir, err = os.MkdirTemp("", "toolgate"); err != nil {
			return catalog.Declaration{}, Refused{}, err
		}
		defer os.RemoveAll(t.config.DataDir)
	}
	var stop context.CancelFunc
	t.life, stop = context.WithCancel(ctx)
	defer stop()
	log := slog.New(slog.NewTextHandler(io.Discard, &slog.HandlerOptions{ReplaceAttr: t.keepStderr}))
	started := upstream.New(server, upstream.Options{Log: log, OffLimits: c.OffLimits(server), Sandboxes: t})
	declared, err := started.ReadOnce(ctx)
	started.Close()
	refused := t.finish(err)
	if err != nil && t.downloading.Load() && refused.IsZero() {
		err = DownloadError{err}
	}
	return declared, refused, err
}

func isOurs(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}

// A trial starts one server's children.
type trial struct {
	config config.Config
	paths  *arguments.Server
	life   context.Context
	// downloading is set from an installer's first connection to a registry until the server itself starts.
	downloading atomic.Bool

	mu      sync.Mutex
	refused Refused
	stderr  []string
	// watched is nil until a sandbox has been planned.
	watched *arguments.WatchedFiles
}

// Start is [Keeper.Start] for a child that serves no caller.
func (t *trial) Start(ctx context.Context, child upstream.Child) (*exec.Cmd, error) {
	if HidesFrom(child.Server) {
		return startHidden(child, t.paths)
	} else if !child.Server.Sandboxed() {
		return nil, nil
	}
	plan, err := planner{dataDir: t.config.DataDir, paths: t.paths, log: slog.New(slog.DiscardHandler), startStep: t.launch}.basePlan(ctx, child)
	if err != nil {
		return nil, err
	}
	t.downloading.Store(false)
	cmd, _, err := t.launch(ctx, child, plan, nil)
	return cmd, err
}

// launch is a [stepStarter]. It lists no refused hosts, since the trial reports them all at its end.
func (t *trial) launch(ctx context.Context, child upstream.Child, plan sandbox.Plan, registries []tuples.Host) (*exec.Cmd, func() []string, error) {
	plan, watched, err := withFiles(ctx, plan, t.paths.MappingFiles())
	if err != nil {
		return nil, nil, err
	}
	watched.Close() // the child is never replaced
	t.mu.Lock()
	t.watched = watched
	t.mu.Unlock()
	cmd, err := sandbox.Start(plan, child.Stdio, trialNetwork{t, registries})
	return cmd, func() []string { return nil }, err
}

// A trialNetwork is the network of one of a trial's children.
type trialNetwork struct {
	*trial
	registries []tuples.Host
}

// Admits decides by the host's name alone.
func (t trialNetwork) Admits(host string, port uint16) bool {
	return t.admits(destination(host, port, t.registries))
}

// Carry decides again once the host's addresses are known, and connects to one of just those.
func (t trialNetwork) Carry(host string, port uint16, inside *net.TCPConn) {
	defer inside.Close()
	var outside net.Conn
	if to := destination(host, port, t.registries); t.admits(to) {
		var err error
		if to.Addresses, err = egress.Resolve(t.life, host, port); err == nil && t.admits(to) {
			outside, _ = egress.Dial(t.life, host, port, to.Addresses) // the server reports the reset that follows
		}
	}
	splice(t.life, inside, outside)
}

// Overloaded does nothing, since the server reports the reset.
func (trialNetwork) Overloaded() {}

func (t *trial) admits(to arguments.Destination) bool {
	err := t.paths.MappingAdmits(to)
	if err == nil {
		if to.Registry {
			t.downloading.Store(true)
		}
		return true
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if address := (refusal{to: to}).address(); errors.Is(err, arguments.ErrUnlisted) {
		addOnce(&t.refused.Mapping.Hosts, address)
	} else {
		addOnce(&t.refused.Closed, address+" ("+err.Error()+")")
	}
	return false
}

func addOnce(list *[]string, item string) {
	if len(*list) < keptRefusals && !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
}

// keepStderr takes the child's lines from the log, which has already left out its secrets.
func (t *trial) keepStderr(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == "line" {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.stderr = append(t.stderr[max(0, len(t.stderr)+1-keptLines):], attribute.Value.String())
	}
	return attribute
}

// finish adds the closed paths that a failed start names.
func (t *trial) finish(failure error) Refused {
	t.mu.Lock()
	defer t.mu.Unlock()
	if failure == nil || t.watched == nil {
		return t.refused
	}
	for _, use := range t.watched.Refused(strings.Join(t.stderr, "\n")) {
		path, list := use.Path, &t.refused.Mapping.Read
		if use.Needs == arguments.WriteRelation {
			list = &t.refused.Mapping.Write
			if _, err := os.Lstat(path); err != nil {
				path = filepath.Dir(path) // only what exists can be opened
			}
			if use.InCode(path) || use.HoldsCode(path) {
				path, list = use.Path, &t.refused.BesideCode
			}
		}
		if !t.paths.Forbids(path) {
			addOnce(list, path)
		}
	}
	return t.refused
}
