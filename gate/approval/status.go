// This file says what has become of a request, also once it has left the queue.

package approval

import (
	"context"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/identity"
)

// keepEnded is how long the end of a request is remembered.
const keepEnded = 24 * time.Hour

// ended has the requests that were used, were granted or expired. No decision reads it.
var ended = authz.Table[Request]{Kind: "approval.ended"}

// An End is a way in which a request leaves the queue.
type End string

// The ends. A request that is replaced, or whose person is offboarded, leaves none.
const (
	Used    End = "used"    // a call ran on its answer
	Granted End = "granted" // its grants were written
	Expired End = "expired"
)

// An Ending says how and when a request left the queue. Its JSON is a stored format.
type Ending struct {
	How End       `json:"how"`
	At  time.Time `json:"at"`
	// Decision is that of the call which used the answer, or which was held until the grants came.
	Decision string `json:"decision,omitempty"`
	// Until is when the grants end, if they do.
	Until time.Time `json:"until,omitzero"`
}

// endedBy returns the request as it is remembered, which is without what the asker wrote.
func (r Request) endedBy(e Ending) *Request {
	e.At, e.Until = e.At.UTC(), e.Until.UTC()
	r.Arguments, r.Intent, r.Ended = "", "", &e
	return &r
}

// end returns the changes that take a request out of the queue, unless it has changed since the view.
func (r *Request) end(view *authz.View, e Ending, note string) []authz.RecordChange {
	// Remembering the end gives no access, so a full disk must not refuse the deletion for it.
	return []authz.RecordChange{requests.Delete(r.ID).IfUnchanged(view).Note(note), ended.Put(r.ID, r.endedBy(e)).Revocation()}
}

// SetDecision remembers the decision of a call that was held for a granted request. An empty one takes that back.
func (q *Queue) SetDecision(ctx context.Context, caller *identity.Caller, id, decisionID string) error {
	view, err := q.index.store.RecordsView(ctx)
	if err != nil {
		return err
	}
	r, err := ended.Get(view, id)
	if err != nil || r == nil || r.Ended.How != Granted {
		return err
	}
	e := *r.Ended
	e.Decision = decisionID
	return q.write(ctx, caller.Author(), ended.Put(id, r.endedBy(e)))
}

// Prune deletes the requests that have expired, and their arguments with them. It forgets the ends that are old.
func (q *Queue) Prune(ctx context.Context) error {
	view, err := q.index.store.View(ctx)
	if err != nil {
		return err
	}
	var changes []authz.RecordChange
	for id := range requests.IDs(view) {
		if r, err := requests.Get(view, id); err != nil {
			return err
		} else if r.expired(time.Now()) {
			changes = append(changes, r.end(view, Ending{How: Expired, At: r.Expires}, "expired")...)
		}
	}
	for id := range ended.IDs(view) {
		if r, err := ended.Get(view, id); err != nil {
			return err
		} else if time.Since(r.Ended.At) > keepEnded {
			changes = append(changes, ended.Delete(id).IfUnchanged(view))
		}
	}
	if len(changes) == 0 {
		return nil
	}
	return unlessConflict(q.write(ctx, authz.Author{Name: "toolgate"}, changes...))
}

// A Status is a request in any state, as one reader sees it. It has choices only while it waits.
type Status struct {
	*Question
	// Readable has the arguments, laid out for a person.
	Readable []Argument `json:"readable,omitempty"`
	// Outcome says who answered, with what, and whether the call ran. It is empty while the request waits.
	Outcome string `json:"outcome,omitempty"`
	// MayAnswer is set if the reader is one who answers this request.
	MayAnswer bool `json:"may_answer"`
}

// Status returns a request to a reader who may answer it, or who sees all. To anyone else it does not exist.
func (q *Queue) Status(ctx context.Context, view *authz.View, reader *identity.Caller, seesAll bool, id string) (*Status, error) {
	r, err := lastKnown(view, id)
	if err != nil {
		return nil, err
	}
	var answers bool
	if r != nil && reader.Person {
		if answers, err = mayAnswer(ctx, view, reader.Principal, r); err != nil {
			return nil, err
		}
	}
	if r == nil || !answers && !seesAll {
		return nil, ErrNotShown
	}
	s := &Status{Question: q.question(view.Model(), r), Readable: r.ReadableArguments(), Outcome: r.outcome(), MayAnswer: answers && !reader.Uses(r.Credential)}
	if r.Withdrawn(ctx, view) {
		s.Outcome = "Withdrawn, since its asker is blocked, suspended or no longer a requester, or its tool is no longer in the catalog."
	}
	if s.Outcome != "" {
		s.Choices = nil
	}
	return s, nil
}

// Withdrawn reports whether a request is unanswered and in nobody's queue, since its asker may no longer ask for it.
func (r *Request) Withdrawn(ctx context.Context, view *authz.View) bool {
	return r.outcome() == "" && checkAsker(ctx, view, r) != nil
}

// lastKnown returns a request whether or not it has ended, or nil.
func lastKnown(view *authz.View, id string) (*Request, error) {
	switch r, err := requests.Get(view, id); {
	case err != nil:
		return nil, err
	case r == nil:
		return ended.Get(view, id)
	case r.expired(time.Now()): // and is yet to be pruned
		return r.endedBy(Ending{How: Expired, At: r.Expires}), nil
	default:
		return r, nil
	}
}

// outcome is empty for a request that waits.
func (r *Request) outcome() string {
	var end Ending
	if r.Ended != nil {
		end = *r.Ended
	}
	nothing, goesOn := "Nothing was granted.", ""
	if r.Kind == ForApproval || r.Kind == ForCall {
		nothing, goesOn = "The call did not run on this request.", " No held call is on record as having run. A repeated call is a new decision."
	}
	if end.Decision != "" {
		goesOn = " The call ran."
	}
	switch {
	case end.How == Used:
		return fmt.Sprintf("Allowed once by %s. The call ran.", r.By)
	case end.How == Granted && end.Until.IsZero():
		return fmt.Sprintf("Granted by %s until revoked.%s", r.By, goesOn)
	case end.How == Granted:
		return fmt.Sprintf("Granted by %s until %s.%s", r.By, end.Until.Format("2006-01-02 15:04 UTC"), goesOn)
	case r.State == Denied:
		return fmt.Sprintf("Denied by %s. %s", r.By, nothing)
	case r.State == Allowed && end.How == Expired:
		return fmt.Sprintf("Allowed once by %s, but the answer expired. %s", r.By, nothing)
	case r.State == Allowed:
		return fmt.Sprintf("Allowed once by %s. The call has not run yet.", r.By)
	case end.How == Expired:
		return "Expired with no answer. " + nothing
	}
	return ""
}
