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

// logOut ends a key that the console made, and no other.
func (r *Request) logOut(ctx context.Context, _ *None) (None, error) {
	if id, made := strings.CutPrefix(r.Caller.Credential, "console:"); made {
		return None{}, r.setup.Identity.Revoke(ctx, id, false, r.author())
	}
	return None{}, nil
}

// A consoleLink is whom a code logs in: a person or, with none, an operator who reads everything and changes nothing.
type consoleLink struct {
	Person     string `json:"p,omitempty"`
	Auditor    bool   `json:"a,omitzero"`
	Credential string `json:"c,omitempty"`
}

// newConsoleLinks seals codes under the admin token as well, so that the secret key alone cannot forge a login.
func newConsoleLinks(o Options) (*pending.Tickets[consoleLink], error) {
	return pending.NewTickets[consoleLink](o.Store, o.SecretKey+"\n"+o.AdminToken, "toolgate console links")
}

// createConsoleCode returns a code that, like the login that it makes, ends with the caller's credential.
func (r *Request) createConsoleCode(context.Context, *None) (string, error) {
	return r.service.links.Issue(consoleLink{Auditor: true, Credential: r.Caller.Credential})
}

// OperatorCode returns the server's own code, which logs in to the console once, to read everything and change nothing.
func (s *Service) OperatorCode() string {
	code, _ := s.links.Issue(consoleLink{Auditor: true}) // only text can fail to encode
	return code
}

// PersonCode returns a code that logs a person in to the console once, after their company login.
func (s *Service) PersonCode(person *identity.Caller) (string, error) {
	return s.links.Issue(consoleLink{Person: person.Principal, Auditor: person.Role == identity.Auditor, Credential: person.Credential})
}

// ErrNoCode means that a console code has been used, or has expired.
var ErrNoCode = pending.ErrNoTicket

// RedeemConsoleCode trades a code for the secret of a new console key.
func (s *Service) RedeemConsoleCode(ctx context.Context, code string) (string, error) {
	link, use, err := s.links.Open(ctx, code)
	if err != nil {
		return "", err
	}
	key := &identity.Key{Principal: cmp.Or(link.Person, "operator:console"), Console: true, Origin: link.Credential}
	if link.Auditor {
		key.Role = identity.Auditor
	}
	by := authz.Author{Name: key.Principal, Credential: link.Credential}
	by.Guard = func(ctx context.Context, view *authz.View) error { return s.Identity().ConfirmKey(ctx, view, key) }
	secret, err := s.Identity().Create(ctx, key, by, use...)
	if errors.Is(err, authz.ErrConflict) {
		return "", ErrNoCode
	}
	return secret, err
}
