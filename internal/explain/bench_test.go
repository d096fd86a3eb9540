package explain

import (
	"io"
	"slices"
	"testing"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/internal/workload"
	"github.com/toolgate/toolgate/tuples"
)

func BenchmarkCompany(b *testing.B) {
	company := workload.Company()
	queries := company.Checks(1, 1, 1000)
	e := &Explainer{Graph: graph.InMemory(viewOf(company.Model, slices.Collect(company.Tuples(1, 1)))), Facts: queries[0].Facts}
	for name, ask := range map[string]func(tuples.Key) error{
		"why": func(q tuples.Key) error { _, err := e.Why(b.Context(), q, false); return err },
		"who": func(q tuples.Key) error {
			holders, err := e.Who(b.Context(), q.Relation, q.Object)
			if err != nil {
				return err
			}
			return jsonlist.Write(io.Discard, holders)
		},
		"plan": func(q tuples.Key) error {
			shifts, err := e.plan(b.Context(), engine.Overlay{Add: []tuples.Tuple{tuples.New("team:team-5#member", "grantee", q.Object)}})
			if err != nil {
				return err
			}
			return jsonlist.Write(io.Discard, shifts)
		},
	} {
		b.Run(name, func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				q := queries[i%len(queries)]
				if err := ask(tuples.Key{User: q.User, Relation: q.Relation, Object: q.Object}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
