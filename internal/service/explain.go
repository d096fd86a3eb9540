package service

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/explain"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/review"
	"github.com/toolgate/toolgate/tuples"
)

// A GraphQuestion asks why a check is answered as it is or, without a user, who would pass it.
type GraphQuestion struct {
	tuples.Key
	Context tuples.Context `json:"context,omitempty"`
	All     bool           `json:"all,omitzero"`
	// At, unless zero, is the moment to answer for.
	At time.Time `json:"at,omitzero"`
}

// Explainer returns what answers the question on a graph. The time is the question's or the present, unless the context gives one.
func (q *GraphQuestion) Explainer(graph authz.Graph, remote bool) *explain.Explainer {
	facts := engine.Facts{Now: time.Now(), Context: q.Context}
	if !q.At.IsZero() {
		facts.Now = q.At
	}
	if text, given := q.Context["now"].(string); given {
		facts.Now, _ = time.Parse(time.RFC3339, text) // if zero, the condition gets the text and reports it
	}
	return &explain.Explainer{Graph: graph, Facts: facts, Remote: remote}
}

func (r *Request) whyRelation(ctx context.Context, q *GraphQuestion) (*explain.Answer, error) {
	e, err := r.explainer(ctx, q)
	if err != nil {
		return nil, err
	}
	answer, err := e.Why(ctx, q.Key, q.All)
	if err != nil {
		return nil, err
	}
	return answer, r.attribute(ctx, r.Target.Store, q.At, answer)
}

func (r *Request) who(ctx context.Context, q *GraphQuestion) (*explain.Holders, error) {
	e, err := r.explainer(ctx, q)
	if err != nil {
		return nil, err
	}
	e.LoginTeams = r.Target.Store == r.service.Store.ID() && r.setup.Config.LoginsFillTeams()
	return e.Who(ctx, q.Relation, q.Object)
}

func (r *Request) explainer(ctx context.Context, q *GraphQuestion) (*explain.Explainer, error) {
	if err := r.checkOwns(q.Object); err != nil {
		return nil, err
	}
	graph, err := r.graphAt(ctx, q.At)
	if err != nil || r.Target.Store != r.service.Store.ID() {
		return q.Explainer(graph, false), err
	}
	return q.Explainer(r.withoutOthersNames(graph), r.setup.Config.OpenFGA != nil).About(q.Object), nil
}

func (r *Request) whyCall(ctx context.Context, q *review.Question) (*review.Verdict, error) {
	if err := r.checkOwns(tuples.Server(q.Server)); err != nil {
		return nil, err
	}
	return askWhy(ctx, r, review.Reviewer.Why, *q)
}

func (r *Request) whyDecision(ctx context.Context, _ *None) (*review.Verdict, error) {
	if err := r.checkSeesDecision(ctx); err != nil {
		return nil, err
	}
	return askWhy(ctx, r, review.Reviewer.Decision, r.Target.ID)
}

func (r *Request) matrix(ctx context.Context, q *review.MatrixQuestion) (*review.Matrix, error) {
	return ask(ctx, r, review.Reviewer.Matrix, *q)
}

func (r *Request) unused(ctx context.Context, p *review.Period) (*review.Unused, error) {
	return ask(ctx, r, review.Reviewer.Unused, *p)
}

func (r *Request) plan(ctx context.Context, p *review.Proposal) (review.Plan, error) {
	if err := checkModelMembers(p.Model); err != nil {
		return review.Plan{}, err
	}
	var owns func(object string) bool
	if r.owner != nil {
		if p.Model != nil {
			return review.Plan{}, fmt.Errorf("%w: a model covers every server, so an owner plans only tuples", owner.ErrForbidden)
		}
		if _, err := r.tupleAuthor(func() []tuples.Key { return append(tuples.Keys(p.Write), p.Delete...) }); err != nil {
			return review.Plan{}, err
		}
		owns = r.owner.Owns
	}
	return ask(ctx, r, func(reviewer review.Reviewer, ctx context.Context, p *review.Proposal) (review.Plan, error) {
		return reviewer.Plan(ctx, p, owns)
	}, p)
}

// ask puts a question to a reviewer that has the request's view and config.
func ask[Q, A any](ctx context.Context, r *Request, method func(review.Reviewer, context.Context, Q) (A, error), q Q) (none A, _ error) {
	view, err := r.view(ctx)
	if err != nil {
		return none, err
	}
	if r.owner != nil {
		view = new(*view)
		view.Graph = r.withoutOthersNames(view.Graph)
	}
	return method(review.Reviewer{Gate: r.setup.Gate, View: view, Identity: r.setup.Identity, Audit: r.service.Audit, ViewAt: r.viewAt, Sees: r.sees()}, ctx, q)
}
