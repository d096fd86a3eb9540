package engine

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/model"
)

// Expand shows one level of who has the relation on the object. It ignores q.User and evaluates no conditions.
func (v *View) Expand(ctx context.Context, q Query) (Tree, error) {
	s, err := v.begin(ctx, &q.Facts)
	if err != nil {
		return Tree{}, err
	}
	defer s.end()
	r, object, err := s.target(&q)
	if err != nil {
		return Tree{}, err
	}
	relation := s.plan.model.Relations[r.index]
	tree := s.expand(relation, relation.Rewrite, q.Object, s.byObject.list(object))
	if s.stopped != nil {
		return Tree{}, s.stopped
	}
	return tree, nil
}

func (s *search) expand(relation *model.Relation, rewrite model.Rewrite, object string, edges list) Tree {
	tree := Tree{Op: rewrite.Op}
	switch rewrite.Op {
	case model.Direct:
		tree.Users = s.admittedUsers(relation, edges, "")
	case model.Computed:
		tree.Users = []string{object + "#" + rewrite.Relation}
	case model.From:
		tree.Tupleset = object + "#" + rewrite.Tupleset
		tree.Users = s.admittedUsers(s.plan.model.Relation(relation.Type.Name, rewrite.Tupleset), edges, "#"+rewrite.Relation)
	default:
		for _, child := range rewrite.Children {
			tree.Children = append(tree.Children, s.expand(relation, child, object, edges))
		}
	}
	return tree
}

// admittedUsers returns, sorted and with a suffix, the users in those of a relation's tuples that the model admits.
func (s *search) admittedUsers(relation *model.Relation, edges list, suffix string) []string {
	var users []string
	for _, t := range s.plan.admitted[relation.Index] {
		run := edges.run(t.kind)
		if !s.spend(run.len) {
			return nil
		}
		suffix := s.schema.kind(t.kind).userSuffix + suffix
		for e := range run.edges {
			if e.condition == 0 && t.plain || e.condition != 0 && t.admits(s.conditions.clause(e.condition, t, s.plan.model)) {
				users = append(users, s.names.text(e.peer)+suffix)
			}
		}
	}
	slices.Sort(users)
	return users
}
