package cluster

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// Apply compares the set with what OpenFGA holds, so it also puts back what was deleted there.
func (c *Store) Apply(ctx context.Context, set authz.SourceSet) (authz.Applied, error) {
	if set.Model != nil {
		v, err := c.viewOfNewestModel(ctx)
		if err != nil {
			return authz.Applied{}, err
		}
		if _, isNew := set.ModelAfter(v.Model()); isNew {
			return c.applyWithModel(ctx, v, set)
		}
	}
	return c.apply(ctx, set, c.local.Conventions.Derived(set.Source))
}

// applyWithModel checks the whole change, and then writes the model before the tuples, since OpenFGA cannot write them together.
func (c *Store) applyWithModel(ctx context.Context, v *authz.View, set authz.SourceSet) (none authz.Applied, _ error) {
	if err := ledger.ValidateGateModel(set.Model, "write the model to another store"); err != nil {
		return none, err
	}
	p, err := c.planApply(ctx, c.withGraph(v, c.client.Graph(set.Model.WithID(""))), set, false)
	if err != nil {
		return none, err
	}
	if !set.Force {
		// A voided block would be gone before what takes its place is written, so only a grant may go with its relation.
		effectOf := v.Model().Effects()
		grants := func(all []tuples.Tuple) []tuples.Tuple {
			return slices.DeleteFunc(slices.Clone(all), func(t tuples.Tuple) bool { return effectOf(t.Key) != model.Grants })
		}
		if err := c.checkVoids(ctx, set.Model, authz.Diff{Added: grants(p.evidence.Added), Removed: grants(p.evidence.Removed)}); err != nil {
			return none, err
		}
	}
	applied := ledger.Outcome(set.Source, p.entries, p.evidence.Diff)
	if set.DryRun {
		applied.NewModel = true
		return applied, nil
	}
	id, err := c.addModel(ctx, set.Model, set.By, true)
	if err != nil {
		return none, err
	}
	if applied, err = c.apply(context.WithoutCancel(ctx), set, false); err != nil {
		report := "the tuples were not changed: run it again"
		if incomplete, ok := errors.AsType[*authz.IncompleteError](err); ok {
			report, err = incomplete.Report, incomplete.Cause
		}
		return none, &authz.IncompleteError{Report: "model " + id + " is in force; " + report, Cause: err}
	}
	applied.NewModel, applied.ModelID = true, id
	return applied, nil
}

// apply takes hidden as fgaclient.Change does.
func (c *Store) apply(ctx context.Context, set authz.SourceSet, hidden bool) (_ authz.Applied, err error) {
	var p *plan
	makePlan := func(v *authz.View) (_ *plan, err error) {
		p, err = c.planApply(ctx, v, set, hidden)
		return p, err
	}
	if set.DryRun {
		_, err = c.planNow(ctx, makePlan)
	} else {
		err = c.change(ctx, false, makePlan)
	}
	if err != nil {
		return authz.Applied{}, err
	}
	return ledger.Outcome(set.Source, p.entries, p.evidence.Diff), nil
}

func (c *Store) planApply(ctx context.Context, v *authz.View, set authz.SourceSet, hidden bool) (*plan, error) {
	desired, err := ledger.ValidateSet(set, v.Model())
	if err != nil {
		return nil, err
	}
	id := c.recordID(set.Source)
	earlier, err := sourceTuples.Get(v, id)
	if err != nil {
		return nil, err
	}
	keys := tuples.Keys(desired.Tuples)
	for _, k := range *cmp.Or(earlier, new([]tuples.Key)) {
		if _, wanted := desired.Find(k); !wanted {
			keys = append(keys, k)
		}
	}
	p := &plan{evidence: authz.Evidence{By: set.By, Source: set.Source}, records: set.Records}
	p.before, p.after = append(p.before, putList(sourceTuples, id, keys)), append(p.after, putList(sourceTuples, id, tuples.Keys(desired.Tuples)))
	return p, c.fill(ctx, p, v, keys, hidden, func(l *ledger.Ledger) error {
		// A derived tuple that has no record was written by a gate with another database.
		// If it stayed a person's, it would outlive what it was derived from.
		if err := l.Apply(desired); err != nil || !c.local.Conventions.Derived(set.Source) {
			return err
		}
		return l.Apply(ledger.DesiredSet{Source: ledger.Manual})
	})
}
