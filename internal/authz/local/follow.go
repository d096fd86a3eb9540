package local

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
)

const (
	// pollEvery is how often an idle replica looks for others' writes.
	pollEvery = 200 * time.Millisecond
	// maxStaleness bounds MinimizeLatency.
	maxStaleness = time.Second
	// maxLag is how far behind a replica may be and still be called healthy.
	maxLag = 10 * time.Second
)

var errClosed = fmt.Errorf("%w: the server is shutting down", authz.ErrUnavailable)

var processStart = time.Now()

// uptime is a monotonic clock whose readings fit an atomic.
func uptime() time.Duration { return time.Since(processStart) }

// A follower keeps memory up to date with the database, in rounds. A request joins the round that has yet
// to start, so the head that it learns was read after it arrived, and one read serves all who wait.
type follower struct {
	mu   sync.Mutex
	next *round
	// wake holds a token when somebody has joined next.
	wake chan struct{}
	stop func()

	// syncedAt is the uptime when the last good round began.
	syncedAt atomic.Int64
	failure  atomic.Pointer[error]
}

type round struct {
	done chan struct{}
	err  error
}

func (f *follower) start(l *Backend, syncedAt time.Duration) {
	ctx, cancel := context.WithCancel(context.Background())
	f.next, f.wake = &round{done: make(chan struct{})}, make(chan struct{}, 1)
	f.syncedAt.Store(int64(syncedAt))
	var running sync.WaitGroup
	running.Go(func() { f.run(ctx, l) })
	f.stop = func() { cancel(); running.Wait() }
}

func (f *follower) run(ctx context.Context, l *Backend) {
	poll := time.NewTicker(pollEvery)
	defer poll.Stop()
	for {
		select {
		case <-f.wake:
			runtime.Gosched() // requests that are ready to run get to join
		case <-poll.C:
			if !l.mayLag() {
				continue
			}
		case <-ctx.Done():
			f.next.err = errClosed // this round is never replaced, so every later request gets its error
			close(f.next.done)
			return
		}
		f.mu.Lock()
		r := f.next
		f.next = &round{done: make(chan struct{})}
		select {
		case <-f.wake:
		default:
		}
		f.mu.Unlock()

		began := uptime()
		if r.err = l.refresh(ctx); ctx.Err() != nil {
			r.err = errClosed
		} else {
			f.note(l, began, r.err)
		}
		close(r.done)
	}
}

// note keeps a round's outcome for Health, and logs when the database goes away or comes back.
func (f *follower) note(l *Backend, began time.Duration, err error) {
	if err != nil {
		if f.failure.Swap(new(err)) == nil {
			l.Log.Error("refusing requests until the database is back", "error", err)
		}
		return
	}
	f.syncedAt.Store(int64(began))
	if f.failure.Swap(nil) != nil {
		l.Log.Info("the database is back")
	}
}

func (f *follower) lag() time.Duration { return uptime() - time.Duration(f.syncedAt.Load()) }

// await returns when a round that began after the call has ended.
func (f *follower) await(ctx context.Context) error {
	f.mu.Lock()
	r := f.next
	select {
	case f.wake <- struct{}{}:
	default:
	}
	f.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// mayLag reports whether the database can hold a commit that memory does not.
func (l *Backend) mayLag() bool { return l.db.Shared() || l.inDoubt.Load() }

// current returns a state that is as fresh as c asks.
func (l *Backend) current(ctx context.Context, c authz.Consistency) (*state, error) {
	if err := l.db.Replaced(); err != nil {
		return nil, err // no revocation can be stored, so nothing is allowed
	}
	freshEnough := c == authz.SinceView || c == authz.MinimizeLatency && l.follower.lag() < maxStaleness
	if l.mayLag() && (!freshEnough || l.inDoubt.Load()) {
		if err := l.follower.await(ctx); err != nil {
			return nil, err
		}
	}
	return l.state.Load(), nil
}

// refresh brings memory up to a head that it reads now.
func (l *Backend) refresh(ctx context.Context) error {
	before := l.state.Load().head
	head, err := l.db.Head(ctx)
	if err != nil || head == before && !l.inDoubt.Load() {
		return err
	}
	// If the head is our own write's, the lock waits for that to reach memory.
	l.advancing.Lock()
	isCurrent := head == l.state.Load().head && !l.inDoubt.Load()
	l.advancing.Unlock()
	if isCurrent {
		return nil
	}
	// The connection comes before the lock, as it does for a write: else the two could deadlock over a pooler's last one.
	return l.db.ReservedSnapshot(ctx, func(tx *storage.Tx) error {
		l.advancing.Lock()
		defer l.advancing.Unlock()
		return l.catchUp(tx)
	})
}

// catchUp makes memory equal what tx sees. The caller took l.advancing before tx's first query, or holds the write lock too.
func (l *Backend) catchUp(tx *storage.Tx) error {
	next, err := l.read(tx, l.state.Load())
	if err != nil {
		return err
	}
	l.publish(next)
	l.inDoubt.Store(false)
	return nil
}

// read returns the state that tx sees: from the log if that leads on from base, or else from the tables.
func (l *Backend) read(tx *storage.Tx, base *state) (*state, error) {
	head, err := tx.Head()
	if err != nil || head == base.head {
		return base, err
	}
	follows, err := tx.Follows(base.head)
	if err != nil {
		return nil, err
	}
	if !follows {
		if base.head.Revision > 0 {
			l.Log.Warn("loading everything again: the database was restored, or this replica fell far behind",
				"had", base.head.Revision, "found", head.Revision)
		}
		return load(tx, head, nil)
	}
	records, err := tx.RecordsSince(base.head.Revision)
	if err != nil {
		return nil, err
	}
	commits, err := tx.ChangesSince(base.head.Revision)
	if err != nil {
		return nil, err
	}
	return base.after(head, records, commits, nil)
}

// Health says whether a Backend can answer.
type Health struct {
	// Err is why requests are refused, or nil.
	Err      error
	Revision uint64
	// Lag is how long ago memory was last known to equal the database. It is zero on SQLite.
	Lag time.Duration
}

// Health reports on the database as last seen, without waiting for it.
func (l *Backend) Health() Health {
	h := Health{Err: l.db.Replaced(), Revision: l.state.Load().head.Revision}
	if h.Err != nil || !l.mayLag() {
		return h
	}
	if l.db.Shared() {
		h.Lag = l.follower.lag()
	}
	if failure := l.follower.failure.Load(); failure != nil {
		h.Err = *failure
	} else if h.Lag > maxLag {
		h.Err = fmt.Errorf("%w: this replica is still catching up", authz.ErrUnavailable)
	}
	return h
}
