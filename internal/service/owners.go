// This file lets the owners of servers and teams use some of an admin's operations, on what they own.

package service

import (
	"context"
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
)

// orOwners also opens an operation to each person who owns a server or a team. The request then has an owner,
// and the operation must keep to what that one owns. A server or a store in the target has been checked.
func (op Operation[In, Out]) orOwners() Operation[In, Out] {
	op.Owners = true
	return op
}

// authorizeOwner sets the request's owner, if the caller is one of the target.
func (r *Request) authorizeOwner(ctx context.Context) error {
	if !r.Caller.Person || r.Target.Store != "" && r.Target.Store != r.service.Store.ID() {
		return nil
	}
	view, err := r.view(ctx)
	if err != nil {
		return err
	}
	found, err := owner.Find(ctx, view, r.Caller.Principal)
	if err != nil || !found.OwnsAny() || r.Target.Server != "" && !found.OwnsServer(r.Target.Server) {
		return err
	}
	if err = r.checkGroups(ctx); err == nil {
		r.owner = found
	}
	return err
}

// checkGroups refuses a person whose teams the identity provider no longer vouches for, before they use a right that the graph gives them.
// Authentication asks that only of one with no role. An admin could give themselves the right.
func (r *Request) checkGroups(ctx context.Context) error {
	if role := r.Caller.Role; role == "" || role == identity.Admin {
		return nil
	}
	view, err := r.view(ctx)
	if err != nil {
		return err
	}
	if err = r.setup.Identity.CheckOwnGroups(ctx, view, r.Caller.Principal); identity.Refused(err) {
		return r.refused(err)
	}
	return err
}

// checkOwns refuses an owner an object of someone else's. It passes a caller whose role has let them in.
func (r *Request) checkOwns(object string) error {
	if r.owner == nil || r.owner.Owns(object) {
		return nil
	}
	return r.refused(&Error{Forbidden, "forbidden", fmt.Sprintf("%s does not own %.200s: ask its owner, or an admin", r.Caller.Principal, object)})
}

// confirmOwner refuses an owner who has lost something since the request began.
func (r *Request) confirmOwner(ctx context.Context) error {
	view, err := r.service.Store.View(ctx)
	if err != nil {
		return err
	}
	now, err := owner.Find(ctx, view, r.owner.Person)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(r.owner.Servers, func(name string) bool { return !now.OwnsServer(name) }) || slices.ContainsFunc(r.owner.Teams, func(team string) bool { return !now.Owns(team) }) {
		return fmt.Errorf("%w: %s no longer owns all that they did: ask again", identity.ErrForbidden, r.owner.Person)
	}
	return nil
}
