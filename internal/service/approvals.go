package service

import (
	"context"
	"time"

	"github.com/toolgate/toolgate/gate/approval"
)

// An ApprovalQuery says how much of each request to list.
type ApprovalQuery struct {
	// Brief fills the list's Brief in place of its Approvals, for a reader who asks often.
	Brief bool
}

// A BriefApproval names a request that waits.
type BriefApproval struct {
	ID      string    `json:"id"`
	Summary string    `json:"summary"`
	Created time.Time `json:"created"`
}

// An ApprovalList is what waits for a person, oldest first.
type ApprovalList struct {
	Approvals []*approval.Question `json:"approvals"`
	Brief     []BriefApproval      `json:"brief,omitempty"`
	// MayAnswer is false if the caller can answer no request, whatever waits.
	MayAnswer bool `json:"may_answer"`
}

// An ApprovalAnswer is a person's decision on a request.
type ApprovalAnswer struct {
	Allow *bool `json:"allow"`
	// Always or Expires has the request's grants written. With neither, a call runs once, and a person gets what they asked for.
	Always  bool      `json:"always,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
	// Reason is passed on to the agent with a denial.
	Reason string `json:"reason,omitempty"`
}

func (r *Request) listApprovals(ctx context.Context, in *ApprovalQuery) (list ApprovalList, _ error) {
	view, err := r.view(ctx)
	if err != nil {
		return list, err
	}
	person := r.Caller.Principal
	if Auditors.Allows(r.Caller) {
		person = ""
	}
	if list.Approvals, err = r.setup.Gate.Approvals.Waiting(ctx, view, person); err != nil {
		return list, err
	}
	if in.Brief {
		for _, q := range list.Approvals {
			list.Brief = append(list.Brief, BriefApproval{q.ID, q.Summary, q.Created})
		}
		list.Approvals = nil
	}
	if r.Caller.Person {
		list.MayAnswer, err = approval.MayAnswerAny(ctx, view, r.Caller.Principal)
	}
	return list, err
}

func (r *Request) getApproval(ctx context.Context, _ *None) (*approval.Status, error) {
	view, err := r.view(ctx)
	if err != nil {
		return nil, err
	}
	return r.setup.Gate.Approvals.Status(ctx, view, r.Caller, Auditors.Allows(r.Caller), r.Target.ID)
}

func (r *Request) answerApproval(ctx context.Context, in *ApprovalAnswer) (*approval.Outcome, error) {
	switch expires := !in.Expires.IsZero(); {
	case in.Allow == nil:
		return nil, invalid(`say "allow": true or "allow": false`)
	case len(in.Reason) > approval.MaxReason:
		return nil, invalid("the reason is longer than %d bytes: shorten it", approval.MaxReason)
	case !*in.Allow && (in.Always || expires):
		return nil, invalid("a denial is for one request, so it takes neither always nor expires: to refuse for good, write a block")
	case in.Always && expires:
		return nil, invalid("always and expires contradict each other: give one")
	case expires && !in.Expires.After(time.Now()):
		return nil, invalid("the grant would have expired already: give a time in the future")
	}
	if err := r.checkGroups(ctx); err != nil {
		return nil, err
	}
	answer := approval.Answer{Allow: *in.Allow, Always: in.Always, Expires: in.Expires, Reason: in.Reason}
	return r.setup.Gate.Approvals.Answer(ctx, r.Caller, r.author(), r.Target.ID, answer)
}
