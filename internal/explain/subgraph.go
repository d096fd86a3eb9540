// Reading the tuples that a question depends on.

package explain

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// maxSubgraphTuples is how many tuples one explanation may read. Only a test changes it.
var maxSubgraphTuples = 2_000_000

// A subgraph is every tuple that bears on some relations of some objects, as a graph of "and", "or" and "but not".
// It is the same for every subject.
type subgraph struct {
	*Explainer
	model *model.Model
	// named holds the node of each userset, "object#relation".
	named map[string]*node
	// directs are the nodes that tuples can be written to.
	directs []*node
	// directsAt has their places in that list, by object and relation.
	directsAt map[[2]string][]int
	// leaves holds the tuples that name a subject or a wildcard, by that name.
	leaves map[string][]*edge
	// With usersetsOnly, it does not read those, and so is small however many members its groups have.
	usersetsOnly bool

	read    map[tuples.Filter][]tuples.Tuple
	count   int
	pending []*node
	copied  graph.Graph
}

// A node is a relation on an object, or a part of its definition.
type node struct {
	object   string
	relation *model.Relation
	op       model.Op
	// whole is set if the node is the relation, not a part of it.
	whole bool
	// edges lead to the operands, in order; leaves end at subjects.
	edges, leaves []*edge
	parents       []*edge
}

// An edge leads from a node to an operand, or through a tuple to a userset or, if to is nil, a subject.
type edge struct {
	from, to *node
	tuple    *tuples.Tuple
	// fails is set if the tuple's condition does not hold, and broken if that is because it cannot be evaluated.
	fails, broken bool
	// missing marks a tuple that could be written, but has not been.
	missing bool
}

func (e *Explainer) newSubgraph() *subgraph {
	return &subgraph{
		Explainer: e, model: e.Graph.Model(), named: map[string]*node{}, directsAt: map[[2]string][]int{},
		leaves: map[string][]*edge{}, read: map[tuples.Filter][]tuples.Tuple{},
	}
}

// cover extends the subgraph to a relation on an object. It returns nil if the model has no such relation.
func (s *subgraph) cover(ctx context.Context, object, relation string) (*node, error) {
	root := s.userset(object, relation)
	for len(s.pending) > 0 {
		n := s.pending[0]
		s.pending = s.pending[1:]
		if err := cmp.Or(ctx.Err(), s.define(ctx, n, n.relation.Rewrite)); err != nil {
			return nil, err
		}
	}
	return root, nil
}

// coverType extends the subgraph to some relations on every object of a type that a tuple mentions.
func (s *subgraph) coverType(ctx context.Context, typ string, relations ...string) ([]*node, error) {
	if s.model.Type(typ) == nil {
		return nil, nil
	}
	objects, err := s.Graph.Names(ctx, typ)
	if err != nil {
		return nil, err
	}
	slices.Sort(objects)
	var roots []*node
	for _, object := range slices.DeleteFunc(objects, isWildcard) {
		for _, relation := range relations {
			root, err := s.cover(ctx, object, relation)
			if err != nil {
				return nil, err
			}
			if root != nil {
				roots = append(roots, root)
			}
		}
	}
	return roots, nil
}

func (s *subgraph) userset(object, name string) *node {
	typ, _, _ := tuples.Split(object)
	relation := s.model.Relation(typ, name)
	if relation == nil {
		return nil
	}
	n := s.named[object+"#"+name]
	if n == nil {
		n = &node{object: object, relation: relation, whole: true}
		s.named[object+"#"+name] = n
		s.pending = append(s.pending, n)
	}
	return n
}

func (s *subgraph) define(ctx context.Context, n *node, rewrite model.Rewrite) error {
	switch n.op = rewrite.Op; n.op {
	case model.Computed:
		s.link(n, s.userset(n.object, rewrite.Relation), nil)
	case model.Direct:
		at := [2]string{n.object, n.relation.Name}
		s.directs, s.directsAt[at] = append(s.directs, n), append(s.directsAt[at], len(s.directs))
		for _, users := range s.userFilters(n.relation) {
			found, err := s.tuplesOn(ctx, tuples.Filter{Object: n.object, Relation: n.relation.Name, User: users})
			if err != nil {
				return err
			}
			for i, t := range found {
				if typ, id, relation := tuples.Split(t.User); relation != "" {
					s.link(n, s.userset(typ+":"+id, relation), &found[i])
				} else {
					s.link(n, nil, &found[i])
				}
			}
		}
	case model.From:
		found, err := s.tuplesOn(ctx, tuples.Filter{Object: n.object, Relation: rewrite.Tupleset})
		for i, t := range found {
			if to := s.userset(t.User, rewrite.Relation); to != nil {
				s.link(n, to, &found[i])
			}
		}
		return err
	default:
		for _, child := range rewrite.Children {
			operand := &node{object: n.object, relation: n.relation}
			s.link(n, operand, nil)
			if err := s.define(ctx, operand, child); err != nil {
				return err
			}
		}
	}
	return nil
}

