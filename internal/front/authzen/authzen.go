// Package authzen is the door for the OpenID AuthZEN Authorization API 1.0, at OpenFGA's paths, where each store is a decision point.
// As the specification asks, a member that is not known is ignored.
package authzen

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/front/rest"
	"github.com/toolgate/toolgate/internal/service"
)

// Routes adds the endpoints to the admin port.
func Routes(m *rest.Mux) {
	const store = "POST /stores/{store}"
	rest.Route(m, store+service.EvaluationPath, service.Evaluate, readEvaluation, sendDecision)
	rest.Route(m, store+service.EvaluationsPath, service.EvaluateMany, readEvaluations, sendDecisions)
	rest.Route(m, store+service.SearchSubjectPath, service.SearchSubjects, readSearch, sendSubjects)
	rest.Route(m, store+service.SearchResourcePath, service.SearchResources, readSearch, sendResults)
	rest.Route(m, store+service.SearchActionPath, service.SearchActions, readActionSearch, sendResults)
	rest.Route(m, "GET /.well-known/authzen-configuration/{store}", service.GetDecisionPoint, rest.Lenient, rest.Reply)
}

func readEvaluation(x *rest.Exchange, in *service.EvaluationRequest) error {
	return read(x, in, &in.ModelID)
}

// readEvaluations refuses a null in the list, which would otherwise get the decision on the defaults.
func readEvaluations(x *rest.Exchange, in *service.EvaluationsRequest) error {
	body := struct {
		*service.EvaluationsRequest
		Items []*service.Evaluation `json:"evaluations"`
	}{EvaluationsRequest: in}
	if err := read(x, &body, &in.ModelID); err != nil {
		return err
	}
	for i, item := range body.Items {
		if item == nil {
			return rest.Invalid("evaluations[%d] is null: give an object, or leave it out", i)
		}
		in.Evaluations = append(in.Evaluations, *item)
	}
	return nil
}

func readSearch(x *rest.Exchange, in *service.SearchRequest) error { return read(x, in, &in.ModelID) }

// readActionSearch ignores an action, whatever its shape, since this search has no such member.
func readActionSearch(x *rest.Exchange, in *service.SearchRequest) error {
	body := struct {
		*service.SearchRequest
		Ignored jsontext.Value `json:"action"`
	}{SearchRequest: in}
	return read(x, &body, &in.ModelID)
}

// read takes the model's id from its header last, since a body of null clears all of in.
func read[In any](x *rest.Exchange, in *In, modelID *string) error {
	err := rest.Lenient(x, in)
	*modelID = x.Header.Get(service.ModelHeader)
	return err
}

// A decision has a context only if it is a denial for an error.
type decision struct {
	Decision bool `json:"decision"`
	Context  struct {
		Error failure `json:"error"`
	} `json:"context,omitzero"`
}

type failure struct {
	Status  int    `json:"status"`
	Message string `json:"message"`
}

type decisionList struct {
	// Decision answers a request that has no list. The specification has it here, and OpenFGA in the list.
	Decision    *bool      `json:"decision,omitzero"`
	Evaluations []decision `json:"evaluations"`
}

type results[T any] struct {
	Results []T `json:"results"`
	Context struct {
		Excluded []service.Entity `json:"excluded,omitempty"`
	} `json:"context,omitempty"`
}

func sendDecision(x *rest.Exchange, allowed bool) error {
	return rest.Reply(x, decision{Decision: allowed})
}

func sendDecisions(x *rest.Exchange, decisions service.Decisions) error {
	out := decisionList{Evaluations: make([]decision, len(decisions.Outcomes))}
	for i, o := range decisions.Outcomes {
		if out.Evaluations[i].Decision = o.Allowed; o.Err != nil {
			reported := x.Report(o.Err)
			out.Evaluations[i].Context.Error = failure{rest.Status(reported.Kind), reported.Message}
		}
	}
	if decisions.Single {
		out.Decision = &out.Evaluations[0].Decision
	}
	return rest.Reply(x, out)
}

func sendResults[T any](x *rest.Exchange, found []T) error {
	return rest.Reply(x, results[T]{Results: found})
}

func sendSubjects(x *rest.Exchange, subjects service.Subjects) error {
	out := results[service.Entity]{Results: subjects.Results}
	out.Context.Excluded = subjects.Excluded
	return rest.Reply(x, out)
}
