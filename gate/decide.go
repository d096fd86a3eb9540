// This file has the whole decision: the stages of a call, a list, a prompt, a resource, a connection and a file, in their order.

package gate

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/wire"
)

// CallOrHold decides on a tool call, and records the decision. If it is allowed, forward the call and then use [Request.Finish].
// A call that only lacks a person's answer is held instead.
// Here and below, an empty server means the endpoint /mcp, where a name holds its server, as in fs__read_file.
func (r *Request) CallOrHold(ctx context.Context, server, name string, args jsontext.Value) (*decision.Decision, *HeldCall) {
	d := r.newDraft(wire.CallTool, args)
	missing, permitted := r.permitsIfGranted(ctx, d, server, name)
	if !permitted {
		return r.record(d, false), nil
	}
	step, err := r.chargeRate(d.rules)
	if !d.pass(decision.Rate, step, err) {
		return r.record(d, false), nil
	}
	answers, pending, step, err := r.useAnswers(ctx, d, missing)
	if !d.pass(decision.Approval, step, err) {
		return r.record(d, false), nil
	}
	if pending != nil {
		return nil, &HeldCall{pending, r, d}
	}
	return r.recordAllowed(ctx, d, answers, missing), nil
}

// Call is [Request.CallOrHold] for a caller who does not wait.
func (r *Request) Call(ctx context.Context, server, name string, args jsontext.Value) *decision.Decision {
	d, held := r.CallOrHold(ctx, server, name, args)
	if held != nil {
		return held.DenyAsPending()
	}
	return d
}

// permits runs the stages of a call that consume no rate and no approval, and so can run again and again.
func (r *Request) permits(ctx context.Context, d *draft, server, name string) bool {
	var step decision.Step
	var err error
	if d.Item, d.Target, step, err = r.canUse(ctx, catalog.Tools, server, name); !d.pass(decision.CanUse, step, err) {
		return false
	}
	if d.Item.Stored && !r.DryRun { // the server may have changed the tool since
		return d.pass(decision.Upstream, step, errUnreached(d.Item.Server))
	}
	call := r.newCall(d.ID, d.Item, d.args)
	if step, err = r.servesIntent(ctx, call); !d.pass(decision.Intent, step, err) {
		return false
	}
	if d.rules, d.Objects, step, err = r.checkArguments(ctx, call); !d.pass(decision.Arguments, step, err) {
		return false
	}
	added, step, err := askPolicies(ctx, call, d.rules, d.Objects)
	d.Obligations = obligationsOf(d.rules).Join(added)
	return d.pass(decision.Policy, step, err)
}

// pass takes what a stage returned, and reports whether the request may go on. Any error is a denial.
func (d *draft) pass(stage decision.Stage, step decision.Step, err error) bool {
	if err != nil {
		step.Detail = d.deny(stage, err)
	}
	if d.dryRun {
		step.Stage, step.Passed = stage, err == nil && !step.Undecided
		d.Steps = append(d.Steps, step)
	}
	return err == nil
}

// List decides what the caller may see, and records that.
func (r *Request) List(ctx context.Context, kind catalog.Kind, server string) (Listing, error) {
	return r.list(ctx, kind, server, r.Catalog.Items(kind, server))
}

// ListAmong is [Request.List] for only some of the tools in the request's catalog.
func (r *Request) ListAmong(ctx context.Context, tools []*catalog.Item) (Listing, error) {
	return r.list(ctx, catalog.Tools, "", tools)
}

func (r *Request) list(ctx context.Context, kind catalog.Kind, server string, items []*catalog.Item) (Listing, error) {
	d := r.newDraft(listMethods[kind], nil)
	listing, err := r.listUsable(ctx, kind, items)
	if err == nil && kind == catalog.Resources {
		listing, err = r.withPages(ctx, listing, server)
	}
	if !d.pass(decision.CanUse, decision.Step{}, err) {
		return answerList(r.record(d, false), listing, err)
	}
	listing, d.Reason, err = r.listServingIntent(ctx, listing)
	d.listed = len(listing.Items)
	return answerList(r.record(d, d.pass(decision.Intent, decision.Step{}, err)), listing, err)
}

// Prompt decides on getting or completing a prompt, and records the decision.
func (r *Request) Prompt(ctx context.Context, method, server, name string, args jsontext.Value) *decision.Decision {
	d := r.newDraft(method, args)
	var step decision.Step
	var err error
	if d.Item, d.Target, step, err = r.canUse(ctx, catalog.Prompts, server, name); !d.pass(decision.CanUse, step, err) {
		return r.record(d, false)
	}
	if err = r.checkOwnFiles(ctx, d.Item.Server, args); !d.pass(decision.Arguments, decision.Step{}, err) {
		return r.record(d, false)
	}
	d.Obligations, err = r.ServerObligations(ctx, d.Item.Server)
	return r.record(d, d.pass(decision.Obligations, decision.Step{}, err))
}

// Resource decides on reading, watching or completing a server's resource or template, and records the decision.
func (r *Request) Resource(ctx context.Context, method, server, uri string) *decision.Decision {
	d := r.newDraft(method, nil)
	var step decision.Step
	var err error
	if d.Target, d.Objects, step, err = r.canRead(ctx, method, server, uri); !d.pass(decision.CanUse, step, err) {
		return r.record(d, false)
	}
	d.Obligations, err = r.ServerObligations(ctx, server)
	return r.record(d, d.pass(decision.Obligations, decision.Step{}, err))
}

// Connect decides on a connection from a server's sandbox, and records the decision. Ask before the name is resolved, so that
// a refused one is never looked up, and again with its addresses. mappingOnly is for a process that runs for no one caller.
func (r *Request) Connect(ctx context.Context, server string, to arguments.Destination, mappingOnly bool) *decision.Decision {
	d := r.newDraft(audit.ConnectMethod, nil)
	var step decision.Step
	var err error
	d.Target, d.Objects, step, err = r.canReach(ctx, server, to, mappingOnly)
	return r.record(d, d.pass(decision.CanReach, step, err))
}

// Run decides whether a program may start in the caller's directory, which the server's sandbox must open, and records the decision.
func (r *Request) Run(ctx context.Context, server string, args jsontext.Value) *decision.Decision {
	d := r.newDraft(audit.RunMethod, args)
	var step decision.Step
	var err error
	d.Target, d.Objects, step, err = r.canOpen(ctx, server, arguments.FileUse{Path: r.Caller.Directory, Needs: arguments.ReadRelation}, false)
	return r.record(d, d.pass(decision.CanRead, step, err))
}

// Open decides whether a server's sandbox opens a file, and records the decision. The system enforces that by itself, from the same grants,
// so ask only about a file that it has refused, to put the cause on record.
func (r *Request) Open(ctx context.Context, server string, use arguments.FileUse, mappingOnly bool) *decision.Decision {
	d := r.newDraft(audit.OpenMethod, nil)
	var step decision.Step
	var err error
	d.Target, d.Objects, step, err = r.canOpen(ctx, server, use, mappingOnly)
	return r.record(d, d.pass(decision.Stage(use.Needs), step, err))
}
