// Finding whose access a change can alter. plan_access.go works out how.

package explain

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// An AccessChange is what each subject of a group would gain and lose. Its lists are sorted.
// A wildcard stands for all of its type that no tuple names, and a userset for whoever is in it or joins it.
type AccessChange struct {
	// Relation is what is gained and lost on the objects. It is left out for the use of tools.
	Relation string   `json:"relation,omitempty"`
	Users    []string `json:"users"`
	Gains    []string `json:"gains"`
	Loses    []string `json:"loses"`
}

// A Scope is a relation on some targets. Each target is a type, or one object.
type Scope struct {
	Relation string
	Targets  []string
}

// PlanOptions adjust a [Comparison]. The zero value shows all objects, and lets every grant reach all that is below it.
type PlanOptions struct {
	// Shown, if set, says which objects the reader may see.
	Shown func(object string) bool
	// GuardDepth, if set, returns the depth of the path at or above a resource that no grant from further above reaches, or 0.
	GuardDepth func(object, relation string) int
}

// A Comparison holds a graph before and after a change.
type Comparison struct {
	access    *accessComparer
	change    engine.Overlay
	changed   []tuples.Key
	subgraphs [2]*subgraph
	// outlines are nil unless the change can alter only a few objects.
	outlines [2]*outline
	// subjects and groups are the names and the usersets below the changed tuples.
	subjects, groups []string
	// profiles numbers the subjects, so that those who are interchangeable on both sides share a number.
	profiles       map[string]int
	profileNumbers map[[2]digest]int
}

