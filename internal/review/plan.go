package review

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/jsonlist"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A Proposal is a change to the gate's store that is not made.
type Proposal struct {
	Write  []tuples.Tuple `json:"write,omitempty"`
	Delete []tuples.Key   `json:"delete,omitempty"`
	// Model is a new model, as JSON.
	Model jsontext.Value `json:"model,omitzero"`
}

// A Plan says who would gain and lose what.
type Plan = explain.Plan

// Plan works out a proposal's effect. Unless owns is nil, it shows only the objects that owns accepts.
func (r Reviewer) Plan(ctx context.Context, p *Proposal, owns func(object string) bool) (Plan, error) {
	request, err := r.dryRunAs("agent:any", Headers{})
	if err != nil {
		return Plan{}, err
	}
	change, m := engine.Overlay{Add: p.Write, Remove: p.Delete}, request.View.Model()
	if p.Model != nil {
		if m, err = model.FromJSON(p.Model); err != nil {
			return Plan{}, err
		}
		if change.Model = m; m.Relation("tool", "can_use") == nil {
			return Plan{}, fmt.Errorf("%w: the model lacks tool#can_use, so the gate would refuse it: define that relation", ErrQuestion)
		}
	}
	for _, t := range p.Write {
		if err := m.Admits(t); err != nil {
			return Plan{}, fmt.Errorf("%w: %s: %w", ErrQuestion, t, err)
		}
	}
	if err := ledger.ValidateChange(authz.Change{Writes: p.Write}, true, m); err != nil { // such as a glob, which a write refuses
		return Plan{}, err
	}
	comparison, err := r.explainer(request).Compare(ctx, change, explain.PlanOptions{Shown: owns, GuardDepth: r.guardDepth})
	if err != nil {
		return Plan{}, err
	}
	changes, err := comparison.Changes(ctx, explain.Scope{Relation: "can_use", Targets: []string{"tool"}})
	if err != nil {
		return Plan{}, err
	}
	warnings, err := r.unknownObjects(ctx, request, m, p.Write)
	if err != nil {
		return Plan{}, err
	}
	warnings = append(warnings, alreadyExpired(p.Write, request.Now)...)
	scopes := r.otherScopes(request.View.Model(), m)
	lists := make([]jsonlist.List[explain.AccessChange], len(scopes))
	for i, scope := range scopes {
		if lists[i], err = comparison.Changes(ctx, scope); errors.Is(err, engine.ErrCondition) {
			lists[i] = jsonlist.Of[explain.AccessChange](nil)
			warnings = append(warnings, "changes to "+scope.Relation+" are not shown, since they depend on a condition that needs a request's context")
		} else if err != nil {
			return Plan{}, err
		}
	}
	if comparison.HidChanges() {
		warnings = append(warnings, "this also changes access to what you do not own, which is not shown")
	}
	others := func(yield func(explain.AccessChange, error) bool) {
		for i, list := range lists {
			for change, err := range list {
				if change.Relation = scopes[i].Relation; !yield(change, err) || err != nil {
					return
				}
			}
		}
	}
	return Plan{Changes: changes, Others: others, Warnings: jsonlist.Of(warnings)}, nil
}

func (r Reviewer) guardDepth(object, relation string) int {
	if paths := r.Gate.Paths(tuples.ServerOf(object)); paths != nil {
		return paths.GuardDepth(object, relation)
	}
	return 0
}

// otherScopes returns, by relation, all that gives access besides the use of tools: the models' permissions, and what the rules ask about.
func (r Reviewer) otherScopes(models ...*model.Model) (scopes []explain.Scope) {
	targets, needed := map[string][]string{}, map[string]bool{}
	for _, server := range r.Gate.Config.Servers {
		for _, rule := range server.Rules {
			for _, check := range rule.Checks {
				needed[check.Needs] = true
			}
			if unless := rule.Unless; unless != nil {
				targets[unless.Relation] = append(targets[unless.Relation], unless.Object)
			}
		}
	}
	for _, m := range models {
		isPermission := m.Permissions()
		for _, relation := range m.Relations {
			typ := relation.Type.Name
			if relation != m.Relation("tool", "can_use") && (isPermission(relation) || needed[relation.Name] || slices.Contains(checkedRelations[typ], relation.Name)) {
				targets[relation.Name] = append(targets[relation.Name], typ)
			}
		}
	}
	for _, relation := range slices.Sorted(maps.Keys(targets)) {
		slices.Sort(targets[relation])
		scopes = append(scopes, explain.Scope{Relation: relation, Targets: slices.Compact(targets[relation])})
	}
	return scopes
}
