// This file logs people in to the console and out of it.

package service

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/owner"
	"github.com/toolgate/toolgate/internal/pending"
)

// Me is whom a key stands for.
type Me struct {
	Principal string        `json:"principal"`
	Role      identity.Role `json:"role,omitempty"`
	// Person is set if the key may decide on approvals.
	Person bool `json:"person"`
	// Owns names the servers that the caller may manage as their owner. A role adds none.
	Owns []string `json:"owns"`
}

func (r *Request) getMe(ctx context.Context, _ *None) (Me, error) {
	me := Me{Principal: r.Caller.Principal, Role: r.Caller.Role, Person: r.Caller.Person, Owns: []string{}}
	if !me.Person {
		return me, nil
	}
	view, err := r.view(ctx)
	if err != nil {
		return me, err
	}
	found, err := owner.Find(ctx, view, me.Principal)
	if err != nil {
		return me, err
	}
	me.Owns = append(me.Owns, found.Servers...)
	return me, nil
}

// consoleLogin returns the id of the caller's key, if a login to the console made it.
func (r *Request) consoleLogin() (id string, ok bool) {
	return strings.CutPrefix(r.Caller.Credential, "console:")
}

// logOut ends a key that the console made, and no other.
func (r *Request) logOut(ctx context.Context, _ *None) (None, error) {
	if id, ok := r.consoleLogin(); ok {
		return None{}, r.setup.Identity.Revoke(ctx, id, false, r.author())
	}
	return None{}, nil
}

// A ConsoleRequest asks for a link to the console. With the zero value, its login reads everything and changes nothing.
type ConsoleRequest struct {
	// OwnRights gives the login the caller's name and role.
	OwnRights bool `json:"own_rights,omitzero"`
	// PersonKey is a person's own key. The admin token, which is nobody's, sends it with OwnRights to log that person in as an admin.
	PersonKey string `json:"person_key,omitempty"`
}

// A ConsoleCode logs in to the console once, as a principal with a role.
type ConsoleCode struct {
	Code      string        `json:"-"`
	Principal string        `json:"principal"`
	Role      identity.Role `json:"role,omitempty"`
}

// A consoleLink is whom a code logs in, and what that login stands on.
type consoleLink struct {
	// Principal is empty for [identity.ConsoleOperator].
	Principal    string        `json:"p,omitempty"`
	Role         identity.Role `json:"r,omitempty"`
	Credential   string        `json:"c,omitempty"`
	AdminTokenID string        `json:"t,omitempty"`
}

func (l consoleLink) principal() string { return cmp.Or(l.Principal, identity.ConsoleOperator) }

// adminTokenID is salted with the secret key, so that whoever reads the database cannot try guesses at the token against it.
func (s *Service) adminTokenID() string {
	return identity.Hash("admin token\n" + s.SecretKey + "\n" + s.AdminToken)
}

// newConsoleLinks seals codes under the admin token as well, so that the secret key alone cannot forge a login.
func newConsoleLinks(o Options) (*pending.Tickets[consoleLink], error) {
	return pending.NewTickets[consoleLink](o.Store, o.SecretKey+"\n"+o.AdminToken, "toolgate console links")
}

// createConsoleCode returns a code that, like the login that it makes, ends with the caller's credential.
func (r *Request) createConsoleCode(ctx context.Context, in *ConsoleRequest) (ConsoleCode, error) {
	link := consoleLink{Role: identity.Auditor, Credential: r.Caller.Credential}
	byAdminToken := r.Caller == identity.AdminTokenHolder
	if byAdminToken {
		link.AdminTokenID = r.service.adminTokenID()
	}
	switch {
	case !byAdminToken && !presentedKey(r.Caller):
		return ConsoleCode{}, r.refused(&Error{Forbidden, "forbidden", "a link would outlast this token: open the console, and use company login"})
	case in.PersonKey != "" && (!byAdminToken || !in.OwnRights):
		return ConsoleCode{}, invalid("person_key goes only with own_rights and the admin token: leave it out")
	case !in.OwnRights && !Auditors.Allows(r.Caller):
		return ConsoleCode{}, r.refused(&Error{Forbidden, "forbidden", "a read-only link opens every page, so it takes " + Auditors.takes() + ": ask for one with your own rights"})
	case in.PersonKey != "":
		person, err := r.personWithKey(ctx, in.PersonKey)
		if err != nil {
			return ConsoleCode{}, err
		}
		link.Principal, link.Role, link.Credential = person.Principal, identity.Admin, person.Credential
	case in.OwnRights && byAdminToken:
		link.Role = identity.Admin
	case in.OwnRights:
		link.Principal, link.Role = r.Caller.Principal, r.Caller.Role
	}
	code, err := r.service.links.Issue(link)
	return ConsoleCode{code, link.principal(), link.Role}, err
}

func presentedKey(c *identity.Caller) bool { return strings.HasPrefix(c.Credential, "key:") }

// personWithKey returns the person whose own key this is.
func (r *Request) personWithKey(ctx context.Context, secret string) (*identity.Caller, error) {
	person, _, err := r.setup.Identity.Authenticate(ctx, identity.Credentials{Token: secret, Remote: r.credentials.Remote, AdminPort: true})
	switch {
	case identity.Refused(err):
		return nil, invalid("the person's key is refused (%v): use another, or ask for a read-only link", err)
	case err != nil:
		return nil, err
	case !person.Person || !presentedKey(person):
		return nil, invalid("person_key is not a person's own key: `toolgate key create user:NAME` makes one")
	}
	return person, nil
}

// OperatorCode returns the server's own code, which logs in to the console once, to read everything and change nothing.
func (s *Service) OperatorCode() string {
	code, _ := s.links.Issue(consoleLink{Role: identity.Auditor}) // only text can fail to encode
	return code
}

// PersonCode returns a code that logs a person in to the console once, after their company login.
func (s *Service) PersonCode(person *identity.Caller) (string, error) {
	return s.links.Issue(consoleLink{Principal: person.Principal, Role: person.Role, Credential: person.Credential})
}

// ErrNoCode means that a console code has been used, or has expired.
var ErrNoCode = pending.ErrNoTicket

// RedeemConsoleCode trades a code for the secret of a new console key.
func (s *Service) RedeemConsoleCode(ctx context.Context, code string) (string, error) {
	link, use, err := s.links.Open(ctx, code)
	if err != nil {
		return "", err
	}
	key := &identity.Key{Principal: link.principal(), Role: link.Role, Console: true, Origin: link.Credential, AdminTokenID: link.AdminTokenID}
	by := authz.Author{Name: key.Principal, Credential: link.Credential}
	by.Guard = func(ctx context.Context, view *authz.View) error { return s.Identity().ConfirmKey(ctx, view, key) }
	secret, err := s.Identity().Create(ctx, key, by, use...)
	if errors.Is(err, authz.ErrConflict) {
		return "", ErrNoCode
	}
	return secret, err
}
