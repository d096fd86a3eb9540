// This file answers a person's question about their own access. The answer is made of fixed sentences and of names that
// the person's own list of tools shows. It takes no text from a decision, whose reasons are written for operators.

package service

import (
	"context"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/text/term"
)

// An OwnQuestion asks about a call by the person who asks.
type OwnQuestion struct {
	// Caller must be that person.
	Caller string `json:"caller"`
	Server string `json:"server"`
	Tool   string `json:"tool"`
	// Args, if nil, leaves the arguments open: the answer is then about the tool.
	Args jsontext.Value `json:"args,omitzero"`
}

// An OwnVerdict is all that a person is told of what the gate would decide for them.
type OwnVerdict struct {
	Allowed bool           `json:"allowed"`
	Stage   decision.Stage `json:"stage,omitempty"`
	Reason  string         `json:"reason"`
	// Request is the command that asks for the tool, if they may.
	Request string `json:"request,omitempty"`
}

func (r *Request) whyOwnCall(ctx context.Context, q *OwnQuestion) (none OwnVerdict, _ error) {
	if q.Caller != r.Caller.Principal {
		return none, r.refused(&Error{Forbidden, "forbidden", "this key may ask only about " + r.Caller.Principal + ": to ask about others takes " + Auditors.takes()})
	}
	request, listing, err := r.ownTools(ctx)
	if err != nil {
		return none, err
	}
	item := findListed(listing, q.Server, q.Tool)
	switch {
	case item == nil:
		return OwnVerdict{Stage: decision.CanUse, Reason: "there is no such tool that you may use or ask for; `toolgate request` lists those that you may ask for"}, nil
	case !listing.Granted(item):
		command := term.Command("toolgate", "request", item.Server+"/"+item.Name, "--reason", "TEXT")
		return OwnVerdict{Stage: decision.CanUse, Reason: "you have no grant for this tool, and may ask its server's owners for one", Request: command}, nil
	}
	d := request.Dry().Call(ctx, item.Server, item.Name, q.Args)
	switch open := q.Args == nil && d.Stage == decision.Arguments; {
	case d.Allowed || open:
		reasons := []string{"you have a grant for this tool"}
		if open {
			reasons = append(reasons, "whether a call passes depends on its arguments, which --args gives")
		}
		if mayWaitForApprover(item) {
			reasons = append(reasons, "a call may have to wait for an approver")
		}
		return OwnVerdict{Allowed: true, Reason: strings.Join(reasons, "; ")}, nil
	case d.Missing != nil:
		return OwnVerdict{Stage: d.Stage, Reason: "you lack a grant on something that these arguments name; make the call, and the gate asks the server's owners for it"}, nil
	}
	return OwnVerdict{Stage: d.Stage, Reason: "you have a grant for this tool, but this call is refused; an admin can see the cause with `toolgate why`"}, nil
}
