package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
)

// recordTime is how long the audit log is given for each tuple of a write, beyond the database's limit on silence.
const recordTime = 100 * time.Microsecond

// buildAheadTuples is the size from which a write's graph is built beside its commit, since on PostgreSQL requests wait
// from the commit until memory has it. A smaller one is built afterwards: if the commit fails, the next write has to copy the graph.
const buildAheadTuples = 1000

// A draft is a write being planned. Except on a snapshot, no other can happen meanwhile on any replica.
type draft struct {
	tx    *storage.Tx
	base  *state
	store *storeState // the store written to, as it is before the write

	commit   storage.Commit
	evidence authz.Evidence
	// entries are those of the tuples that it touches.
	entries []authz.Entry
	// unaudited is set if the write is only bookkeeping for a change to tuples that are kept elsewhere, or for an import.
	unaudited bool
	// building waits for the graph of a large write.
	building sync.WaitGroup
}

// A locator finds the store to write to.
type locator func(*state) (*storeState, error)

func byID(id string) locator { return func(s *state) (*storeState, error) { return s.store(id) } }

// write is [Backend.commit] for every change inside a store but an import's own. It ends the store's import, which could undo it.
// So does a write that changes nothing, even if it is refused for that: the grant that it deletes may be yet to arrive, or the block that it adds yet to go.
func (l *Backend) write(ctx context.Context, by authz.Author, locate locator, plan func(*draft) error) error {
	var needless error
	err := l.commit(ctx, by, locate, func(d *draft) error {
		if !d.store.takesBatches() {
			return plan(d)
		}
		if err := d.store.checkReady(); err != nil {
			return err
		}
		if err := plan(d); errors.Is(err, authz.ErrMissing) || errors.Is(err, authz.ErrDuplicate) {
			needless = err // it came before anything was planned
		} else if err != nil {
			return err
		}
		return d.endImport()
	})
	return cmp.Or(err, needless)
}

// commit is the one way to change a store: plan against the latest state, record, commit, apply to memory, and only then return.
// A plan that changes nothing writes nothing.
func (l *Backend) commit(ctx context.Context, by authz.Author, locate locator, plan func(*draft) error) error {
	return l.exclusively(ctx, by, func(tx *storage.Tx, base *state) error {
		store, err := locate(base)
		if err != nil {
			return err
		}
		d := newDraft(tx, base, store, by)
		if err := plan(d); err != nil {
			return err
		}
		if err := d.checkLimit(ctx, by); err != nil {
			return err
		}
		c := &d.commit
		if len(c.Withdrawn)+len(c.Contributions)+len(c.Batches)+len(c.Records) == 0 {
			return nil
		}
		if !store.header.Gate {
			c.Touches = nil // only the gate's store has sources to apply
		}
		commits, built := []storage.Commit{*c}, (*storeState)(nil)
		if len(c.Batches) > 0 || len(c.Changes) >= buildAheadTuples {
			commits, built = nil, new(*store)
			defer d.building.Wait()
			d.building.Go(func() { built.apply(editOf(d.evidence.Diff)) })
		}
		if err := tx.Write(c); err != nil {
			return err
		}
		return l.finish(d, func() (*state, error) { return base.after(c.Head, c.Records, commits, built) })
	})
}

// dryRun plans a write as [Backend.write] does, but on a snapshot, so it neither waits for a writer nor holds one up.
func (l *Backend) dryRun(ctx context.Context, by authz.Author, locate locator, plan func(*draft) error) error {
	d, err := l.draftOnSnapshot(ctx, by, locate, plan)
	if err != nil {
		return err
	}
	return d.checkLimit(ctx, by) // it reads the database too, so the snapshot first gives back its connection
}

// draftOnSnapshot plans on the state in memory, and on a snapshot that is at least as new.
func (l *Backend) draftOnSnapshot(ctx context.Context, by authz.Author, locate locator, plan func(*draft) error) (d *draft, _ error) {
	base := l.state.Load()
	store, err := locate(base)
	if err != nil {
		return nil, err
	}
	err = l.db.Snapshot(ctx, func(tx *storage.Tx) error {
		d = newDraft(tx, base, store, by)
		return plan(d)
	})
	return d, err
}

func newDraft(tx *storage.Tx, base *state, store *storeState, by authz.Author) *draft {
	head := base.head.Next()
	return &draft{
		tx: tx, base: base, store: store,
		commit:   storage.Commit{Head: head, Store: store.id, By: by.Stored(), Source: by.Source},
		evidence: authz.Evidence{By: by, Store: store.id, Gate: store.header.Gate, Revision: head.Revision},
	}
}

// checkLimit returns why the author may not make the planned write, or nil.
func (d *draft) checkLimit(ctx context.Context, by authz.Author) error {
	if by.Limit == nil {
		return nil
	}
	view, err := d.base.gateView()
	if err != nil {
		return err
	}
	return by.Limit(ctx, view, d.entries)
}

// exclusively runs write under the database's write lock, with the state that the database is in, if the author's guard agrees.
func (l *Backend) exclusively(ctx context.Context, by authz.Author, write func(*storage.Tx, *state) error) error {
	if l.PrepareGuard != nil {
		var err error
		if by, err = l.PrepareGuard(ctx, by); err != nil {
			return err
		}
	}
	select {
	case l.writing <- struct{}{}:
		defer func() { <-l.writing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	tx, err := l.db.Begin(ctx)
	if err != nil {
		return err
	}
	defer tx.Close()
	head, err := tx.Head()
	if err != nil {
		return err
	}
	// The follower may be about to publish a state from before the database was put back.
	l.advancing.Lock()
	if l.state.Load().head != head {
		err = l.catchUp(tx)
	}
	base := l.state.Load()
	l.advancing.Unlock()
	if err != nil {
		return err
	}
	if by.Guard != nil {
		view, err := base.gateView()
		if err != nil {
			return err
		}
		if err := by.Guard(ctx, view); err != nil {
			return err
		}
	}
	return write(tx, base)
}

// finish records and commits a transaction, and then publishes the state that next returns.
func (l *Backend) finish(d *draft, next func() (*state, error)) error {
	tx, base, e := d.tx, d.base, d.evidence
	// A replica whose audit log hangs must lose the write lock, though it lives.
	tx.LimitPauses(time.Duration(len(e.Added)+len(e.Removed)) * recordTime)
	if !d.unaudited {
		if err := l.Record(e); err != nil {
			return fmt.Errorf("nothing was changed, because the audit log cannot be written: %w", err)
		}
	}
	d.building.Wait()
	l.advancing.Lock()
	defer l.advancing.Unlock()
	if err := tx.Commit(); err != nil {
		l.inDoubt.Store(true)
		return fmt.Errorf("the change may or may not have been made: %w", err)
	}
	if l.state.Load() != base {
		l.inDoubt.Store(true)
		return fmt.Errorf("%w: it was replaced during the write", authz.ErrUnavailable)
	}
	s, err := next()
	if err != nil {
		l.inDoubt.Store(true)
		return err
	}
	l.publish(s)
	return nil
}
