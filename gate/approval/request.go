package approval

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/tuples"
)

// A Kind says what a request is for. Approvers answer the first kind, and a server's owners the others.
type Kind string

// The kinds.
const (
	ForApproval Kind = ""        // a call under an approval rule
	ForCall     Kind = "call"    // a call that lacks grants
	ForSandbox  Kind = "sandbox" // what a sandbox refused during a call that has failed
	ForRun      Kind = "run"     // a host that the sandbox of a running program refused
	ForPerson   Kind = "person"  // a tool that a person asks for
)

// A State is how far a request has come. One that has been used, or whose grants have been written, has an [Ending] too.
type State string

// The states.
const (
	Pending State = "pending"
	Allowed State = "allowed"
	Denied  State = "denied"
)

// A Request is one thing that waits for a person. Its JSON is a stored format.
type Request struct {
	ID     string `json:"id"`
	Kind   Kind   `json:"kind,omitempty"`
	Caller string `json:"caller"`
	User   string `json:"user,omitempty"`
	// Credential made the request, and so cannot answer it.
	Credential string `json:"credential,omitempty"`
	Intent     string `json:"intent,omitempty"`
	Tool       string `json:"tool"`
	// Directory is where the caller's client runs, if that is known. The same arguments may mean other files in another.
	Directory string `json:"directory,omitempty"`
	// Arguments is JSON kept as text, so that no reader rounds a number on the way to the approver.
	Arguments string `json:"arguments"`
	// Call is a digest of all that makes two requests the same.
	Call    string    `json:"call"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`

	// Other is set if neither the caller nor its user may approve, nor the person at its client, whom AtClient then names.
	Other    bool   `json:"other,omitzero"`
	AtClient string `json:"at_client,omitempty"`
	// Grants are all the tuples that an answer may write.
	Grants []tuples.Key `json:"grants,omitempty"`
	// Raised is the lowest access to which a rule raises some of the tool's calls. A grant on the tool does not cover those.
	Raised config.Access `json:"raised,omitempty"`
	// Seconds is how long a person asks to have them, or zero for always.
	Seconds int64 `json:"seconds,omitzero"`
	// Replies counts the replies from the caller's client, so that each counts once.
	Replies int `json:"replies,omitzero"`

	State State `json:"state"`
	// By is the person who decided, and Reason what they had to say.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Ended is set once the request has left the queue. It then has neither arguments nor intent.
	Ended *Ending `json:"ended,omitzero"`
}

var (
	requests = authz.Table[Request]{Kind: "approval"}
	// latest has each principal's newest request. Opening one replaces it, so that
	// two concurrent opens conflict, and can neither duplicate a request nor exceed the limit.
	latest = authz.Table[string]{Kind: "approval.latest"}
)

// NewForApproval returns the request for a call under an approval rule.
func NewForApproval(call *decision.Call, other bool) (*Request, error) {
	r := newRequest(ForApproval, call.Caller, call.Tool, nil)
	if other {
		r.Other, r.AtClient = true, cmp.Or(call.Caller.AnswersFor, call.Caller.RunBy)
	}
	return r, r.setCall(call.Args)
}

// NewForCall returns the request for the grants that a call lacks.
func NewForCall(call *decision.Call, grants []tuples.Key) (*Request, error) {
	r := newRequest(ForCall, call.Caller, call.Tool, grants)
	return r, r.setCall(call.Args)
}

// NewForSandbox returns the request for what a sandbox refused during a call. Other calls that lack the same join it.
func NewForSandbox(call *decision.Call, grants []tuples.Key) *Request {
	r := newRequest(ForSandbox, call.Caller, call.Tool, grants)
	if r.Arguments = ""; len(call.Args) <= maxArguments {
		r.Arguments = string(call.Args)
	}
	r.setDigest(fmt.Appendf(nil, "%q %q %q", r.Caller, r.User, grants))
	return r
}

// NewForRun returns the request for a host that a running program was refused. Its Tool is the server entry that the program runs in.
func NewForRun(caller *identity.Caller, server string, grants []tuples.Key) *Request {
	r := newRequestOn(ForRun, caller, tuples.Server(server), grants)
	r.setDigest(fmt.Appendf(nil, "%q %q %q", r.Caller, r.User, grants))
	return r
}

// NewForPerson returns a person's request for a tool. Their reason is its intent.
func NewForPerson(person *identity.Caller, tool *catalog.Item, grants []tuples.Key, reason string, lasts time.Duration) *Request {
	r := newRequest(ForPerson, person, tool, grants)
	r.Intent, r.Seconds = reason, int64(lasts/time.Second)
	r.setDigest(fmt.Appendf(nil, "%q %q", r.Caller, r.Tool))
	return r
}

func newRequest(kind Kind, caller *identity.Caller, tool *catalog.Item, grants []tuples.Key) *Request {
	r := newRequestOn(kind, caller, tool.Object, grants)
	if raised := tool.Rules.RaisedFrom(tool.Access); len(raised) > 0 {
		r.Raised = raised[0]
	}
	return r
}

func newRequestOn(kind Kind, caller *identity.Caller, object string, grants []tuples.Key) *Request {
	return &Request{
		Kind: kind, Caller: caller.Principal, User: caller.User, Credential: caller.Credential, Intent: caller.Intent,
		Tool: object, Directory: caller.Directory, Arguments: "{}", Grants: grants, State: Pending,
	}
}

// setCall makes the request one for exactly these arguments.
func (r *Request) setCall(args jsontext.Value) error {
	if len(args) > maxArguments {
		return decision.Refusal(fmt.Sprintf("this call needs approval, and a person is shown at most %d KiB of arguments: send less at once", maxArguments>>10))
	}
	r.Arguments = cmp.Or(string(args), "{}")
	// A model that repeats a call may space and order the arguments anew. Numbers keep their digits.
	canonical := fmt.Appendf(nil, "%q %q %q ", r.Caller, r.User, r.Tool)
	if r.Directory != "" {
		canonical = fmt.Appendf(canonical, "in %q ", r.Directory)
	}
	canonical, err := jsontext.AppendFormat(canonical, r.Arguments, jsontext.ReorderRawObjects(true), jsontext.PreserveRawStrings(false))
	r.setDigest(canonical)
	return err
}

func (r *Request) setDigest(subject []byte) {
	digest := sha256.Sum256(append([]byte(r.Kind), subject...))
	r.Call = hex.EncodeToString(digest[:])
}

func (r *Request) server() string {
	return tuples.ServerOf(r.Tool)
}

func (r *Request) expired(now time.Time) bool { return !now.Before(r.Expires) }

// covers reports whether an answer to r also answers a newer request with the same digest. The grants or the rules may have changed since.
func (r *Request) covers(newer *Request) bool {
	return (!newer.Other || r.Other && r.AtClient == newer.AtClient) && Includes(r.Grants, newer.Grants) && (r.Kind != ForPerson || r.Intent == newer.Intent && r.Seconds == newer.Seconds)
}

// Includes reports whether each of some grants is among all.
func Includes(all, some []tuples.Key) bool {
	return !slices.ContainsFunc(some, func(k tuples.Key) bool { return !slices.Contains(all, k) })
}

// name is what the caller's messages call the request.
func (r *Request) name() string {
	if r.Kind == ForApproval {
		return "approval " + r.ID
	}
	return "request " + r.ID
}

// Denial tells the caller of a request that is denied.
func (r *Request) Denial() decision.Refusal {
	text := fmt.Sprintf("%s denied %s: do not repeat this call", r.By, r.name())
	if r.Reason != "" {
		text += ". Their reason: " + r.Reason
	}
	return decision.Refusal(text)
}
