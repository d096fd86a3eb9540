package explain

import (
	"context"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// plan returns the changes to the use of tools.
func (e *Explainer) plan(ctx context.Context, change engine.Overlay) (jsonlist.List[AccessChange], error) {
	c, err := e.Compare(ctx, change, PlanOptions{})
	if err != nil {
		return nil, err
	}
	return c.Changes(ctx, Scope{Relation: "can_use", Targets: []string{"tool"}})
}

// checkChange asks two stores about each object, with its ancestry.
func checkChange(t *testing.T, before, after *engine.View, q engine.Query, objects []string) (change AccessChange) {
	t.Helper()
	for _, q.Object = range objects {
		q.Tuples = before.Model().Ancestry(q.Object)
		had, errBefore := before.Check(t.Context(), q)
		has, errAfter := after.Check(t.Context(), q)
		switch {
		case errBefore != nil || errAfter != nil:
			t.Fatal(errBefore, errAfter)
		case has && !had:
			change.Gains = append(change.Gains, q.Object)
		case had && !has:
			change.Loses = append(change.Loses, q.Object)
		}
	}
	return change
}

func toolPlan(changes []AccessChange) Plan {
	return Plan{Changes: jsonlist.Of(changes), Others: jsonlist.Of[AccessChange](nil), Warnings: jsonlist.Of[string](nil)}
}

// expand returns each subject's own gains and losses. No subject may be in two groups, and no two groups may be alike.
func expand(t *testing.T, shifts []AccessChange) map[string]AccessChange {
	t.Helper()
	bySubject, seen := map[string]AccessChange{}, map[string]bool{fmt.Sprint(AccessChange{}): true}
	for _, shift := range shifts {
		change := AccessChange{Gains: shift.Gains, Loses: shift.Loses}
		if seen[fmt.Sprint(change)] || len(shift.Users) == 0 {
			t.Errorf("the group %v is empty, or has the change of another", shift)
		}
		seen[fmt.Sprint(change)] = true
		for _, user := range shift.Users {
			if _, twice := bySubject[user]; twice {
				t.Errorf("%s is in two groups", user)
			}
			bySubject[user] = change
		}
	}
	return bySubject
}

// A firm is a seeded graph of the default model in which many callers are alike, and many nearly so.
type firm struct {
	*rand.Rand
	callers, tools []string
}

func (f firm) tuple() tuples.Tuple {
	pick := func(names ...string) string { return names[f.IntN(len(names))] }
	team, caller := fmt.Sprint("team:", f.IntN(3)), pick(f.callers...)
	for {
		var t tuples.Tuple
		switch f.IntN(10) {
		case 0, 1:
			t = tuples.New(pick(team+"#member", team+"#member", caller, "user:*"), pick("reader", "operator", "operator", "blocked"), pick("server:0", "server:1"))
		case 2, 3:
			t = tuples.New(pick(caller, caller, team+"#member", "user:*"), pick("grantee", "blocked"), pick(f.tools...))
		default:
			t = tuples.New(caller, "member", team)
		}
		if f.IntN(4) == 0 {
			t.Condition = tuples.Until(noon.Add(time.Duration(f.IntN(8)-3) * time.Hour))
		}
		if model.Default().Admits(t) == nil {
			return t
		}
	}
}

func TestGroupsExpandToEachCallersOwnChange(t *testing.T) {
	t.Parallel()
	var shared, compared int
	for seed := range uint64(60) {
		f := firm{Rand: rand.New(rand.NewPCG(seed, 0))}
		var stored []tuples.Tuple
		for i := range 40 + 40*int(seed%2) { // a server's tools are then fewer, or more, than are checked one by one
			f.callers = append(f.callers, fmt.Sprint([]string{"user:", "agent:"}[i%2], i))
			f.tools = append(f.tools, fmt.Sprintf("tool:%d/%d", i%2, i))
			server := fmt.Sprint("server:", i%2)
			stored = append(stored, tuples.New(server, "server", f.tools[i]), tuples.New(server, []string{"reads", "reads", "writes"}[i%3], f.tools[i]))
		}
		catalog := len(stored)
		for range 2 * len(f.callers) {
			stored = append(stored, f.tuple())
		}
		stored = Distinct(stored)
		var change engine.Overlay
		for range 1 + f.IntN(12) {
			change.Add = Distinct(append(change.Add, f.tuple()))
		}
		kept := slices.DeleteFunc(slices.Clone(stored), func(t tuples.Tuple) bool {
			named := func(other tuples.Tuple) bool { return other.Key == t.Key }
			if f.IntN(20) > 0 || slices.ContainsFunc(stored[:catalog], named) || slices.ContainsFunc(change.Add, named) {
				return false
			}
			change.Remove = append(change.Remove, t.Key)
			return true
		})
		before, after := viewOf(model.Default(), stored), viewOf(model.Default(), Distinct(slices.Concat(change.Add, kept)))

		e := &Explainer{Graph: graph.InMemory(before), Facts: engine.Facts{Now: noon}}
		list, err := e.plan(t.Context(), change)
		if err != nil {
			t.Fatal(err)
		}
		shifts := collect(t, list)
		planned := expand(t, shifts)
		slices.Sort(f.tools)
		for _, caller := range f.callers {
			want := checkChange(t, before, after, e.query(caller, "can_use", ""), f.tools)
			got, named := planned[caller]
			if !named && len(want.Gains)+len(want.Loses) > 0 {
				got = planned[strings.Split(caller, ":")[0]+":*"]
			}
			if fmt.Sprint(got) != fmt.Sprint(want) {
				t.Fatalf("seed %d: planned for %s %v, want %v", seed, caller, got, want)
			}
		}

		var text strings.Builder
		if err := toolPlan(shifts).Write(&text, true); err != nil {
			t.Fatal(err)
		}
		if told := readPlan(text.String()); fmt.Sprint(told) != fmt.Sprint(planned) {
			t.Fatalf("seed %d: the text is not the plan %v:\n%s", seed, shifts, &text)
		}
		shared += len(planned) - len(shifts)
		compared += strings.Count(text.String(), "the same change as")
	}
	if shared < 300 || compared < 30 {
		t.Errorf("too few cases: %d callers share a group, and %d groups are told by another", shared, compared)
	}
}

// readPlan takes a plan's text as a reviewer would.
func readPlan(text string) map[string]AccessChange {
	told := map[string]AccessChange{}
	var group []string
	for line := range strings.Lines(text) {
		words := strings.Fields(strings.NewReplacer("(", "", ")", "", ",", "", "):", "").Replace(strings.TrimSuffix(line, ":\n")))
		switch {
		case words[0] == "The" || words[0] == "Nobody's":
			continue
		case line[0] != ' ':
			group = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return !strings.Contains(word, ":") || strings.HasPrefix(word, "tool:") })
		}
		verb, last := words[len(words)-2], words[len(words)-1]
		if last == "but" {
			group = slices.DeleteFunc(group, func(caller string) bool { return caller == verb })
		}
		for _, caller := range group {
			shift := told[caller]
			with := func(list []string) []string { return slices.Sorted(slices.Values(append(slices.Clone(list), last))) }
			without := func(list []string) []string {
				return slices.DeleteFunc(slices.Clone(list), func(tool string) bool { return tool == last })
			}
			switch {
			case last == "but":
				shift = told[verb]
			case verb == "gains":
				shift.Gains = with(shift.Gains)
			case verb == "loses":
				shift.Loses = with(shift.Loses)
			case verb == "gain":
				shift.Gains = without(shift.Gains)
			case verb == "lose":
				shift.Loses = without(shift.Loses)
			}
			told[caller] = shift
		}
	}
	return told
}

