package engine

import (
	"fmt"
	"slices"

	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A View is a graph, a model, and any overlays. It is safe for concurrent use.
type View struct {
	contents *contents
	plan     *plan
	budget   int
}

// View reads the graph through a model. It is cheap after the first time for that model.
func (g *Graph) View(m *model.Model) *View {
	if g.schema == nil {
		g = g.rebuilt()
	}
	return &View{contents: &g.contents, plan: g.schema.plan(m), budget: maxSteps}
}

// A Plan is a model compiled for one graph and all that descend from it. It holds no tuples.
type Plan struct{ plan *plan }

// Model returns the plan's model.
func (p *Plan) Model() *model.Model { return p.plan.model }

// Plan compiles a model. Unlike [Graph.View] it keeps nothing, so a caller with many models decides which stay in memory.
func (g *Graph) Plan(m *model.Model) *Plan {
	if g.schema == nil {
		g = g.rebuilt()
	}
	return &Plan{compile(m, g.schema)}
}

// ViewWithPlan is [Graph.View] for a model that is already compiled. A plan for an unrelated graph is compiled again.
func (g *Graph) ViewWithPlan(p *Plan) *View {
	if p.plan.schema != g.schema {
		return g.View(p.Model())
	}
	return &View{contents: &g.contents, plan: p.plan, budget: maxSteps}
}

// Model returns the view's model.
func (v *View) Model() *model.Model { return v.plan.model }

// An Overlay is a change that only one View sees.
type Overlay struct {
	Add    []tuples.Tuple
	Remove []tuples.Key
	Model  *model.Model // nil keeps the model
}

// With returns the view as it would be after the overlay.
func (v *View) With(o Overlay) *View {
	next := *v
	if o.Model != nil && o.Model != v.Model() {
		next.plan = compile(o.Model, v.contents.schema)
	}
	if len(o.Add)+len(o.Remove) > 0 {
		d := v.contents.branch()
		d.change(o.Add, o.Remove)
		next.contents = d.overlay()
	}
	return &next
}

// withContextual returns the view's contents with a query's contextual tuples.
func (v *View) withContextual(contextual []tuples.Tuple) (*contents, error) {
	if len(contextual) == 0 {
		return v.contents, nil
	}
	d := v.contents.branch()
	d.edits = make([]edit, 0, len(contextual))
	for _, t := range contextual {
		if err := v.plan.model.Admits(t); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrInvalidTuple, err)
		}
		d.put(t.Key, encodeCondition(t.Condition))
	}
	d.keepShadowed()
	return d.overlay(), nil
}

// branch starts a draft that leaves c's names alone, so that any number may exist at once.
func (c *contents) branch() *draft {
	return &draft{contents: contents{c.schema, c.names.layer(), c.conditions.layer(), c.byObject, c.byUser}}
}

// overlay ends the draft by laying its edits over the pages.
func (d *draft) overlay() *contents {
	d.edits = sortEdits(d.edits, d.names.count())
	d.byObject = d.byObject.layered(d.edits)
	d.byUser = d.byUser.layered(d.reversed())
	d.edits = nil
	return &d.contents
}

// keepShadowed gives each edited edge the conditions of all tuples with its key, the stored one last:
// a contextual tuple hides the others from a direct lookup only.
func (d *draft) keepShadowed() {
	sortStably(d.edits)
	var all []conditionID
	for i := range d.edits {
		e := &d.edits[i]
		if !slices.Contains(all, e.condition) {
			all = append(all, e.condition)
		}
		if i+1 < len(d.edits) && d.edits[i+1].at == e.at && d.edits[i+1].key() == e.key() {
			continue
		}
		if stored, found := d.byObject.list(e.at).find(e.kind, e.peer); found && !slices.Contains(all, stored.condition) {
			all = append(all, stored.condition)
		}
		if len(all) > 1 {
			e.condition = d.conditions.join(all)
		}
		all = all[:0]
	}
}
