package local

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/preemptible"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// Apply first looks for a difference without the write lock, since most calls change nothing and so need not queue for it.
func (g gateStore) Apply(ctx context.Context, set authz.SourceSet) (applied authz.Applied, _ error) {
	view, err := g.View(ctx)
	if err != nil {
		return applied, err
	}
	began := g.local.state.Load().head
	validated, isNew := set.ModelAfter(view.Model())
	desired, err := ledger.ValidateSet(set, validated)
	if err != nil {
		return applied, err
	}
	run := g.local.write
	planTuples := func(d *draft) (authz.Applied, error) {
		err := d.applySets(desired)
		return ledger.Outcome(set.Source, d.entries, d.evidence.Diff), err
	}
	var differing []tuples.Key
	before, err := g.local.draftOnSnapshot(ctx, set.By, findGate, func(d *draft) (err error) {
		differing, err = differences(d.tx, d.store.id, desired)
		return err
	})
	if err != nil {
		return applied, err
	}
	if len(differing) == 0 && !isNew {
		if done, err := before.store.hasAll(desired, set.Records); done || err != nil {
			return applied, err
		}
	}
	if set.DryRun {
		run = g.local.dryRun
	} else if len(differing) >= g.local.largeApplyTuples {
		large := newLargeApply(g.local, desired, validated, set.By, began, differing)
		run, planTuples = large.write, large.complete
	}
	err = run(ctx, set.By, findGate, func(d *draft) error {
		newest, err := d.store.model("")
		if err != nil {
			return err
		}
		m, isNew := set.ModelAfter(newest)
		if m != validated {
			if _, err := ledger.ValidateSet(set, m); err != nil {
				return err
			}
		}
		if err := d.changeRecords(set.Records); err != nil {
			return err
		}
		d.commit.Source, d.evidence.Source = set.Source, set.Source
		if applied, err = planTuples(d); err != nil || !isNew {
			return err
		}
		if err := d.addModel(m); err != nil {
			return err
		}
		if applied.NewModel = true; !set.DryRun {
			applied.ModelID = d.evidence.Model
		}
		if set.Force {
			return nil
		}
		return d.checkVoids(m, g.local.Conventions)
	})
	if err != nil {
		return authz.Applied{}, err
	}
	return applied, nil
}

// hasAll reports whether memory already has a set's tuples, and the records.
func (s *storeState) hasAll(set ledger.DesiredSet, records []authz.RecordChange) (bool, error) {
	if changed, err := s.records.WouldChange(records...); changed || err != nil {
		return false, err
	}
	return !slices.ContainsFunc(set.Tuples, func(t tuples.Tuple) bool {
		_, ok := s.graph.Get(t.Key)
		return !ok
	}), nil
}

// differences returns the tuples that a source must stop contributing, and then those that it must add or give another condition.
func differences(tx *storage.Tx, store string, set ledger.DesiredSet) (keys []tuples.Key, _ error) {
	same, others := make([]bool, len(set.Tuples)), len(set.Tuples)
	err := tx.TuplesOf(store, set.Source, func(k tuples.Key, stored string) error {
		i, wanted := set.Find(k)
		if !wanted {
			keys = append(keys, k)
			return nil
		}
		condition, err := ledger.EncodeCondition(set.Tuples[i])
		if same[i] = condition == stored; same[i] {
			others--
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(keys, tuples.Key.Compare)
	keys = append(make([]tuples.Key, 0, len(keys)+others), keys...) // slices.Grow clears the room in one step, which cannot be preempted
	for i, t := range preemptible.All(set.Tuples) {
		if !same[i] {
			keys = append(keys, t.Key)
		}
	}
	return keys, nil
}

// applySets plans the writes that give each source its set.
func (d *draft) applySets(sets ...ledger.DesiredSet) error {
	var keys []tuples.Key
	for _, set := range sets {
		more, err := differences(d.tx, d.store.id, set)
		if err != nil {
			return err
		}
		keys = append(keys, more...)
	}
	l, err := d.openLedger(keys)
	if err != nil {
		return err
	}
	for _, set := range sets {
		if err := l.Apply(set); err != nil {
			return err
		}
	}
	d.evidence.Diff, err = l.Resolve(&d.commit)
	return err
}
