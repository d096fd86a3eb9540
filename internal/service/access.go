package service

import (
	"cmp"
	"context"

	"github.com/toolgate/toolgate/internal/identity"
)

// An Access says who may call an operation.
type Access uint8

// The zero value is closed to everyone.
const (
	Closed           Access = iota
	AnyRole                 // to learn where the server is, and what it is
	ModelReaders            // for a store's name and models, which every client of it needs
	TupleReaders            // for stored tuples, and what a change to them would do: writers, auditors and admins
	Writers                 // for changes to tuples; also admins
	Offboarders             // for taking a leaver out; also admins
	PeopleOrAdmins          // for keys, of which a person has only those of their own agents
	Checkers                // for checks and lists; also auditors and admins
	Auditors                // for all that changes nothing; also admins
	Admins                  // for all else
	TaskIssuers             // for task tokens; also admins
	PeopleOrAuditors        // for the approvals that a caller may see
	People                  // for a person's own decision, which no role stands in for
)

// Allows reports whether a caller has this access.
func (a Access) Allows(c *identity.Caller) bool {
	switch a {
	case AnyRole:
		return c.Role != ""
	case ModelReaders:
		return Checkers.Allows(c) || Writers.Allows(c)
	case TupleReaders:
		return Auditors.Allows(c) || Writers.Allows(c)
	case Writers:
		return c.Role == identity.Writer || Admins.Allows(c)
	case Offboarders:
		return c.Role == identity.Offboarder || Admins.Allows(c)
	case PeopleOrAdmins:
		return c.Person || Admins.Allows(c)
	case Checkers:
		return c.Role == identity.Checker || Auditors.Allows(c)
	case Auditors:
		return c.Role == identity.Auditor || Admins.Allows(c)
	case Admins:
		return c.Role == identity.Admin
	case TaskIssuers:
		return c.Role == identity.Issuer || Admins.Allows(c)
	case PeopleOrAuditors:
		return c.Person || Auditors.Allows(c)
	case People:
		return c.Person
	case Closed:
	}
	return false
}

// takes tells a refused caller what is needed.
func (a Access) takes() string {
	return [...]string{
		Closed:           "a release in which this operation has a role",
		AnyRole:          "the admin token, or a key with a --role",
		ModelReaders:     "the role admin, auditor, checker or writer",
		TupleReaders:     "the role admin, auditor or writer",
		Writers:          "the role admin or writer",
		Offboarders:      "the role admin or offboarder",
		PeopleOrAdmins:   "the role admin, or a person's own key",
		Checkers:         "the role admin, auditor or checker",
		Auditors:         "the role admin or auditor",
		Admins:           "the role admin",
		TaskIssuers:      "the role admin or issuer",
		PeopleOrAuditors: "a person's own key, or the role admin or auditor",
		People:           "a person's own key or login",
	}[a]
}

// A Target is what an operation acts on. A field that the operation does not use is empty.
type Target struct {
	// Store and Model are ids. With no Store, it is the gate's.
	Store, Model string
	// Server is an upstream's name.
	Server string
	// ID names a key, an approval request, a decision, or the person whose login it is.
	ID string
}

// A span says which stores an operation is about, and so whether a credential that is held to one store may use it.
type span uint8

const (
	targetStore   span = iota // the one in its target, or else the gate's
	everyStore                // it shows or changes them all, or makes a credential that does
	reachedStores             // it keeps by itself to those that the caller reaches
)

func (op Operation[In, Out]) spanning(s span) Operation[In, Out] {
	op.span = s
	return op
}

// checkStore refuses a credential that is held to one store, unless the operation stays within that.
func (r *Request) checkStore(s span) error {
	held, about := r.Caller.Store, cmp.Or(r.Target.Store, r.service.Store.ID())
	if held == "" || s == reachedStores || s == targetStore && held == about {
		return nil
	}
	reason := "this is about another: name that store in the request, or for the CLI in FGA_STORE_ID"
	if s == everyStore {
		reason = "this is about every store: use a credential that is held to none"
	}
	return r.refused(&Error{Forbidden, "forbidden", r.Caller.Principal + " is held to store " + held + ", and " + reason})
}

// authorize returns why the caller may not use an operation on the request's target, or nil.
func (r *Request) authorize(ctx context.Context, a Access, orOwners bool, s span) error {
	if err := r.checkStore(s); err != nil {
		return err
	}
	if r.owner = nil; a.Allows(r.Caller) {
		return nil
	}
	takes := a.takes()
	if orOwners {
		if err := r.authorizeOwner(ctx); err != nil || r.owner != nil {
			return err
		}
		takes += ", or the own key of someone who owns what it is about"
	}
	return r.refused(&Error{Forbidden, "forbidden", r.Caller.Principal + " may not do this: it takes " + takes})
}
