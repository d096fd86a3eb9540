package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

// A Scope is the part of a query that says which model to ask, and how fresh a graph.
type Scope struct {
	ModelID     string      `json:"authorization_model_id"`
	Consistency Consistency `json:"consistency"`
}

// Facts are what a client adds to a query. The time is among them only if it says so: the API has no clock.
type Facts struct {
	Contextual struct {
		Tuples []tuples.Tuple `json:"tuple_keys"`
	} `json:"contextual_tuples"`
	Context tuples.Context `json:"context"`
}

// A Question is one tuple to check, with its facts.
type Question struct {
	Key *tuples.Key `json:"tuple_key"`
	Facts
}

func (f *Facts) query(user, relation, object string) engine.Query {
	return engine.Query{User: user, Relation: relation, Object: object, Facts: engine.Facts{Context: f.Context, Tuples: f.Contextual.Tuples}}
}

func (q *Question) validate() error {
	if q.Key == nil {
		return refuse("tuple_key_value_not_specified", "tuple_key is missing: give the user, relation and object in it")
	}
	return validateContextual(q.Contextual.Tuples)
}

// A CheckRequest asks whether a user has a relation on an object. Expand takes it too, and ignores the user.
type CheckRequest struct {
	Scope
	Question
}

var errControl = invalid("context holds a control character: remove it")

func (r *Request) check(ctx context.Context, in *CheckRequest) (bool, error) {
	if err := in.validate(); err != nil {
		return false, err
	}
	graph, err := r.graph(ctx, in.ModelID, in.Consistency)
	if err != nil {
		return false, err
	}
	return in.ask(ctx, graph)
}

func (q *Question) ask(ctx context.Context, graph authz.Graph) (bool, error) {
	if hasControl(map[string]any(q.Context)) {
		return false, errControl
	}
	return graph.Check(ctx, q.query(q.Key.User, q.Key.Relation, q.Key.Object))
}

func (r *Request) expand(ctx context.Context, in *CheckRequest) (out Expansion, _ error) {
	if err := in.validate(); err != nil {
		return out, err
	}
	graph, err := r.graph(ctx, in.ModelID, in.Consistency)
	if err != nil {
		return out, err
	}
	if in.Key.Object == "" || in.Key.Relation == "" {
		return out, refuse("invalid_expand_input", "give both an object and a relation in tuple_key")
	}
	tree, err := graph.Expand(ctx, in.query("", in.Key.Relation, in.Key.Object))
	if err != nil {
		return out, cmp.Or(contextualFault(graph.Model(), in.Contextual.Tuples), err)
	}
	return Expansion{in.Key.Object + "#" + in.Key.Relation, tree}, nil
}

// An Expansion is one level of a userset's tree.
type Expansion struct {
	Userset string
	Tree    engine.Tree
}

// A BatchRequest holds several checks.
type BatchRequest struct {
	Scope
	Checks []BatchQuestion `json:"checks"`
}

// A BatchQuestion is one check of a batch. Its ID names its answer.
type BatchQuestion struct {
	ID string `json:"correlation_id"`
	Question
}

// An Outcome is the answer to one check of a batch, unless it has an error.
type Outcome struct {
	Allowed bool
	Err     error
}

// batchCheck asks every question of one graph, so that no write falls between two of its answers.
func (r *Request) batchCheck(ctx context.Context, in *BatchRequest) (out map[string]Outcome, _ error) {
	if len(in.Checks) == 0 || len(in.Checks) > maxBatch {
		return out, invalid("a batch takes from 1 to %d checks, and this has %d", maxBatch, len(in.Checks))
	}
	out = make(map[string]Outcome, len(in.Checks))
	for i := range in.Checks {
		check := &in.Checks[i]
		if err := check.validate(); err != nil {
			return out, err
		}
		if err := validateWholeKey(*check.Key); err != nil {
			return out, err
		}
		if out[check.ID] = (Outcome{}); len(out) <= i || !validCorrelation(check.ID) {
			return out, invalid("correlation_id is %.40q: give each check its own, of 1 to 36 letters, digits, - and _", check.ID)
		}
	}
	graph, err := r.graph(ctx, in.ModelID, in.Consistency)
	if err != nil {
		return out, err
	}
	for i := range in.Checks {
		allowed, err := in.Checks[i].ask(ctx, graph)
		out[in.Checks[i].ID] = Outcome{allowed, err}
	}
	return out, nil
}

func validCorrelation(id string) bool {
	other := func(r rune) bool {
		return r != '-' && r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	}
	return id != "" && len(id) <= 36 && !strings.ContainsFunc(id, other)
}
