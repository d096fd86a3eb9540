package explain

import (
	"context"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/tuples"
)

// A Table gives the reasons for many subjects on the same objects, having read the tuples once.
// From a graph in memory it reads only the usersets ahead, and a subject's own tuples with its row.
type Table struct {
	subgraph *subgraph
	roots    map[*node]bool
	inMemory graph.Walker
}

// Table prepares the reasons for a relation on some objects.
func (e *Explainer) Table(ctx context.Context, relation string, objects []string) (*Table, error) {
	t := &Table{subgraph: e.newSubgraph(), roots: make(map[*node]bool, len(objects))}
	if walker, ok := e.Graph.(graph.Walker); ok && len(e.Facts.Tuples) == 0 {
		t.inMemory, t.subgraph.usersetsOnly = walker, true
	}
	for _, object := range objects {
		root, err := t.subgraph.cover(ctx, object, relation)
		if err != nil {
			return nil, err
		}
		t.roots[root] = true
	}
	return t, nil
}

// Subjects returns, in no set order, the names that tuples mention of the types that can be granted something, such as users and agents.
func (e *Explainer) Subjects(ctx context.Context) (subjects []string, _ error) {
	m, seen := e.Graph.Model(), map[string]bool{}
	for _, relation := range m.Relations {
		for _, allowed := range relation.Allowed {
			if seen[allowed.Type] || allowed.Relation != "" || len(m.Followed(relation.Type.Name, relation.Name)) > 0 {
				continue
			}
			names, err := e.Graph.Names(ctx, allowed.Type)
			if err != nil {
				return nil, err
			}
			subjects, seen[allowed.Type] = append(subjects, names...), true
		}
	}
	return subjects, nil
}

// OpenGroups returns the teams that bear on the table's objects, and whose members are not known.
func (t *Table) OpenGroups(ctx context.Context) ([]string, error) {
	if t.inMemory != nil {
		t.subgraph.leaves = map[string][]*edge{"": t.firstMembers()}
	}
	return t.subgraph.openGroups(ctx, t.subgraph.groups())
}

// firstMembers returns one leaf in force for each node that has any, which is enough to tell which groups have members.
func (t *Table) firstMembers() (leaves []*edge) {
	s := t.subgraph
	for _, n := range s.directs {
		for tuple := range t.inMemory.Walk(tuples.Filter{Object: n.object, Relation: n.relation.Name}) {
			if isGroup(tuple.User) || s.directsTaking(tuple) == nil {
				continue
			}
			if e := s.newEdge(n, nil, &tuple); !e.fails {
				leaves = append(leaves, e)
				break
			}
		}
	}
	return leaves
}

// leavesOf returns the leaves of one user or wildcard, in the order in which a whole subgraph has them.
func (t *Table) leavesOf(name string) (leaves []*edge) {
	s, byPlace := t.subgraph, map[int]*edge{}
	for tuple := range t.inMemory.Walk(tuples.Filter{User: name}) {
		for _, place := range s.directsTaking(tuple) {
			byPlace[place] = s.newEdge(s.directs[place], nil, &tuple)
		}
	}
	for _, place := range slices.Sorted(maps.Keys(byPlace)) {
		leaves = append(leaves, byPlace[place])
	}
	return leaves
}

// An Access says whether a subject has a grant on one object. Its reason is the grant, or what overrides it.
type Access struct {
	Granted bool
	Reason  string
}

// Row returns a subject's access by object. For an object that is left out, the reason is [NoGrant].
func (t *Table) Row(ctx context.Context, subject string) (map[string]Access, error) {
	if wildcard := typeOf(subject) + ":*"; t.inMemory != nil && !isGroup(subject) {
		t.subgraph.leaves = map[string][]*edge{subject: t.leavesOf(subject), wildcard: t.leavesOf(wildcard)}
	}
	r, err := t.subgraph.search(ctx, subject, nil, nil)
	row := map[string]Access{}
	for n := range r.best {
		if t.roots[n] {
			row[n.object] = Access{r.proves(n), r.reason(n)}
		}
	}
	return row, err
}
