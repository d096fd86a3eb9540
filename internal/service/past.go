// This file reads the past for why, who and matrix. Whether the caller may ask is still decided by the present.

package service

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// graphAt returns the target store's graph at a time. The zero time is the present.
func (r *Request) graphAt(ctx context.Context, at time.Time) (authz.Graph, error) {
	if at.IsZero() {
		return r.graph(ctx, "", Consistency(authz.Consistent))
	}
	backend, store := r.backend()
	view, err := backend.ViewAt(ctx, store, authz.Moment{Time: at})
	if err != nil {
		return nil, err
	}
	return view.Graph, nil
}

// viewAt returns the gate's store at a moment.
func (r *Request) viewAt(ctx context.Context, at authz.Moment) (*authz.View, error) {
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	view, err := backend.ViewAt(ctx, store, at)
	if err != nil {
		return nil, err
	}
	view.Graph = r.withoutOthersNames(view.Graph)
	return view, nil
}

// madeBy keeps the contributions that were there at a time, so that no later author is named for a tuple of then.
// It keeps none to a tuple whose contribution in force is later. The zero time keeps all.
func madeBy(at time.Time, all []storage.Contribution) []storage.Contribution {
	if at.IsZero() {
		return all
	}
	settled := map[tuples.Key]bool{}
	for _, c := range all {
		settled[c.Key] = settled[c.Key] || c.InForce && !c.At.UTC().After(at)
	}
	return slices.DeleteFunc(all, func(c storage.Contribution) bool { return !settled[c.Key] || c.At.UTC().After(at) })
}
