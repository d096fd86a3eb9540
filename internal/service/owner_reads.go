// This file keeps what an owner is shown to what they own.

package service

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/tuples"
)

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