func numbered(format string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprintf(format, i))
	}
	return names
}

func TestPlanInWords(t *testing.T) {
	tools := numbered("tool:fs/%02d", 13)
	var text strings.Builder
	plan := toolPlan([]AccessChange{
		{Users: append(numbered("agent:%02d", 30), "user:*"), Loses: tools},
		{Users: []string{"user:al", "user:\x1b"}, Gains: []string{"tool:db/query"}, Loses: tools[1:]},
		{Users: []string{"user:bo"}, Gains: tools[:1], Loses: tools[1:2]},
		{Users: []string{"team:temps#member"}, Gains: tools[:1]},
	})
	plan.Others = jsonlist.Of([]AccessChange{{Relation: "can_approve", Users: []string{"user:bo"}, Loses: tools}})
	plan.Warnings = jsonlist.Of([]string{"tool:fs/\x1b does not exist"})
	err := plan.Write(&text, false)
	want := "each of 30 callers (" + strings.Join(numbered("agent:%02d", 20), ", ") + " and 10 more, whom --all-callers names) and every person (user:*):\n" +
		strings.Join(numbered("  loses tool:fs/%02d\n", 13), "") +
		`each of 2 callers (user:al, user:\x1b) has the same change as agent:00, but:
  also gains tool:db/query
  does not lose tool:fs/00
user:bo gains tool:fs/00
user:bo loses tool:fs/01
anyone in team:temps#member gains tool:fs/00
` + strings.Join(numbered("user:bo loses can_approve on tool:fs/%02d\n", 13), "") +
		`The tools of 33 callers and every person and anyone in 1 team would change: 4 gained, 428 lost.
Other access would change: 0 gained, 13 lost.
warning: tool:fs/\x1b does not exist
`
	if err != nil || text.String() != want {
		t.Errorf("got %v\n%s\nwant\n%s", err, &text, want)
	}
}

// A countingGraph counts the queries put to a graph and to its overlays.
type countingGraph struct {
	graph.Graph
	queries *int
}

func (g countingGraph) Check(ctx context.Context, q engine.Query) (bool, error) {
	*g.queries++
	return g.Graph.Check(ctx, q)
}

func (g countingGraph) ListObjects(ctx context.Context, q engine.Query) (engine.Objects, error) {
	*g.queries++
	return g.Graph.ListObjects(ctx, q)
}

func (g countingGraph) With(ctx context.Context, o engine.Overlay) (graph.Graph, error) {
	next, err := g.Graph.With(ctx, o)
	return countingGraph{next, g.queries}, err
}

// oneTeam explains a team whose members have every tool of a server, and counts the queries.
func oneTeam(people, tools int) (*Explainer, *int) {
	e := onDefaultModel(slices.Concat([]string{"team:all#member operator server:big"},
		numbered("user:%04d member team:all", people), numbered("server:big server tool:big/%04d", tools))...)
	counted := countingGraph{e.Graph, new(int)}
	e.Graph = counted
	return e, counted.queries
}

func TestPlanAsksOnceForCallersWhoAreAlike(t *testing.T) {
	t.Parallel()
	e, queries := oneTeam(1000, 400)
	shifts, err := e.plan(t.Context(), engine.Overlay{Remove: []tuples.Key{{User: "team:all#member", Relation: "operator", Object: "server:big"}}})
	if err != nil {
		t.Fatal(err)
	}
	want := []AccessChange{{Users: numbered("user:%04d", 1000), Loses: numbered("tool:big/%04d", 400)}}
	if got := collect(t, shifts); !reflect.DeepEqual(got, want) || *queries > 4 {
		t.Errorf("got %d groups from %d queries, want one group of all from 4", len(got), *queries)
	}
}