// Compare prepares to say what a change would do. It changes nothing.
func (e *Explainer) Compare(ctx context.Context, change engine.Overlay, options PlanOptions) (*Comparison, error) {
	before, err := e.Graph.With(ctx, engine.Overlay{}) // this makes a local copy of a remote graph
	if err != nil {
		return nil, err
	}
	after, err := before.With(ctx, change)
	if err != nil {
		return nil, err
	}
	c := &Comparison{
		access: &accessComparer{PlanOptions: options, facts: e.Facts, stored: [2]graph.Graph{before, after}, linked: [2]graph.Graph{before, after}},
		change: change, changed: slices.Concat(change.Remove, tuples.Keys(change.Add)),
		profiles: map[string]int{}, profileNumbers: map[[2]digest]int{},
	}
	if err := c.linkAncestors(ctx); err != nil {
		return nil, err
	}
	objects, few := []string{}, change.Model == nil
	for i, g := range c.access.linked {
		side := &Explainer{Graph: g, Facts: e.Facts, LoginTeams: e.LoginTeams}
		c.subgraphs[i] = side.newSubgraph()
		subjects, groups, err := c.subgraphs[i].namedBelow(ctx, c.changed)
		if err != nil {
			return nil, err
		}
		c.subjects, c.groups = append(c.subjects, subjects...), append(c.groups, groups...)
		if few {
			var above []string
			if above, few, err = side.above(ctx, c.changed); err != nil {
				return nil, err
			}
			objects = append(objects, above...)
		}
	}
	c.subjects, c.groups = sortedSet(c.subjects), sortedSet(c.groups)
	c.access.objects, c.access.few = sortedSet(objects), few
	for i, s := range c.subgraphs {
		if few && len(e.Facts.Tuples) == 0 {
			if c.outlines[i], err = s.newOutline(ctx, c.access.objects); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

// linkAncestors adds the tuples that the gate passes with a question about a path or a host, for each that a tuple names.
func (c *Comparison) linkAncestors(ctx context.Context) error {
	var objects []string
	for _, typ := range []string{"resource", "host"} {
		t := c.access.stored[1].Model().Type(typ)
		if t == nil || !slices.ContainsFunc(t.Relations, func(r *model.Relation) bool { return c.affects(typ, r.Name) }) {
			continue
		}
		names, err := c.access.stored[1].Names(ctx, typ)
		if err != nil {
			return err
		}
		objects = append(objects, names...)
	}
	for _, k := range c.change.Remove {
		objects = append(objects, k.Object)
	}
	return c.access.link(ctx, objects)
}

// affects reports whether the model lets the change bear on a relation.
func (c *Comparison) affects(typ, name string) bool {
	if c.change.Model != nil {
		return true
	}
	m, operands := c.access.stored[0].Model(), map[*model.Relation]bool{}
	var add func(*model.Relation, bool)
	add = func(r *model.Relation, _ bool) {
		if r != nil && !operands[r] {
			operands[r] = true
			m.EachOperand(r, add)
		}
	}
	add(m.Relation(typ, name), false)
	return slices.ContainsFunc(c.changed, func(k tuples.Key) bool { return operands[m.Relation(typeOf(k.Object), k.Relation)] })
}

func typeOf(name string) string {
	typ, _, _ := strings.Cut(name, ":")
	return typ
}

// Changes returns who would gain and lose a scope's relation on which objects. Subjects with the same gains and losses share one AccessChange,
// and the largest group is first. The list holds only the groups' names, and works out each group's change as it is read.
func (c *Comparison) Changes(ctx context.Context, scope Scope) (jsonlist.List[AccessChange], error) {
	scope.Targets = slices.DeleteFunc(slices.Clone(scope.Targets), func(target string) bool { return !c.affects(typeOf(target), scope.Relation) })
	if len(scope.Targets) == 0 {
		return jsonlist.Of[AccessChange](nil), nil
	}
	subjects, err := c.candidates(ctx, scope)
	if err != nil {
		return nil, err
	}
	groups, err := c.groupByChange(ctx, scope, subjects)
	if err != nil {
		return nil, err
	}
	access := c.access // the list must not keep the subgraphs in memory
	return func(yield func(AccessChange, error) bool) {
		for _, users := range groups {
			change, err := access.changeOf(ctx, users[0], scope)
			if change.Users = users; !yield(change, err) || err != nil {
				return
			}
		}
	}, nil
}

// HidChanges reports whether any call of [Comparison.Changes] so far has left out an object that is not shown.
func (c *Comparison) HidChanges() bool { return c.access.hid }

// candidates returns, sorted, the subjects to ask about. A new model, or a change to a wildcard, can affect all who bear on the scope.
func (c *Comparison) candidates(ctx context.Context, scope Scope) ([]string, error) {
	subjects, groups := slices.Clone(c.subjects), slices.Clone(c.groups)
	if c.change.Model != nil || slices.ContainsFunc(subjects, isWildcard) {
		for _, s := range c.subgraphs {
			if err := s.coverScope(ctx, scope, c.access.shows); err != nil {
				return nil, err
			}
			if subjects = append(subjects, s.subjects()...); c.change.Model != nil {
				groups = append(groups, s.groups()...)
			}
		}
	}
	groups = sortedSet(groups)
	open, err := c.subgraphs[1].openGroups(ctx, groups)
	if err != nil {
		return nil, err
	}
	named := map[string]bool{}
	for _, t := range c.change.Add {
		named[t.User] = true
	}
	for _, group := range groups {
		_, listed := slices.BinarySearch(open, group)
		if !listed && named[group] {
			if listed, err = c.gainsBeyondMembers(ctx, group, scope); err != nil {
				return nil, err
			}
		}
		if listed {
			subjects = append(subjects, group)
		}
	}
	return sortedSet(subjects), nil
}

func (s *subgraph) coverScope(ctx context.Context, scope Scope, shown func(object string) bool) (err error) {
	for _, target := range scope.Targets {
		objects := []string{target}
		if target == typeOf(target) {
			if objects, err = s.Graph.Names(ctx, target); err != nil {
				return err
			}
		}
		for _, object := range objects {
			if isWildcard(object) || !shown(object) {
				continue
			}
			if _, err := s.cover(ctx, object, scope.Relation); err != nil {
				return err
			}
		}
	}
	return nil
}

// gainsBeyondMembers reports whether a group gains something that none of its members does, since each has it already or is blocked.
// The grant would otherwise go unseen.
func (c *Comparison) gainsBeyondMembers(ctx context.Context, group string, scope Scope) (bool, error) {
	change, err := c.access.changeOf(ctx, group, scope)
	if err != nil || len(change.Gains) == 0 {
		return false, err
	}
	unseen, asked := change.Gains, map[int]bool{}
	for _, member := range c.subgraphs[1].members(group) {
		profile, err := c.profile(ctx, member)
		if err != nil {
			return false, err
		}
		if asked[profile] {
			continue
		}
		asked[profile] = true
		own, err := c.access.changeOf(ctx, member, scope)
		if unseen, _, _ = difference(unseen, own.Gains, math.MaxInt); err != nil || len(unseen) == 0 {
			return false, err
		}
	}
	return true, nil
}

// below returns, sorted, the subjects whose access can depend on these tuples. With a wildcard, that is all in the subgraph.
func (s *subgraph) below(ctx context.Context, changed []tuples.Key) ([]string, error) {
	subjects, _, err := s.namedBelow(ctx, changed)
	if slices.ContainsFunc(subjects, isWildcard) {
		subjects = append(subjects, s.subjects()...)
	}
	return sortedSet(subjects), err
}

// namedBelow returns, in no set order, the subjects and the usersets that these tuples lead down to.
func (s *subgraph) namedBelow(ctx context.Context, changed []tuples.Key) (subjects, groups []string, _ error) {
	found, seen := map[string]bool{}, map[*node]bool{}
	for _, k := range changed {
		typ, id, relation := tuples.Split(k.User)
		if s.model.Type(typ) != nil {
			found[k.User] = true
		}
		for _, relation := range append(s.model.Followed(typeOf(k.Object), k.Relation), relation) {
			root, err := s.cover(ctx, typ+":"+id, relation)
			if err != nil {
				return nil, nil, err
			}
			descend(root, seen, everyEdge, func(e *edge) {
				if e.from.op == model.Direct {
					found[e.tuple.User] = true
				}
			})
		}
	}
	for name := range found {
		if isGroup(name) {
			groups = append(groups, name)
		} else {
			subjects = append(subjects, name)
		}
	}
	return subjects, groups, nil
}

func everyEdge(n *node) []*edge { return slices.Concat(n.edges, n.leaves) }

// fewObjects is the number of objects of one type up to which a Check of each costs less than two lists.
const fewObjects = 32

// above returns the objects that can depend on these tuples, unless there are more than a few of some type.
func (e *Explainer) above(ctx context.Context, changed []tuples.Key) (objects []string, complete bool, err error) {
	var pending []string
	for _, k := range changed {
		pending = append(pending, k.Object)
	}
	seen, counts := map[string]bool{}, map[*model.Type]int{}
	for ; len(pending) > 0; pending = pending[1:] {
		object := pending[0]
		t := e.Graph.Model().Type(typeOf(object))
		if seen[object] || t == nil {
			continue
		}
		seen[object], objects = true, append(objects, object)
		if counts[t]++; counts[t] > fewObjects {
			return nil, false, nil
		}
		users := []string{object}
		for _, relation := range t.Relations {
			users = append(users, object+"#"+relation.Name)
		}
		for _, user := range users {
			found, err := e.Graph.Read(ctx, tuples.Filter{User: user})
			if err != nil {
				return nil, false, err
			}
			for _, t := range found {
				pending = append(pending, t.Object)
			}
		}
	}
	return objects, true, nil
}
