package service

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/audit"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/tracing"
)

// A Request is one authenticated use of an [Operation]: a caller, a target, one config and one view.
type Request struct {
	Caller *identity.Caller
	Target Target

	service     *Service
	name        string
	credentials identity.Credentials
	setup       *Setup
	// takenView is the view that authenticated the caller. The admin token needs none, so for it this is nil until one is asked for.
	takenView *authz.View
	// owner is set if the caller is let in only as the owner of some servers or teams.
	owner *owner.Owner
	// recorded is set once a refusal is in the audit log.
	recorded bool
	// trace is nil unless the request is traced.
	trace *tracing.Span
}

// Authenticate finds the caller, and takes the config and the view that are in force now.
// A door calls it again after an input that took time to arrive, so that a slow sender does not outlast a revocation.
func (r *Request) Authenticate(ctx context.Context) (err error) {
	r.setup, r.takenView = r.service.Setup(), nil
	if token := r.credentials.Token; token != "" && subtle.ConstantTimeCompare([]byte(token), []byte(r.service.AdminToken)) == 1 {
		r.Caller = identity.AdminTokenHolder
		return nil
	}
	caller, view, err := r.setup.Identity.Authenticate(ctx, r.credentials)
	if r.Caller = cmp.Or(caller, r.Caller); err != nil {
		return r.refused(err)
	}
	r.takenView = view
	return nil
}

// Confirm returns why the caller may no longer be sent an answer, or nil. A door calls it for each part of a long one.
func (r *Request) Confirm(ctx context.Context) error {
	guard := r.author().Guard
	if guard == nil {
		return nil
	}
	view, err := r.service.Store.RecordsView(ctx)
	if err == nil {
		err = guard(ctx, view)
	}
	if err == nil && r.owner != nil {
		err = r.confirmOwner(ctx)
	}
	if identity.Refused(err) {
		return r.refused(err)
	}
	return err
}

// refused records why a caller was turned away, and returns that error. A caller who hung up before they were judged was not turned away.
func (r *Request) refused(err error) error {
	if r.recorded || errors.Is(err, context.Canceled) && !identity.Refused(err) {
		return err
	}
	if identity.Unrecorded(err) {
		r.traceDecision("", "deny", decision.Authenticate)
		return err
	}
	r.recorded = true
	record := &audit.Record{
		Kind: audit.Decision, ID: audit.NewID(), TraceID: r.trace.TraceID(), Remote: r.credentials.Remote, Method: r.name,
		Verdict: "deny", Stage: string(decision.Authenticate), Reason: err.Error(),
	}
	if r.Caller != nil {
		record.Caller, record.Credential = r.Caller.Principal, r.Caller.Credential
	}
	r.traceDecision(record.ID, record.Verdict, decision.Authenticate)
	if failed := r.service.Audit.Append(record); failed != nil {
		r.service.Log.Error("cannot record a refused admin request", "error", failed)
	}
	return err
}

// view returns the request's view of the gate's store.
func (r *Request) view(ctx context.Context) (_ *authz.View, err error) {
	if r.takenView == nil {
		r.takenView, err = r.service.Store.View(ctx)
	}
	return r.takenView, err
}

// author returns the caller as the author of a change.
func (r *Request) author() authz.Author {
	by := r.service.Author(r.Caller)
	by.TraceID, by.Remote = r.trace.TraceID(), r.credentials.Remote
	if guard := by.Guard; guard != nil && r.credentials.Revoking {
		by.Guard = func(ctx context.Context, view *authz.View) error {
			return identity.DespiteOutage(ctx, func(ctx context.Context) error { return guard(ctx, view) })
		}
	}
	return by
}

// Author returns a caller as the author of a change. The change is refused if, once it has the write lock,
// the caller is suspended or their credential has ended. The config in force at that moment decides.
func (s *Service) Author(caller *identity.Caller) authz.Author {
	by := caller.Author()
	if caller != identity.AdminTokenHolder {
		by.Guard = func(ctx context.Context, view *authz.View) error { return s.Identity().Confirm(ctx, view, caller) }
	}
	return by
}
