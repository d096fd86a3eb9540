// The groups that an answer names beside single callers, since their members do not show all that is granted to them.

package explain

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/model"
)

// isGroup reports whether a subject is a userset, such as team:eng#member.
func isGroup(subject string) bool { return strings.Contains(subject, "#") }

// StandsFor says in words whom a wildcard or a userset covers. For one caller it returns "".
func StandsFor(subject string) string {
	switch {
	case subject == "user:*":
		return "every person"
	case isWildcard(subject):
		return "every " + typeOf(subject)
	case isGroup(subject):
		return "anyone in it, now or later"
	}
	return ""
}

// groups returns, sorted, the usersets that the subgraph's tuples name.
func (s *subgraph) groups() (groups []string) {
	for name, n := range s.named {
		if slices.ContainsFunc(n.parents, func(e *edge) bool { return e.from.op == model.Direct }) {
			groups = append(groups, name)
		}
	}
	slices.Sort(groups)
	return groups
}

// members returns the subjects that tuples name at or below a userset that the subgraph covers.
func (s *subgraph) members(group string) (members []string) {
	descend(s.named[group], map[*node]bool{}, everyEdge, func(e *edge) {
		if e.to == nil {
			members = append(members, e.tuple.User)
		}
	})
	return members
}

// openGroups returns, in the same order, those of some usersets that have no known member, or that a login can add members to.
func (s *subgraph) openGroups(ctx context.Context, groups []string) ([]string, error) {
	if len(groups) == 0 {
		return nil, nil
	}
	for _, group := range groups {
		if _, err := s.coverUserset(ctx, group); err != nil {
			return nil, err
		}
	}
	inhabited := s.inhabited()
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool {
		byLogin := s.LoginTeams && typeOf(group) == "team" && strings.HasSuffix(group, "#member")
		return !byLogin && inhabited[s.named[group]]
	}), nil
}

// inhabited returns the nodes to which tuples in force lead from some subject.
func (s *subgraph) inhabited() map[*node]bool {
	found := map[*node]bool{}
	var pending []*node
	follow := func(e *edge) {
		n := e.from
		switch {
		case found[n], e.fails:
		case n.op == model.Exclusion && e != n.edges[0]:
		case n.op == model.Intersection && slices.ContainsFunc(n.edges, func(operand *edge) bool { return !found[operand.to] }):
		default:
			found[n], pending = true, append(pending, n)
		}
	}
	for _, leaves := range s.leaves {
		for _, e := range leaves {
			follow(e)
		}
	}
	for ; len(pending) > 0; pending = pending[1:] {
		for _, e := range pending[0].parents {
			follow(e)
		}
	}
	return found
}
