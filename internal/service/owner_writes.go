// This file puts an owner's limits on their changes to tuples.

package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// tupleAuthor returns the caller as the author of a change to these tuples. An owner's has limits, and is refused at once if it names another's.
// Only then is keys called, since a large apply's take long to list.
func (r *Request) tupleAuthor(keys func() []tuples.Key) (authz.Author, error) {
	by := r.author()
	if r.owner == nil {
		return by, nil
	}
	limits := r.limitsOf(r.owner.Person)
	by.Source, by.Limit = authz.HandSource(r.owner.Person), limits.Check
	return by, limits.CheckKeys(r.owner, r.takenView.Model(), keys())
}

func (r *Request) limitsOf(person string) owner.Limits {
	backend, store := r.service.Directory.Locate(r.service.Store.ID())
	return owner.Limits{
		Person: person, ContextualTypes: ContextualTypes,
		OwnsSource: func(view *authz.View, source string) (bool, error) {
			holder, err := sourceOwners.Get(view, source)
			return holder != nil && *holder == person, err
		},
		// The config in force once the write has the lock decides. Of a server that is not in it, nothing is known.
		NeedsAdmin: func(object string) bool {
			typ, _, _ := tuples.Split(object)
			paths := r.service.Setup().Gate.Paths(tuples.ServerOf(object))
			return (typ == "resource" || typ == "host") && (paths == nil || paths.NeedsAdmin(object))
		},
		Contributions: func(ctx context.Context, keys []tuples.Key) ([]storage.Contribution, error) {
			return backend.Contributions(ctx, store, keys)
		},
	}
}

// checkBlocksGone tells an owner of a block that they have deleted, and that others still want.
func (r *Request) checkBlocksGone(ctx context.Context, deleted []tuples.Key) error {
	backend, store := r.backend()
	left, err := backend.Contributions(ctx, store, slices.DeleteFunc(slices.Clone(deleted), func(k tuples.Key) bool { return k.Relation != model.Blocked }))
	if len(left) == 0 {
		return err
	}
	return &Error{Conflict, "block_stays", fmt.Sprintf("the change is made, but %s stays, since %s wants it too: ask them to delete it", left[0].Key, cmp.Or(left[0].By.Name, "an admin"))}
}
