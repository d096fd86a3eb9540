// Package local is an authorization server on the database: any number of stores, durable there and queried in memory.
// Start with [Open] and [Backend.GateStore]. commit.go has how a write reaches both, and follow.go how memory keeps up with other replicas.
package local

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
)

// Options say where a [Backend] keeps its data.
type Options struct {
	// Database is a postgres:// URL, or the path of a SQLite file.
	Database string
	// Inspect opens it by [storage.Inspect], which creates and migrates nothing.
	Inspect bool
	// GraphCache, unless empty, is the path of a file that keeps large graphs from Close to the next Open.
	GraphCache string
	// Record is called for each change made here, before it commits. Its error refuses the change.
	Record      func(authz.Evidence) error
	Log         *slog.Logger
	Conventions authz.Conventions
}

// A Backend holds every store of one database.
type Backend struct {
	// Record, Log and Conventions are those of the [Options].
	Record      func(authz.Evidence) error
	Log         *slog.Logger
	Conventions authz.Conventions
	// PrepareGuard, if set, runs before a write waits for the lock, and returns the author whose guard to ask under it. Set it before serving.
	PrepareGuard func(context.Context, authz.Author) (authz.Author, error)

	db *storage.DB
	// graphCache is the file for graphs of at least cachedTuples.
	graphCache   string
	cachedTuples int

	state   atomic.Pointer[state]
	changed atomic.Pointer[chan struct{}]
	// writing admits one write at a time. It is a channel so that a caller can give up waiting.
	writing chan struct{}
	// advancing is held to replace state.
	advancing sync.Mutex
	// inDoubt is set while memory may lack a commit that this process made.
	inDoubt atomic.Bool

	// applying admits one large apply at a time, which is one that touches at least largeApplyTuples.
	applying         chan struct{}
	largeApplyTuples int

	follower follower
	settler  settler
}

// Open migrates the database and loads it.
func Open(ctx context.Context, o Options) (*Backend, error) {
	open := storage.Open
	if o.Inspect {
		open = storage.Inspect
	}
	db, err := open(ctx, o.Database)
	if err != nil {
		return nil, err
	}
	l := &Backend{Record: o.Record, Log: cmp.Or(o.Log, slog.Default()), Conventions: o.Conventions, db: db}
	l.graphCache, l.cachedTuples, l.largeApplyTuples = o.GraphCache, 100_000, 10_000
	l.writing, l.applying = make(chan struct{}, 1), make(chan struct{}, 1)
	if l.Record == nil {
		l.Record = func(authz.Evidence) error { return nil }
	}
	l.changed.Store(new(make(chan struct{})))
	started := uptime()
	if err := db.Snapshot(ctx, l.loadAtStart); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	l.follower.start(l, started)
	if l.settler.start(l); !o.Inspect {
		l.settler.wake()
	}
	return l, nil
}

// Close lets go of the database. Later calls are refused.
func (l *Backend) Close() error {
	l.settler.stop()
	l.follower.stop()
	l.advancing.Lock()
	defer l.advancing.Unlock()
	l.inDoubt.Store(true) // another process may now write to the file
	l.saveGraphs(l.state.Load())
	return l.db.Close()
}

// Database returns the database, for what is kept there outside the change log: the copy of the audit log.
func (l *Backend) Database() *storage.DB { return l.db }

// publish makes next the state that requests see. The caller holds l.advancing.
func (l *Backend) publish(next *state) {
	if previous := l.state.Swap(next); previous.gate != next.gate {
		l.Announce()
	}
}

// Announce closes the channel that [authz.Store.Changed] last returned.
func (l *Backend) Announce() { close(*l.changed.Swap(new(make(chan struct{})))) }
