// This file checks that a caller who was authenticated earlier is still valid.

package identity

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

// AdminTokenHolder is whoever presents the admin token. No revocation or suspension reaches it, so there is always a way back in.
var AdminTokenHolder = &Caller{Principal: "admin-token", Role: Admin}

// Confirm returns why a caller who was authenticated earlier may not change or read the gate's own state on this view, or nil.
// It asks only the view and the config, so it can serve as an [authz.Author]'s guard.
func (a *Authenticator) Confirm(ctx context.Context, view *authz.View, caller *Caller) error {
	if url, ok := strings.CutPrefix(caller.Credential, "oidc:"); ok {
		is, err := a.issuerAt(url)
		if err == nil && caller.Role != "" && !caller.Person {
			err = is.confirmAdminClient(caller)
		}
		if err != nil {
			return err
		}
		return checkSuspension(ctx, view, caller.Principal)
	}
	k, err := a.keyNamed(view, caller.Credential)
	if err != nil {
		return err
	}
	if k.Principal != caller.Principal || k.Role != caller.Role || k.Store != caller.Store {
		return fmt.Errorf("%w: %s has changed in the config: send the request again", ErrUnknown, caller.Credential)
	}
	return a.ConfirmKey(ctx, view, k)
}

// ConfirmKey is [Authenticator.Confirm] for a key that is known to be valid, or is about to be made.
func (a *Authenticator) ConfirmKey(ctx context.Context, view *authz.View, k *Key) error {
	if k.Console {
		if err := a.checkOrigin(ctx, view, k); err != nil {
			return err
		}
	}
	if err := checkSuspension(ctx, view, k.Principal); err != nil {
		return err
	}
	return a.checkDisputedTeams(ctx, view, k.Principal)
}

// checkDisputedTeams refuses a principal if a suspended team is in their last token of one kind, though the newer token of the other kind lacks it,
// or if they were in it before a token with no groups claim.
func (a *Authenticator) checkDisputedTeams(ctx context.Context, view *authz.View, principal string) error {
	if view.Model().Relation("team", "member") == nil {
		return nil
	}
	for _, is := range a.issuers {
		r, err := is.groupsOf(view, principal)
		if err != nil {
			return err
		}
		if r == nil || is.GroupsClaim == config.NoGroups {
			continue
		}
		named := union(r.AccessToken.Teams, r.IDToken.Teams)
		if is.RequireGroups == nil || *is.RequireGroups {
			named = union(named, r.Unconfirmed)
		}
		for _, team := range without(named, r.Teams) {
			if err := checkSuspension(ctx, view, team+"#member"); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkOrigin ends a console login with the key or admin token that made its link, or with its person's place among an issuer's operators.
func (a *Authenticator) checkOrigin(ctx context.Context, view *authz.View, login *Key) error {
	url, atIssuer := strings.CutPrefix(login.Origin, "oidc:")
	switch {
	case login.AdminTokenID != "" && login.AdminTokenID != a.adminTokenID:
		return fmt.Errorf("%w: the admin token that made this login's link has been replaced", ErrUnknown)
	case atIssuer:
		is, err := a.issuerAt(url)
		if err != nil || login.Role == "" {
			return err
		}
		return is.checkOperator(ctx, view, login.Principal)
	case login.Origin != "":
		maker, err := a.keyNamed(view, login.Origin)
		if err != nil {
			return err
		}
		if !maker.supports(login) {
			return fmt.Errorf("%w: %s, which made this login's link, no longer has the same rights", ErrUnknown, login.Origin)
		}
		return checkSuspension(ctx, view, maker.Principal)
	case strings.HasPrefix(login.Principal, "user:"):
		return fmt.Errorf("%w: this login does not name its issuer: log in again", ErrUnknown)
	}
	return nil
}

// supports reports whether a key has the rights of a console login that stands on it. The config can change a key's principal and role.
func (k *Key) supports(login *Key) bool {
	switch {
	case k.Store != "":
		return false
	case login.Principal == ConsoleOperator && login.Role == Auditor:
		return k.Role == Admin || k.Role == Auditor
	}
	return k.Principal == login.Principal && (k.Role == login.Role || login.AdminTokenID != "")
}

// checkOperator passes a person whom the issuer's operators name, or who is in a team that they name.
// The issuer must have said so last, and the membership must not have been deleted since.
func (is *issuer) checkOperator(ctx context.Context, view *authz.View, person string) error {
	if slices.Contains(is.Operators, person) {
		return nil
	}
	groups, err := is.groupsOf(view, person)
	if err != nil {
		return err
	}
	for _, team := range is.Operators {
		if groups == nil || !slices.Contains(groups.Teams, team) {
			continue
		}
		if view.Model().Admits(tuples.New(person, "member", team)) != nil {
			return nil // this model stores no memberships
		}
		if member, err := holds(ctx, view, person, "member", team); member || err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: %s is no longer an operator: log in again", ErrUnknown, person)
}

// checkSuspension refuses a principal who is suspended, directly or through a team.
// A model cannot suspend if it lacks the relation, or the principal's type.
func checkSuspension(ctx context.Context, view *authz.View, principal string) error {
	typ, _, _ := tuples.Split(principal)
	if m := view.Model(); m.Relation("org", "suspended") == nil || m.Type(typ) == nil {
		return nil
	}
	suspended, err := holds(ctx, view, principal, "suspended", tuples.Org)
	if suspended {
		return fmt.Errorf("%w: %s is suspended: another admin, or the admin token, can lift that", ErrForbidden, principal)
	}
	return err
}

func holds(ctx context.Context, view *authz.View, user, relation, object string) (bool, error) {
	return view.Check(ctx, engine.Query{User: user, Relation: relation, Object: object, Facts: engine.Facts{Now: time.Now()}})
}

// keyNamed returns the key that a [Caller.Credential] names, unless it has been revoked or has expired.
func (a *Authenticator) keyNamed(view *authz.View, credential string) (*Key, error) {
	k, err := a.keyByID(view, KeyID(credential))
	if err == nil && (k == nil || k.expired(time.Now())) {
		err = fmt.Errorf("%w: %s has been revoked, or has expired", ErrUnknown, credential)
	}
	return k, err
}

func (a *Authenticator) issuerAt(url string) (*issuer, error) {
	if i := slices.IndexFunc(a.issuers, func(is *issuer) bool { return is.Issuer.Issuer == url }); i >= 0 {
		return a.issuers[i], nil
	}
	return nil, fmt.Errorf("%w: the issuer of this login is no longer in the config", ErrUnknown)
}

// outageWait is how long a revocation waits for OpenFGA to say whether its caller is suspended.
const outageWait = 2 * time.Second

// DespiteOutage runs a check of a caller, and passes it if OpenFGA does not answer. It is only for a request that
// gives nobody access: a leaked key must be revocable during an outage, even at the risk that a suspended admin revokes one.
func DespiteOutage(ctx context.Context, check func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, outageWait)
	defer cancel()
	err := check(limited)
	if errors.Is(err, authz.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	return err
}
