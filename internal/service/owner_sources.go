// This file says which owner each applied source belongs to.

package service

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/owner"
)

// sourceOwners has the person who first applied each source as an owner. Every other source is an admin's.
var sourceOwners = authz.Table[string]{Kind: "source.owner"}

// DefaultSource is the one that an apply has if it names none.
const DefaultSource = "default"

// claimSource returns the records that go with an apply: an owner's first gives them the source, and an admin who empties one frees it.
func (r *Request) claimSource(ctx context.Context, in *Apply) ([]authz.RecordChange, error) {
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	source := AppliedPrefix + in.Source
	holder, err := sourceOwners.Get(view, source)
	switch {
	case err != nil:
		return nil, err
	case r.owner == nil && holder != nil && len(in.Tuples) == 0:
		return []authz.RecordChange{sourceOwners.Delete(source).IfUnchanged(view).Note("was " + *holder + "'s")}, nil
	case r.owner == nil:
		return nil, nil
	case holder != nil && *holder != r.owner.Person:
		return nil, fmt.Errorf("%w: the source %q belongs to %s, who first applied it: give --source a name of your own", owner.ErrForbidden, in.Source, *holder)
	case holder == nil:
		if used, err := r.sourceHasTuples(ctx, source); err != nil {
			return nil, err
		} else if used || in.Source == DefaultSource || strings.HasPrefix(in.Source, "bootstrap/") {
			return nil, fmt.Errorf("%w: the source %q is an admin's: give --source a name of your own, such as your team's", owner.ErrForbidden, in.Source)
		}
	}
	return []authz.RecordChange{sourceOwners.Put(source, &r.owner.Person).IfUnchanged(view).Note("is " + r.owner.Person + "'s")}, nil
}

// sourceHasTuples asks by a dry run of emptying it, which touches each of them, even one that another source keeps in force.
func (r *Request) sourceHasTuples(ctx context.Context, source string) (has bool, _ error) {
	by := authz.Author{Limit: func(_ context.Context, _ *authz.View, entries []authz.Entry) error {
		has = len(entries) > 0
		return nil
	}}
	_, err := r.service.Store.Apply(ctx, authz.SourceSet{By: by, Source: source, DryRun: true})
	return has, err
}

// whyOwnerCannot says why the owner of a source could not apply what someone with a role is trying out, or "".
func (r *Request) whyOwnerCannot(ctx context.Context, set authz.SourceSet) (string, error) {
	view, err := r.view(ctx)
	if err != nil || r.owner != nil || !set.DryRun || set.Model != nil {
		return "", err
	}
	holder, err := sourceOwners.Get(view, set.Source)
	if holder == nil {
		return "", err
	}
	set.By, set.Records = authz.Author{Name: *holder, Limit: r.limitsOf(*holder).Check}, nil
	if _, err = r.service.Store.Apply(ctx, set); errors.Is(err, owner.ErrForbidden) {
		return fmt.Sprintf("%s owns this source, and could not apply this: %v", *holder, err), nil
	}
	return "", err
}
