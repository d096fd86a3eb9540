package service

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json"
)

func (r *Request) evaluate(ctx context.Context, in *EvaluationRequest) (bool, error) {
	if err := cmp.Or(in.missing(), in.validate()); err != nil {
		return false, err
	}
	graph, err := in.graph(ctx, r)
	if err != nil {
		return false, err
	}
	return in.question().ask(ctx, graph)
}

// A Semantic says when a list of evaluations stops.
type Semantic int32

// The semantics, with the numbers that they have in OpenFGA's protos.
const (
	ExecuteAll Semantic = iota
	DenyOnFirstDeny
	PermitOnFirstPermit
)

var (
	semanticNames = []string{"execute_all", "deny_on_first_deny", "permit_on_first_permit"}
	errSemantic   = invalid("options.evaluations_semantic is not known: give execute_all, deny_on_first_deny or permit_on_first_permit")
)

// UnmarshalJSON takes a name or a number. What it does not know becomes a Semantic that the operation refuses.
func (s *Semantic) UnmarshalJSON(value []byte) error {
	var name string
	if number, err := strconv.ParseInt(string(value), 10, 32); err == nil {
		*s = Semantic(number)
	} else if string(value) != "null" {
		_ = json.Unmarshal(value, &name) // any other value has no name
		*s = Semantic(slices.Index(semanticNames, name))
	}
	return nil
}

// stopsAt counts an error as a denial.
func (s Semantic) stopsAt(o Outcome) bool {
	return s == DenyOnFirstDeny && !o.Allowed || s == PermitOnFirstPermit && o.Allowed
}

// An EvaluationsRequest holds several evaluations. Its own parts are their defaults.
type EvaluationsRequest struct {
	EvaluationRequest
	Evaluations []Evaluation `json:"evaluations"`
	Options     struct {
		Semantic Semantic `json:"evaluations_semantic"`
	} `json:"options"`
}

// Decisions answer an [EvaluationsRequest].
type Decisions struct {
	// Outcomes are in the order of the evaluations, up to the one at which they stopped. One with an error is never allowed.
	Outcomes []Outcome
	// Single is set if the request had no list, and so was itself the one evaluation.
	Single bool
}

// withDefaults takes each part that e lacks, whole, from the defaults.
func (e Evaluation) withDefaults(defaults Evaluation) Evaluation {
	e.Subject, e.Action, e.Resource = cmp.Or(e.Subject, defaults.Subject), cmp.Or(e.Action, defaults.Action), cmp.Or(e.Resource, defaults.Resource)
	if e.Context == nil {
		e.Context = defaults.Context
	}
	return e
}

// items returns the evaluations with their defaults, or the fault for which all of them are refused.
// As in OpenFGA, a missing part is such a fault under ExecuteAll, and otherwise fails only its own evaluation.
func (in *EvaluationsRequest) items() ([]Evaluation, error) {
	semantic, most := in.Options.Semantic, maxInOrder
	if semantic == ExecuteAll {
		most = maxBatch
	}
	if semantic < ExecuteAll || semantic > PermitOnFirstPermit {
		return nil, errSemantic
	}
	if len(in.Evaluations) > most {
		return nil, invalid("%s takes at most %d evaluations, and this has %d: send them in parts", semanticNames[semantic], most, len(in.Evaluations))
	}
	if err := in.validate(); err != nil {
		return nil, err
	}
	items, size := make([]Evaluation, len(in.Evaluations)), 0
	for i, given := range in.Evaluations {
		item, err := given.withDefaults(in.Evaluation), given.validate()
		if err == nil && semantic == ExecuteAll {
			err = item.missing()
		}
		if err != nil {
			return nil, ArgumentError{refuse(public(err).Code, "evaluations[%d]: %v", i, err)}
		}
		if size += item.factsSize(); size > maxFactsSize {
			return nil, invalid("with the defaults counted for each, the evaluations' properties and contexts pass %d MiB: send them in parts", maxFactsSize>>20)
		}
		items[i] = item
	}
	return items, nil
}

// evaluateMany asks every question of one graph, as [Request.batchCheck] does.
func (r *Request) evaluateMany(ctx context.Context, in *EvaluationsRequest) (out Decisions, _ error) {
	items, err := in.items()
	if err != nil {
		return out, err
	}
	if len(items) == 0 {
		allowed, err := r.evaluate(ctx, &in.EvaluationRequest)
		return Decisions{Outcomes: []Outcome{{Allowed: allowed}}, Single: true}, err
	}
	// Under the semantics that stop early, OpenFGA reports a missing model in each evaluation.
	semantic := in.Options.Semantic
	graph, noGraph := in.graph(ctx, r)
	if noGraph != nil && (semantic == ExecuteAll || public(noGraph).Kind != Invalid || !ulidPattern.MatchString(r.Target.Store)) {
		return out, noGraph
	}
	for _, item := range items {
		outcome := Outcome{Err: cmp.Or(item.missing(), noGraph)}
		if outcome.Err == nil {
			allowed, err := item.question().ask(ctx, graph)
			outcome = Outcome{allowed && err == nil, err}
		}
		if out.Outcomes = append(out.Outcomes, outcome); semantic.stopsAt(outcome) || ctx.Err() != nil {
			break
		}
	}
	return out, ctx.Err()
}