// userFilters returns the users to read a relation's tuples for: all, or each type that it takes usersets of.
func (s *subgraph) userFilters(r *model.Relation) (filters []string) {
	if !s.usersetsOnly {
		return []string{""}
	}
	for _, allowed := range r.Allowed {
		if allowed.Relation != "" {
			filters = append(filters, allowed.Type+":")
		}
	}
	return sortedSet(filters)
}

// directsTaking returns the places in directs of the nodes on which a tuple counts.
func (s *subgraph) directsTaking(t tuples.Tuple) []int {
	places := s.directsAt[[2]string{t.Object, t.Relation}]
	if len(places) == 0 || !slices.Contains(s.directs[places[0]].relation.Allowed, model.Shape(t)) {
		return nil
	}
	return places
}

func (s *subgraph) newEdge(from, to *node, t *tuples.Tuple) *edge {
	e := &edge{from: from, to: to, tuple: t}
	if t != nil && t.Condition != nil {
		holds, err := s.model.Holds(t.Condition, s.Facts.Context, s.Facts.Now)
		e.fails, e.broken = !holds, err != nil
	}
	return e
}

func (s *subgraph) link(from, to *node, t *tuples.Tuple) {
	e := s.newEdge(from, to, t)
	if to == nil {
		from.leaves = append(from.leaves, e)
		s.leaves[t.User] = append(s.leaves[t.User], e)
		return
	}
	from.edges = append(from.edges, e)
	to.parents = append(to.parents, e)
}

// tuplesOn returns the stored and contextual tuples that count, in an order that makes explanations repeatable.
func (s *subgraph) tuplesOn(ctx context.Context, filter tuples.Filter) ([]tuples.Tuple, error) {
	if found, ok := s.read[filter]; ok {
		return found, nil
	}
	found, err := s.Graph.Read(ctx, filter)
	if err != nil {
		return nil, err
	}
	for _, t := range s.Facts.Tuples {
		if filter.Matches(t.Key) {
			found = append(found, t)
		}
	}
	if s.count += len(found); s.count > maxSubgraphTuples {
		return nil, fmt.Errorf("%w: more than %d tuples bear on it, which is too many to explain; check still answers", engine.ErrBudget, maxSubgraphTuples)
	}
	allowed := s.model.Relation(typeOf(filter.Object), filter.Relation).Allowed
	found = slices.DeleteFunc(found, func(t tuples.Tuple) bool { return !slices.Contains(allowed, model.Shape(t)) })
	if byUser := func(a, b tuples.Tuple) int { return strings.Compare(a.User, b.User) }; len(s.Facts.Tuples) == 0 {
		slices.SortFunc(found, byUser) // no two have the same user
	} else {
		slices.SortStableFunc(found, byUser)
	}
	s.read[filter], s.copied = found, nil
	return found, nil
}

// all returns every tuple in the subgraph.
func (s *subgraph) all() []tuples.Tuple {
	all := slices.Concat(slices.Collect(maps.Values(s.read))...)
	tuples.Sort(all)
	return all
}

// subjects returns, sorted, every user and wildcard that the subgraph's tuples name.
func (s *subgraph) subjects() []string { return slices.Sorted(maps.Keys(s.leaves)) }

// local returns a graph in memory, for many queries. In place of a remote graph it is a copy, which is exact for all that the subgraph covers.
func (s *subgraph) local() graph.Graph {
	if !s.Remote {
		return s.Graph
	}
	if s.copied == nil {
		s.copied = graph.InMemory(viewOf(s.model, s.all()))
	}
	return s.copied
}

// descend visits each edge that follow leads to from root, and skips the nodes that are already in seen.
func descend(root *node, seen map[*node]bool, follow func(*node) []*edge, visit func(*edge)) {
	for stack := []*node{root}; len(stack) > 0; {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; n == nil || seen[n] {
			continue
		}
		seen[n] = true
		for _, e := range follow(n) {
			visit(e)
			stack = append(stack, e.to)
		}
	}
}
