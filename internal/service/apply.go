package service

import (
	"context"
	"fmt"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/tuples"
)

const maxSourceName = 200

// AppliedPrefix starts the stored name of each source that an [Apply] sets.
const AppliedPrefix = "apply:"

// An Apply makes a named source's tuples, in the gate's store, equal a set.
type Apply struct {
	Source string         `json:"source"`
	Tuples []tuples.Tuple `json:"tuples"`
	DryRun bool           `json:"dry_run"`
	// AllowEmpty confirms that no tuples are meant, so that a broken export does not remove every block.
	AllowEmpty bool `json:"allow_empty"`
	// Model, if given, is put in force in the same change. Force accepts that stored tuples will then no longer count.
	Model jsontext.Value `json:"model,omitzero"`
	Force bool           `json:"force,omitzero"`
	// Check makes it a dry run that also looks for drift. DriftOn, unless empty, says where: on these servers and teams, or on "all".
	Check   bool     `json:"check,omitzero"`
	DriftOn []string `json:"drift_on,omitempty"`
}

// Applied is what an [Apply] does, or would do.
type Applied struct {
	authz.Diff
	// Kept are the tuples that the set drops or shortens, and that hold on. Each has the others who want it.
	Kept []explain.Sourced `json:"kept"`
	// Adopted are new to the source, and were already in force.
	Adopted []tuples.Key `json:"adopted"`
	// NewModel is set if the model changes. ModelID is then its id, except in a dry run.
	NewModel bool   `json:"new_model,omitzero"`
	ModelID  string `json:"authorization_model_id,omitempty"`
	// Drift are the grants that no source holds. DriftElsewhere counts those that are left to other sources' checks.
	Drift          []explain.Sourced `json:"drift,omitzero"`
	DriftElsewhere int               `json:"drift_elsewhere,omitzero"`
	// OwnerCannot says, in a dry run, why the source's owner would be refused.
	OwnerCannot string `json:"owner_cannot,omitempty"`
}

func (r *Request) planApply(ctx context.Context, in *Apply) (Applied, error) {
	in.DryRun = true
	return r.applyTuples(ctx, in)
}

func (r *Request) applyTuples(ctx context.Context, in *Apply) (out Applied, _ error) {
	if in.DryRun || in.Check {
		select {
		case r.service.trying <- struct{}{}:
			defer func() { <-r.service.trying }()
		case <-ctx.Done():
			return out, ctx.Err()
		}
	}
	set, err := r.sourceSet(ctx, in)
	if err != nil {
		return out, err
	}
	applied, err := r.service.Store.Apply(ctx, set)
	if err != nil {
		return out, withVoidsCode(err)
	}
	out = Applied{Diff: applied.Diff, Adopted: applied.Adopted, NewModel: applied.NewModel, ModelID: applied.ModelID}
	if out.Kept, err = r.keptByOthers(ctx, set.Source, applied.Kept); err != nil && !set.DryRun {
		return out, &authz.IncompleteError{Report: fmt.Sprintf("the source is applied, but %d of the tuples that it let go of stay, and who wants them cannot be read: run it with --check", len(applied.Kept)), Cause: err}
	}
	if err == nil {
		out.OwnerCannot, err = r.whyOwnerCannot(ctx, set)
	}
	if err == nil && in.Check {
		out.Drift, out.DriftElsewhere, err = r.findDrift(ctx, set, in.DriftOn)
	}
	return out, err
}

// sourceSet returns an apply as the store takes it, or why the caller may not make it.
func (r *Request) sourceSet(ctx context.Context, in *Apply) (set authz.SourceSet, err error) {
	set = authz.SourceSet{Source: AppliedPrefix + in.Source, Tuples: in.Tuples, Force: in.Force, DryRun: in.DryRun || in.Check}
	switch {
	case in.Source == "" || len(in.Source) > maxSourceName || strings.ContainsFunc(in.Source, unicode.IsControl):
		return set, invalid("source must be a name of 1 to %d bytes, such as default", maxSourceName)
	case len(in.Tuples) == 0 && !in.AllowEmpty:
		return set, invalid("there are no tuples: to remove all that source %q has, set allow_empty", in.Source)
	case len(in.DriftOn) > 0 && !in.Check:
		return set, invalid("drift_on goes with check: set that too")
	}
	if in.Model != nil {
		access := Admins
		if set.DryRun {
			access = Auditors
		}
		if !access.Allows(r.Caller) {
			return set, r.refused(&Error{Forbidden, "forbidden", r.Caller.Principal + " may not apply a model: it takes " + access.takes()})
		}
		if set.Model, err = parseModel(in.Model); err != nil {
			return set, err
		}
	}
	if set.By, err = r.tupleAuthor(func() []tuples.Key { return tuples.Keys(in.Tuples) }); err != nil {
		return set, err
	}
	set.Records, err = r.claimSource(ctx, in)
	return set, err
}

// keptByOthers returns some tuples as they are without a source's contribution.
func (r *Request) keptByOthers(ctx context.Context, source string, keys []tuples.Key) ([]explain.Sourced, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	all, err := backend.Contributions(ctx, store, keys)
	return withSources(ledger.Without(source, all), err)
}
