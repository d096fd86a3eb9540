package authz

import (
	"fmt"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/randomgraph"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// newTestStore returns a function that changes a graph, and gives the view after that.
func newTestStore(m *model.Model) func(add []tuples.Tuple, remove []tuples.Key) *View {
	state, history := new(engine.Builder).Graph(), NewHistory()
	return func(add []tuples.Tuple, remove []tuples.Key) *View {
		state, history = state.Apply(add, remove), history.After(add, remove)
		return NewView(graph.InMemory(state.View(m)), 0, nil, history)
	}
}

func TestAnswersDifferOnlyWhereTheyMay(t *testing.T) {
	t.Parallel()
	spared := 0
	for seed := range uint64(300) {
		g := randomgraph.New(seed, randomgraph.Options{Conditions: seed%2 == 0})
		store, facts := newTestStore(g.Model), engine.Facts{Context: g.Context}
		before := store(g.Tuples, nil)
		store(g.More(2), nil)
		var removed []tuples.Key
		for _, gone := range g.Tuples[:min(len(g.Tuples), 1)] {
			removed = append(removed, gone.Key)
		}
		after := store(nil, removed)
		for _, user := range g.Users {
			if mayAffect(before, after, user) {
				continue
			}
			spared++
			for _, site := range g.Sites() {
				q := engine.Query{User: user, Relation: site.Relation, Object: site.Object, Facts: facts}
				had, _ := before.Check(t.Context(), q)
				if has, _ := after.Check(t.Context(), q); had != has {
					t.Errorf("seed %d: %s %s %s went from %v to %v", seed, user, site.Relation, site.Object, had, has)
				}
			}
		}
	}
	if spared < 300 {
		t.Errorf("only %d callers were spared", spared)
	}
}

// A caller who is spared is not looked at again when the clock moves.
func TestAGrantToATeamReachesWhoJoinsItLater(t *testing.T) {
	t.Parallel()
	m, err := model.Parse(`model
  schema 1.1
type user
type team
  relations
    define member: [user with starting]
type tool
  relations
    define can_use: [team#member]
condition starting(now: timestamp, start: timestamp) {
  now >= start
}`)
	if err != nil {
		t.Fatal(err)
	}
	store := newTestStore(m)
	write := func(added tuples.Tuple) *View { return store([]tuples.Tuple{added}, nil) }
	joins := tuples.New("user:alice", "member", "team:eng")
	joins.Condition = &tuples.Condition{Name: "starting", Context: tuples.Context{"start": "2030-01-01T00:00:00Z"}}
	before, after := write(joins), write(tuples.New("team:eng#member", "can_use", "tool:s/t"))
	if !mayAffect(before, after, "user:alice") || mayAffect(before, after, "user:bob") {
		t.Error("the grant must reach alice, and not bob")
	}
}

func TestAWriteAffectsOnlyThoseBelowItsUser(t *testing.T) {
	t.Parallel()
	store := newTestStore(model.Default())
	last := store([]tuples.Tuple{
		tuples.New("user:alice", "member", "team:web"), tuples.New("team:web#member", "member", "team:eng"), tuples.New("user:bob", "member", "team:hr"),
	}, nil)
	for _, c := range []struct {
		user  string
		limit int
		want  string
	}{
		{"user:bob", 0, "[user:bob] true"},
		{"team:eng#member", 2, "[team:eng team:web user:alice] true"},
		{"team:eng#member", 1, "[] false"},
		{"user:*", 100, "[] false"},
		{"resource:fs/srv#reader", 100, "[] false"},
	} {
		next := store([]tuples.Tuple{tuples.New(c.user, "grantee", "tool:s/t")}, nil)
		if got := fmt.Sprint(next.Affected(last, "resource", c.limit)); got != c.want {
			t.Errorf("a grant to %s, within %d tuples: got %s, want %s", c.user, c.limit, got, c.want)
		}
		last = next
	}
	var many []tuples.Tuple
	for i := range maxRecent + 1 {
		many = append(many, tuples.New(fmt.Sprint("user:", i), "member", "team:hr"))
	}
	if _, known := store(many, nil).Affected(last, "resource", 1000); known {
		t.Error("more tuples than are remembered must affect everyone")
	}
}

func mayAffect(before, after *View, principal string) bool {
	names, known := after.Affected(before, "resource", 1000)
	return !known || slices.Contains(names, principal)
}
