// This file lets the owners of servers and teams use some of an admin's operations, on what they own.

package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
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

// sees returns the test of the objects that the caller may learn of, or nil if that is all.
func (r *Request) sees() func(object string) bool {
	if r.owner == nil {
		return nil
	}
	return r.owner.Owns
}

// hides reports whether a server is one that the caller may not learn of.
func (r *Request) hides(server string) bool { return r.owner != nil && !r.owner.OwnsServer(server) }

// withoutOthersNames keeps a hint about a mistyped name from suggesting an object of another's server.
func (r *Request) withoutOthersNames(g authz.Graph) authz.Graph {
	if r.owner == nil {
		return g
	}
	return ownNames{g, r.owner}
}

type ownNames struct {
	authz.Graph
	owner *owner.Owner
}

func (g ownNames) Names(ctx context.Context, typ string) ([]string, error) {
	names, err := g.Graph.Names(ctx, typ)
	return slices.DeleteFunc(names, func(name string) bool { return tuples.ServerOf(name) != "" && !g.owner.Owns(name) }), err
}

// checkSeesDecision tells an owner that another server's decision does not exist.
func (r *Request) checkSeesDecision(ctx context.Context) error {
	q := audit.Query{ID: r.Target.ID, Kind: audit.Decision, Limit: 1, Sees: r.sees()}
	if q.Sees == nil || q.Validate() != nil { // the operation reports a malformed id
		return nil
	}
	for _, err := range r.service.Audit.Trail().Lines(ctx, q) {
		return err
	}
	return review.ErrNoDecision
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

// tupleAuthor returns the caller as the author of a change to these tuples. An owner's has limits, and is refused at once if it names another's.
func (r *Request) tupleAuthor(keys []tuples.Key) (authz.Author, error) {
	by := r.author()
	if r.owner == nil {
		return by, nil
	}
	limits := r.limitsOf(r.owner.Person)
	by.Source, by.Limit = authz.HandSource(r.owner.Person), limits.Check
	return by, limits.CheckKeys(r.owner, r.takenView.Model(), keys)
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

// keepOwnFixes leaves out the fixes that an owner cannot make, and what a team's would also open, which may be on other servers.
func (r *Request) keepOwnFixes(answers []*explain.Answer) {
	for _, a := range answers {
		a.Fixes = slices.DeleteFunc(a.Fixes, func(f explain.Fix) bool {
			return slices.ContainsFunc(append(tuples.Keys(f.Write), f.Delete...), func(k tuples.Key) bool { return !r.owner.Owns(k.Object) })
		})
		for i, f := range a.Fixes {
			if slices.ContainsFunc(append(tuples.Keys(f.Write), f.Delete...), func(k tuples.Key) bool { return tuples.ServerOf(k.Object) == "" }) {
				a.Fixes[i].Also, a.Fixes[i].Reach = 0, f.WhoGains()+"; it changes all else that the team has, too"
			}
		}
	}
}

// ownConfigFault says what is wrong with the included files that hold an owner's servers, or "".
func (r *Request) ownConfigFault() string {
	var faults []string
	for _, f := range r.setup.Config.Included {
		if f.Fault != nil && slices.ContainsFunc(r.owner.Servers, func(name string) bool { return f.Servers[name] != nil }) {
			faults = append(faults, fmt.Sprintf("an included file is not in force: %v", f.Fault))
		}
	}
	return strings.Join(faults, "; ")
}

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
