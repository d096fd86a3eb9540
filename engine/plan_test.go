package engine_test

import (
	"runtime"
	"testing"
	"weak"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// modelWithCondition returns a model whose one relation needs a condition named small.
func modelWithCondition(t *testing.T, declaration string) *model.Model {
	t.Helper()
	m, err := model.Parse("model\n  schema 1.1\ntype user\ntype doc\n  relations\n    define viewer: [user with small]\ncondition small" + declaration)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func graphWithCondition(others ...tuples.Tuple) *engine.Graph {
	grant := tuples.New("user:anne", "viewer", "doc:1")
	grant.Condition = &tuples.Condition{Name: "small", Context: tuples.Context{"x": 5.0}}
	return new(engine.Graph).Apply(append(others, grant), nil)
}

func anneViews(t *testing.T, v *engine.View) bool {
	t.Helper()
	allowed, err := v.Check(t.Context(), engine.Query{User: "user:anne", Relation: "viewer", Object: "doc:1"})
	if err != nil {
		t.Fatal(err)
	}
	return allowed
}

func TestModelsShareOnlyConditionsThatTheyDeclareAlike(t *testing.T) {
	g := graphWithCondition()
	allows := modelWithCondition(t, "(x: int) { x < 10 }")
	if modelWithCondition(t, "(x: int) { x < 10 }").Condition("small") != allows.Condition("small") {
		t.Error("two models compiled the same condition apart")
	}
	for _, declaration := range []string{"(x: int) { x < 3 }", "(y: int) { y < 10 }", `(x: string) { x != "" }`} {
		denies := modelWithCondition(t, declaration)
		if !anneViews(t, g.View(allows)) || anneViews(t, g.View(denies)) || !anneViews(t, g.View(allows)) {
			t.Errorf("the condition small%s is taken for another of that name", declaration)
		}
	}
}

func TestAPlanAnswersOnAnyGraph(t *testing.T) {
	m, g := modelWithCondition(t, "(x: int) { x < 10 }"), graphWithCondition()
	unrelated := graphWithCondition(tuples.New("team:a", "parent", "team:b")) // which numbers its kinds of tuples differently
	for _, plan := range []*engine.Plan{g.Plan(m), unrelated.Plan(m), new(engine.Graph).Plan(m)} {
		if !anneViews(t, g.ViewWithPlan(plan)) || anneViews(t, new(engine.Graph).ViewWithPlan(plan)) {
			t.Error("a plan gives a wrong answer")
		}
	}
}

func TestAGraphKeepsNoModelOfAPlanOrAnOverlay(t *testing.T) {
	g := graphWithCondition()
	base := g.View(modelWithCondition(t, "(x: int) { x < 3 }"))
	for name, view := range map[string]func(*model.Model) *engine.View{
		"a plan":     func(m *model.Model) *engine.View { return g.ViewWithPlan(g.Plan(m)) },
		"an overlay": func(m *model.Model) *engine.View { return base.With(engine.Overlay{Model: m}) },
	} {
		m := modelWithCondition(t, "(x: int) { x < 10 }")
		used := weak.Make(m)
		if !anneViews(t, view(m)) {
			t.Errorf("%s gives a wrong answer", name)
		}
		for range 3 { // a sync.Pool outlives two collections
			runtime.GC()
		}
		if used.Value() != nil {
			t.Errorf("the graph keeps the model of %s", name)
		}
	}
	runtime.KeepAlive(base)
}
