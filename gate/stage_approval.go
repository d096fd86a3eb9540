package gate

import (
	"context"
	"slices"

	"github.com/toolgate/toolgate/gate/approval"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/tuples"
)

const errGrantLost = decision.Refusal("a grant that this call began with has ended: start the call again")

// useAnswers is the approval stage. An owner must have allowed a call that lacks grants, and an approver one that a rule asks that for.
// It returns the answers that it has used up, or else the first request that has none yet.
func (r *Request) useAnswers(ctx context.Context, d *draft, missing []tuples.Key) (used []*approval.Request, pending *approval.Request, step decision.Step, err error) {
	ruled := slices.ContainsFunc(d.rules, func(each *rule.Rule) bool { return each.Approval.Required() })
	switch {
	case r.Denied != nil:
		return nil, nil, step, r.Denied.Denial()
	case r.Continues != "" && !approval.Includes(r.GrantedOnce, missing):
		return nil, nil, step, errGrantLost
	case r.Continues != "" || !ruled && len(missing) == 0:
		return nil, nil, decision.Step{Detail: "none is needed"}, nil
	case r.DryRun:
		return nil, nil, decision.Step{Undecided: true, Detail: "the call would wait for a person with can_approve"}, nil
	}
	if err := r.Gate.parts.Audit.Health(); err != nil { // the call could not run, and its answers could not be put back
		return nil, nil, step, unrecorded(err)
	}
	wanted, err := r.requestsFor(d, missing, ruled)
	if err == nil {
		used, pending, err = r.Gate.Approvals.Use(ctx, r.newCall(d.ID, d.Item, d.args), wanted, r.Awaited)
	}
	return used, pending, step, err
}

// requestsFor returns the requests that a call needs answered, in the order in which people are asked.
func (r *Request) requestsFor(d *draft, missing []tuples.Key, ruled bool) (wanted []*approval.Request, _ error) {
	call := r.newCall(d.ID, d.Item, d.args)
	if len(missing) > 0 {
		request, err := approval.NewForCall(call, missing)
		if err != nil {
			return nil, err
		}
		wanted = append(wanted, request)
	}
	if !ruled {
		return wanted, nil
	}
	request, err := approval.NewForApproval(call, slices.ContainsFunc(d.rules, func(each *rule.Rule) bool { return each.Approval.ByOther() }))
	return append(wanted, request), err
}

// A HeldCall has passed every stage but the last, and waits for a person. Nothing is recorded for it yet.
// Once its request is answered, decide on it again with a new [Request] that has Awaited set. Otherwise call Deny.
type HeldCall struct {
	Pending *approval.Request

	request *Request
	draft   *draft
}

// Deny ends the wait, and records the decision.
func (h *HeldCall) Deny(stage decision.Stage, err error) *decision.Decision {
	h.draft.deny(stage, err)
	h.draft.request, h.draft.pending = h.Pending.ID, stage == decision.Approval
	return h.request.record(h.draft, false)
}

// DenyAsPending is Deny that tells the caller how the request can still be answered.
func (h *HeldCall) DenyAsPending() *decision.Decision {
	return h.Deny(decision.Approval, h.request.Gate.Approvals.Pending(h.Pending))
}

// recordAllowed records a call that has passed, with the answers that it used up and the grants that those stand in for.
func (r *Request) recordAllowed(ctx context.Context, d *draft, answers []*approval.Request, missing []tuples.Key) *decision.Decision {
	if d.GrantedOnce = missing; len(answers) == 0 {
		if r.record(d, true).Allowed && r.Awaited != nil {
			r.setAwaitedDecision(ctx, d.ID)
			d.Restore = func(ctx context.Context) { r.setAwaitedDecision(ctx, "") }
		}
		return &d.Decision
	}
	d.approver = answers[len(answers)-1].By
	d.Restore = func(ctx context.Context) {
		if err := r.Gate.Approvals.Restore(context.WithoutCancel(ctx), r.Caller, answers); err != nil {
			r.Gate.parts.Log.Warn("a call was not sent, and its approval cannot be put back", "id", answers[0].ID, "error", err)
		}
	}
	if !r.record(d, true).Allowed {
		d.Restore(ctx)
	}
	return &d.Decision
}

// setAwaitedDecision lets the owner who granted a held call's request see that it ran. The call does not depend on that.
func (r *Request) setAwaitedDecision(ctx context.Context, id string) {
	if err := r.Gate.Approvals.SetDecision(context.WithoutCancel(ctx), r.Caller, r.Awaited.ID, id); err != nil {
		r.Gate.parts.Log.Warn("cannot store whether a request's call ran", "id", r.Awaited.ID, "error", err)
	}
}
