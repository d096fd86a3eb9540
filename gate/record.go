package gate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/gate/excerpt"
	"github.com/toolgate/toolgate/gate/rule"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/tracing"
	"github.com/toolgate/toolgate/internal/wire"
	"github.com/toolgate/toolgate/tuples"
)

// This file writes decisions to the audit log. Text that a caller chooses is truncated to these sizes, in bytes.
const (
	maxName   = 256
	maxReason = 1024
	maxIntent = 1024
	maxLogged = 4096
)

// record is the audit stage, which ends every decision. Nothing is allowed unless it is in the audit log,
// and a destructive call is not allowed until its record is on disk.
func (r *Request) record(d *draft, allowed bool) *decision.Decision {
	d.Allowed = allowed
	if r.DryRun {
		return &d.Decision
	}
	record := newRecord(audit.Decision, r, &d.Decision)
	record.Verdict, record.Stage, record.Reason = "deny", string(d.Stage), d.Reason
	record.Objects, record.Approver, record.Request, record.Pending = d.Objects, d.approver, d.request, d.pending
	if r.Awaited != nil && d.request == "" {
		record.Request = r.Awaited.ID
	}
	for _, grant := range d.lacked {
		record.Lacked = append(record.Lacked, grant.String())
	}
	if allowed {
		record.Verdict, record.Obligations, record.Listed = "allow", d.Obligations.Names(), d.listed
		if r.Continues != "" {
			record.Reason = audit.Continues + r.Continues
		}
	}
	if view := r.View; view != nil {
		record.Model, record.Revision = view.Model().ID, view.Revision
	}
	if len(d.args) > 0 {
		record.Args, record.Logged = r.Gate.parts.Audit.Digest(d.args), loggedArguments(d.args, d.rules)
		if r.Gate.Config.Audit.Arguments {
			record.Arguments = excerpt.Of(d.args, r.Gate.secrets)
		}
	}
	err := r.Gate.parts.Audit.Append(record)
	if err == nil && allowed && d.Item != nil && rule.CallAccess(d.Item.Access, d.rules) == config.Destructive {
		err = r.Gate.parts.Audit.Sync(record)
	}
	if err != nil && allowed {
		d.deny(decision.Audit, unrecorded(err))
		record.Verdict, record.Stage = "deny", string(decision.Audit)
	}
	r.Gate.observe(record, err)
	r.Span.Decided(tracing.Decision{ID: record.ID, Verdict: record.Verdict, Stage: record.Stage, Caller: record.Caller, Remote: record.Remote})
	return &d.Decision
}

// unrecorded tells the caller why its request could not be recorded.
func unrecorded(err error) error {
	told := "the audit log cannot be written; try again later"
	if fault, ok := errors.AsType[*disk.Fault](err); ok {
		told = fault.Summary()
	}
	return fmt.Errorf("%w: %w", decision.Refusal(told), err)
}

// loggedArguments returns the arguments that the rules in force ask to have recorded as values.
func loggedArguments(all jsontext.Value, rules []*rule.Rule) jsontext.Value {
	var names []string
	for _, r := range rules {
		names = append(names, r.LogArgs...)
	}
	if len(names) == 0 {
		return nil
	}
	args, _ := wire.ParseObject(all) // a rule is in force only once they have been read
	args = slices.DeleteFunc(args, func(m wire.Member) bool { return !slices.Contains(names, m.Name) })
	for i, arg := range args {
		if len(arg.Value) > maxLogged {
			args[i].Value = wire.Quote(truncate(string(arg.Value[:maxLogged+1]), maxLogged))
		}
	}
	logged := jsontext.Value(args.Append(nil))
	if logged.Compact() != nil {
		return nil
	}
	return logged
}

// Refuse records the denial of a request that is malformed, or whose method the gate does not know.
func (r *Request) Refuse(method, reason string) {
	r.recordDenial(method, decision.CanUse, decision.Refusal(reason))
}

// RecordFailedLogin records the refusal of credentials. The caller is nil unless they named one.
func (g *Gate) RecordFailedLogin(caller *identity.Caller, c identity.Credentials, span *tracing.Span, err error) {
	r := &Request{Request: decision.Request{Caller: caller, Credentials: c, Span: span}, Gate: g}
	r.recordDenial("", decision.Authenticate, err)
}

func (r *Request) recordDenial(method string, stage decision.Stage, err error) {
	d := r.newDraft(method, nil)
	d.deny(stage, err)
	r.record(d, false)
}

// newRecord fills in what a decision and its outcome have in common.
func newRecord(kind audit.Kind, r *Request, d *decision.Decision) *audit.Record {
	record := &audit.Record{Kind: kind, ID: d.ID, TraceID: r.Span.TraceID(), Method: truncate(d.Method, maxName), Tool: truncate(d.Target, 4*tuples.MaxObject)}
	if caller := r.Caller; caller != nil {
		record.Caller, record.User = caller.Principal, caller.User
	}
	if kind == audit.Decision {
		record.Remote, record.Conversation = r.Credentials.Remote, truncate(r.Credentials.Conversation, maxName)
		if caller := r.Caller; caller != nil {
			record.Credential, record.Client, record.Intent = caller.Credential, truncate(caller.Client, maxName), truncate(caller.Intent, maxIntent)
			record.Instance, record.Directory = caller.Instance, caller.Directory
		}
	}
	return record
}

// observe passes a record to the metrics, whether or not it was written.
// A disk fault is not logged here: the audit log reports it once, since a line for each request would fill the disk further.
func (g *Gate) observe(record *audit.Record, unwritten error) {
	if _, isFault := errors.AsType[*disk.Fault](unwritten); unwritten != nil && !isFault {
		g.parts.Log.Error("a request cannot be recorded, so it is refused", "decision", record.ID, "error", unwritten)
	}
	if g.parts.Observe != nil {
		g.parts.Observe(record)
	}
}
