package explain

import (
	"maps"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/randomgraph"
)

func TestATableThatReadsEachRowsTuplesEqualsOneThatReadsAll(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		g := randomgraph.New(seed, randomgraph.Options{Cycles: seed%2 == 0, Conditions: seed%4 < 2})
		inMemory, sites := graph.InMemory(viewOf(g.Model, g.Tuples)), g.Sites()
		site := sites[len(sites)-1]
		var tables [2]*Table
		var open [2][]string
		for i, each := range []graph.Graph{inMemory, struct{ graph.Graph }{inMemory}} {
			var err error
			if tables[i], err = (&Explainer{Graph: each, Facts: engine.Facts{Context: g.Context}}).Table(t.Context(), site.Relation, []string{site.Object}); err == nil {
				open[i], err = tables[i].OpenGroups(t.Context())
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if !slices.Equal(open[0], open[1]) {
			t.Errorf("seed %d: the open groups are %v, want %v", seed, open[0], open[1])
		}
		for _, subject := range g.Subjects() {
			got, _ := tables[0].Row(t.Context(), subject)
			if want, _ := tables[1].Row(t.Context(), subject); !maps.Equal(got, want) {
				t.Errorf("seed %d: %s has %v, want %v", seed, subject, got, want)
			}
		}
	}
}
