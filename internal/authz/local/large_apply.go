// This file plans a large apply without the write lock, so that a revocation need not wait for it.
// The plan is made in batches of tuples, and a batch is planned again if another write touches one of them.
// The last few are planned under the lock, and then all commit at once.

package local

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/preemptible"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// stepBatches is how many batches are planned on one snapshot, and how many may be left for the lock.
	stepBatches = 64
	// maxPasses bounds the planning without the lock, so that other writes cannot starve an apply.
	maxPasses = 4
)

// A largeApply is a plan that is kept up to date with other writes.
type largeApply struct {
	local   *Backend
	desired ledger.DesiredSet
	by      authz.Author
	// effectOf tells a block from a grant, by the model that admits the set.
	effectOf func(tuples.Key) model.Effect
	// seen is the last commit that every planned batch is known to allow for.
	seen    storage.Head
	batches []plannedBatch
}

// A plannedBatch is the plan for some neighbouring tuples.
type plannedBatch struct {
	// keys are sorted, and last is the greatest that they have ever had.
	keys    []tuples.Key
	last    tuples.Key
	planned bool

	encoded storage.Batch
	outcome authz.Applied
	entries []authz.Entry // only if the author has a limit
}

// newLargeApply takes the set's differences from the database, which were read no earlier than at seen.
func newLargeApply(l *Backend, desired ledger.DesiredSet, m *model.Model, by authz.Author, seen storage.Head, differing []tuples.Key) *largeApply {
	a := &largeApply{local: l, desired: desired, by: by, effectOf: m.Effects(), seen: seen}
	slices.SortFunc(differing, tuples.Key.Compare)
	for keys := range slices.Chunk(differing, storage.BatchTuples) {
		a.batches = append(a.batches, plannedBatch{keys: keys, last: keys[len(keys)-1]})
	}
	return a
}

func (a *largeApply) unplanned() (batches []*plannedBatch) {
	for i := range a.batches {
		if b := &a.batches[i]; !b.planned {
			batches = append(batches, b)
		}
	}
	return batches
}

// write is [Backend.write] for a plan that calls [largeApply.complete].
func (a *largeApply) write(ctx context.Context, by authz.Author, locate locator, plan func(*draft) error) error {
	l := a.local
	select {
	case l.applying <- struct{}{}:
		defer func() { <-l.applying }()
	case <-ctx.Done():
		return ctx.Err()
	}
	// The commit would otherwise settle the last large apply under the lock.
	if err := l.db.Settle(ctx); err != nil {
		return err
	}
	if err := a.prepare(ctx); err != nil {
		return err
	}
	defer l.settler.wake()
	return l.write(ctx, by, locate, plan)
}

// prepare does what it can of the planning without the lock.
func (a *largeApply) prepare(ctx context.Context) error {
	for pass := range maxPasses {
		batches := a.unplanned()
		if pass > 0 && len(batches) <= stepBatches {
			break
		}
		for step := range slices.Chunk(batches, stepBatches) {
			_, err := a.local.draftOnSnapshot(ctx, a.by, findGate, func(d *draft) error {
				if err := a.followOthers(d); err != nil {
					return err
				}
				return a.plan(d, step)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// complete finishes the plan under the lock, and makes it the draft's.
func (a *largeApply) complete(d *draft) (applied authz.Applied, _ error) {
	if err := a.followOthers(d); err != nil {
		return applied, err
	}
	if err := a.plan(d, a.unplanned()); err != nil {
		return applied, err
	}
	var added, removed [][]tuples.Tuple
	for _, b := range a.batches {
		added, removed = append(added, b.outcome.Added), append(removed, b.outcome.Removed)
		applied.Kept, applied.Adopted = append(applied.Kept, b.outcome.Kept...), append(applied.Adopted, b.outcome.Adopted...)
		d.commit.Batches, d.entries = append(d.commit.Batches, b.encoded), append(d.entries, b.entries...)
	}
	a.batches = nil // it frees their memory
	applied.Diff = authz.Diff{Added: preemptible.Concat(added), Removed: preemptible.Concat(removed)}
	d.evidence.Diff = applied.Diff
	return applied, nil
}

// followOthers allows for the writes since the last call. A snapshot can be ahead of the draft's state, which
// makes a plan wrong only for the tuples of the writes in between. The next call therefore looks at those again.
func (a *largeApply) followOthers(d *draft) error {
	follows, err := d.tx.Follows(a.seen)
	if err != nil {
		return err
	}
	sources, known, err := d.tx.Sources(a.seen.Revision)
	switch {
	case err != nil:
		return err
	case !follows:
		return overtaken("the database was restored, or its log was pruned")
	case !known:
		return overtaken("a replica of an earlier release wrote")
	}
	for _, source := range sources {
		if source == a.desired.Source {
			return overtaken("someone else applied the same source")
		}
	}
	err = d.tx.EachTouch(d.store.id, a.seen.Revision, func(t storage.Touch) error { return a.allowFor(t, sources[t.Revision]) })
	a.seen = d.base.head
	return err
}

func overtaken(what string) error {
	return fmt.Errorf("%w: nothing was applied, because meanwhile %s: apply again", authz.ErrConflict, what)
}

// allowFor marks a touched tuple's batch to be planned again. If an admin has had the last word on the tuple,
// the apply leaves it alone, as if the apply had come first. An owner has no such word over a source, so the apply is refused.
// Lifting a block revokes nothing, so the apply writes its blocks all the same.
func (a *largeApply) allowFor(t storage.Touch, source string) error {
	n, _ := slices.BinarySearchFunc(a.batches, t.Key, func(b plannedBatch, k tuples.Key) int { return b.last.Compare(k) })
	if n == len(a.batches) {
		return nil
	}
	b := &a.batches[n]
	i, found := slices.BinarySearchFunc(b.keys, t.Key, tuples.Key.Compare)
	if !found {
		return nil
	}
	b.planned = false
	if _, wanted := a.desired.Find(t.Key); !t.Overruled || !wanted || a.effectOf(t.Key) == model.Denies {
		return nil
	}
	if source != ledger.Manual {
		return overtaken(fmt.Sprintf("its owner deleted %s, which the apply would write", t.Key))
	}
	b.keys = slices.Delete(b.keys, i, i+1)
	return nil
}

func (a *largeApply) plan(d *draft, batches []*plannedBatch) error {
	for _, b := range batches {
		l := ledger.New(b.keys, storage.CommitTime, d.commit.By)
		if err := d.loadLedger(l); err != nil {
			return err
		}
		if err := l.Apply(a.desired); err != nil {
			return err
		}
		var c storage.Commit
		diff, err := l.Resolve(&c)
		if err != nil {
			return err
		}
		if b.encoded, err = storage.NewBatch(&c); err != nil {
			return err
		}
		b.outcome, b.planned = ledger.Outcome(a.desired.Source, l.Entries, diff), true
		if a.by.Limit != nil {
			b.entries = l.Entries
		}
	}
	return nil
}
