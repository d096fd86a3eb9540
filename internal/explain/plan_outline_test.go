package explain

import (
	"fmt"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/randomgraph"
	"github.com/toolgate/toolgate/tuples"
)

func TestSubjectsWhoReachTheSameJunctionsGetTheSameAnswers(t *testing.T) {
	t.Parallel()
	alike := 0
	for seed := range uint64(300) {
		g := randomgraph.New(seed, randomgraph.Options{Cycles: seed%2 == 0, Conditions: seed%4 < 2, Size: 5})
		e := &Explainer{Graph: graph.InMemory(viewOf(g.Model, g.Tuples))}
		if seed%8 < 4 {
			e.Facts.Context = g.Context // without it, some conditions cannot be evaluated
		}
		object := g.Objects[len(g.Objects)-1-int(seed%3)]
		o, err := e.newOutline(t.Context(), []string{object})
		if err != nil {
			t.Fatal(err)
		}
		answersByProfile := map[digest]string{}
		for _, user := range g.Users {
			answers := ""
			for _, relation := range g.Model.Type(typeOf(object)).Relations {
				allowed, err := e.Graph.Check(t.Context(), e.query(user, relation.Name, object))
				answers += fmt.Sprintln(relation.Name, allowed, err != nil)
			}
			profile, err := e.profile(t.Context(), user, o)
			if err != nil {
				t.Fatal(err)
			}
			if others, known := answersByProfile[profile]; known {
				if alike++; answers != others {
					t.Errorf("seed %d: on %s, %s has\n%sand another with the same profile has\n%s", seed, object, user, answers, others)
				}
			}
			answersByProfile[profile] = answers
		}
	}
	if alike < 300 {
		t.Errorf("only %d subjects were like another", alike)
	}
}

func TestPlanAsksOnceForTheTeamsOfADepartment(t *testing.T) {
	t.Parallel()
	e := onDefaultModel(slices.Concat([]string{"team:all#member operator server:s", "server:s server tool:s/t"},
		numbered("user:%[1]d member team:%[1]d", 100), numbered("team:%d#member member team:all", 100))...)
	counted := countingGraph{e.Graph, new(int)}
	e.Graph = counted
	changes, err := e.plan(t.Context(), engine.Overlay{Remove: []tuples.Key{{User: "team:all#member", Relation: "operator", Object: "server:s"}}})
	if err != nil {
		t.Fatal(err)
	}
	if got := collect(t, changes); len(got) != 1 || len(got[0].Users) != 100 || *counted.queries > 4 {
		t.Errorf("got %v from %d queries, want one group of all from 4", got, *counted.queries)
	}
}
