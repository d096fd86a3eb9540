// This file is the person's side of the queue: who may answer a request, and what an answer changes.

package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// MaxReason is the length of the longest reason that a person may give, in bytes.
const MaxReason = 1000

// These errors say why an answer is not taken.
var (
	ErrUnknown   = errors.New("no such request: it may have been used, been granted or have expired. `toolgate approval show ID` says which, and `toolgate tuple delete` takes a grant back")
	ErrForbidden = errors.New("you may not answer this request")
	ErrDecided   = errors.New("someone has decided already")
	ErrAnswer    = errors.New("the answer does not fit this request")
)

// ErrNotShown is the one error for a request that does not exist and for one that the reader may not see.
var ErrNotShown = errors.New("no such request is open to you: it is for others to answer, was replaced or withdrawn, or ended over a day ago")

// An Answer is a person's decision. One that allows, with neither Always nor Expires, lets the call run once,
// or gives a person what they asked for.
type Answer struct {
	Allow, Always bool
	Expires       time.Time
	Reason        string
}

// An Outcome is a request as an answer left it, with the tuples that were written.
type Outcome struct {
	*Request
	Written []tuples.Tuple `json:"written,omitempty"`
}

// mayAnswer reports whether a person has the relation that a request needs. Pass the tool's catalog tuples if they are known:
// a block reaches the tool through them, and a cluster may have lost one.
func mayAnswer(ctx context.Context, view *authz.View, person string, r *Request, toolTuples ...tuples.Tuple) (bool, error) {
	q := engine.Query{User: person, Relation: model.CanApprove, Object: r.Tool, Facts: engine.Facts{Now: time.Now(), Tuples: toolTuples}}
	if r.Kind != ForApproval {
		q.Relation, q.Object, q.Tuples = model.CanManage, tuples.Server(r.server()), catalog.ServerTuples(view.Model(), r.server())
	}
	if typ, _, _ := tuples.Split(q.Object); view.Model().Relation(typ, q.Relation) == nil || r.excludes(person) {
		return false, nil
	}
	return view.Check(ctx, q)
}

// MayAnswerAny reports whether a person approves any tool or manages any server.
func MayAnswerAny(ctx context.Context, view *authz.View, person string) (bool, error) {
	for typ, relation := range map[string]string{"tool": model.CanApprove, "server": model.CanManage} {
		if view.Model().Relation(typ, relation) == nil {
			continue
		}
		objects, err := view.ListObjects(ctx, engine.Query{User: person, Relation: relation, Object: typ, Facts: engine.Facts{Now: time.Now()}})
		if err != nil || len(objects.IDs) > 0 {
			return err == nil, err
		}
	}
	return false, nil
}

func (r *Request) excludes(person string) bool {
	return r.Other && (person == r.Caller || person == r.User || person == r.AtClient)
}

// checkAsker returns why a request may no longer be allowed, or nil. A block, a suspension or the loss of requester withdraws it.
func checkAsker(ctx context.Context, view *authz.View, r *Request) error {
	m, asker := view.Model(), decision.Request{View: view, Now: time.Now()}
	for _, k := range r.Grants {
		if !asker.MayAsk(ctx, k.User, k.Object, slices.Concat(m.Ancestry(k.Object), catalog.ServerTuples(m, r.server()), catalog.HostTuples(m, r.server()))) {
			return fmt.Errorf("%w: %s may no longer ask for %s, so it can only be denied or left to expire", ErrAnswer, k.User, k.Object)
		}
	}
	return nil
}

// checkAnswerer returns why a person may not answer a request, or nil.
func checkAnswerer(ctx context.Context, view *authz.View, person string, r *Request) error {
	switch may, err := mayAnswer(ctx, view, person, r); {
	case may || err != nil:
		return err
	case r.excludes(person):
		return fmt.Errorf("%w: the rule says `approval: other`, and this call is %s's own; another approver must answer", ErrForbidden, person)
	case r.Kind == ForApproval:
		return fmt.Errorf("%w: %s lacks can_approve on %s; an admin gives that with `toolgate tuple write %[2]s approver server:%[4]s`", ErrForbidden, person, r.Tool, r.server())
	}
	return fmt.Errorf("%w: %s lacks can_manage on server:%s; an admin gives that with `toolgate tuple write %[2]s owner server:%[3]s`", ErrForbidden, person, r.server())
}

// Waiting returns the pending requests that a person may answer, or all of them if person is empty.
// The oldest is first, but the hosts of runs come last: an agent asks for several as it starts, and no call waits for those.
func (q *Queue) Waiting(ctx context.Context, view *authz.View, person string) ([]*Question, error) {
	var waiting []*Question
	for id := range requests.IDs(view) {
		r, err := get(view, id)
		shown := r != nil && r.State == Pending && checkAsker(ctx, view, r) == nil
		if shown && person != "" {
			shown, err = mayAnswer(ctx, view, person, r)
		}
		if err != nil {
			return nil, err
		}
		if shown {
			waiting = append(waiting, q.question(view.Model(), r))
		}
	}
	rank := map[Kind]int{ForRun: 1}
	slices.SortFunc(waiting, func(a, b *Question) int { return cmp.Or(rank[a.Kind]-rank[b.Kind], a.Created.Compare(b.Created)) })
	return waiting, nil
}

// Answer takes a person's answer. Until the call runs, anyone who may answer can still deny it;
// a denial can be taken back only by the person who made it. by is that person, as the change's author.
func (q *Queue) Answer(ctx context.Context, person *identity.Caller, by authz.Author, id string, a Answer) (*Outcome, error) {
	return q.change(ctx, id, func(view *authz.View, r *Request) (*Outcome, error) {
		switch err := checkAnswerer(ctx, view, person.Principal, r); {
		case !person.Person:
			return nil, fmt.Errorf("%w: only a person does, with their own key", ErrForbidden)
		case err != nil:
			return nil, err
		case person.Uses(r.Credential):
			return nil, fmt.Errorf("%w: this key made it. Answer with another, and give an agent a key of its own: `toolgate key create agent:NAME --for %s`", ErrForbidden, person.Principal)
		case a.Allow && person.Role != identity.Admin && q.needsAdmin(r):
			return nil, fmt.Errorf("%w: it opens a path or a private address to a sandbox, outside `grantable` in that server's sandbox mapping. "+
				"An admin can add it there, write the grant, or answer with a key made by `toolgate key create %s --role admin`", ErrForbidden, person.Principal)
		}
		if person.Role != identity.Admin {
			by.Source = authz.HandSource(person.Principal)
		}
		return q.apply(ctx, view, r, by, a)
	})
}

// QuestionFor returns the question to put to a caller's own client, or nil if the person at that client cannot answer the request.
func (q *Queue) QuestionFor(ctx context.Context, view *authz.View, caller *identity.Caller, r *Request) (*Question, error) {
	if caller.AnswersFor == "" || r.State != Pending || r.Other || r.Caller != caller.Principal || r.User != caller.User || q.needsAdmin(r) {
		return nil, nil
	}
	if may, err := mayAnswer(ctx, view, caller.AnswersFor, r); !may || err != nil {
		return nil, err
	}
	return q.question(view.Model(), r), nil
}

// An Asked names one putting of a question to a client.
type Asked struct {
	ID      string `json:"id"`
	Replies int    `json:"replies"`
}

// Asked names the putting of this question.
func (q *Question) Asked() Asked { return Asked{q.ID, q.Replies} }

// Reply takes what a client replied to a question that was put to this caller's key. by is the key, as the change's author.
// A reply that is none of the question's choices leaves the request pending. Either way, no second reply to that question counts.
func (q *Queue) Reply(ctx context.Context, caller *identity.Caller, by authz.Author, asked Asked, choice string) (*Outcome, error) {
	return q.change(ctx, asked.ID, func(view *authz.View, r *Request) (*Outcome, error) {
		open := *r
		if choice == Deny && r.State == Allowed { // until the call runs, it can still be denied
			open.State = Pending
		}
		question, err := q.QuestionFor(ctx, view, caller, &open)
		if question == nil || r.Replies != asked.Replies {
			return &Outcome{Request: r}, err
		}
		replied := *r
		replied.Replies++
		if !slices.ContainsFunc(question.Choices, func(c Choice) bool { return c.Answer == choice }) {
			return &Outcome{Request: &replied}, q.write(ctx, by, requests.Put(r.ID, &replied).IfUnchanged(view).Note("not answered in the client"))
		}
		by.Name, by.Source = caller.AnswersFor, authz.HandSource(caller.AnswersFor)
		return q.apply(ctx, view, &replied, by, Chosen(choice))
	})
}

// change runs a function on a request, again if someone else changed that meanwhile.
func (q *Queue) change(ctx context.Context, id string, apply func(*authz.View, *Request) (*Outcome, error)) (*Outcome, error) {
	for {
		view, err := q.index.store.View(ctx)
		if err != nil {
			return nil, err
		}
		r, err := get(view, id)
		if err != nil {
			return nil, err
		} else if r == nil {
			return nil, ErrUnknown
		}
		if outcome, err := apply(view, r); !errors.Is(err, authz.ErrConflict) {
			return outcome, err
		}
	}
}

// apply stores the answer of the person whom by names.
func (q *Queue) apply(ctx context.Context, view *authz.View, r *Request, by authz.Author, a Answer) (*Outcome, error) {
	now, person, guard := time.Now(), by.Name, by.Guard
	// The write may wait behind one that takes the person's right away.
	by.Guard = func(ctx context.Context, view *authz.View) error {
		if err := checkAnswerer(ctx, view, person, r); err != nil || guard == nil {
			return err
		}
		return guard(ctx, view)
	}
	decided := *r
	decided.State, decided.By, decided.Reason, decided.Expires = Denied, person, a.Reason, now.Add(q.expiry).UTC()
	if a.Allow {
		if err := checkAsker(ctx, view, r); err != nil {
			return nil, err
		}
		decided.State = Allowed
	}
	lasting := a.Always || !a.Expires.IsZero()
	if a.Allow && !lasting && r.Kind == ForPerson {
		if lasting = true; r.Seconds > 0 {
			a.Expires = now.Add(time.Duration(r.Seconds) * time.Second)
		}
	}
	switch {
	case r.State == decided.State && !lasting:
		return &Outcome{Request: r}, nil
	case r.State == Denied && r.By != person:
		return nil, fmt.Errorf("%w: %s denied it, and only they can take that back", ErrDecided, r.By)
	case lasting && r.Kind == ForApproval:
		return nil, fmt.Errorf("%w: a rule has each such call approved, so it can be allowed only once; to stop that, change the rule", ErrAnswer)
	case lasting:
		return q.grant(ctx, view, &decided, by, a.Expires)
	case a.Allow && !q.offersOnce(r):
		return nil, fmt.Errorf("%w: it widens a sandbox, which outlives the call, so say for how long, with --expires 1h or --always", ErrAnswer)
	}
	note := fmt.Sprintf("%s %s for %s", decided.State, r.Tool, r.Caller)
	return &Outcome{Request: &decided}, q.write(ctx, by, requests.Put(r.ID, &decided).IfUnchanged(view).Note(note))
}

// grant writes a request's grants, until a time or if that is zero for good. It deletes the request, and the caller's others that ask for no more.
func (q *Queue) grant(ctx context.Context, view *authz.View, r *Request, by authz.Author, end time.Time) (*Outcome, error) {
	change := authz.Change{By: by, OnDuplicate: authz.Replace}
	for _, k := range r.Grants {
		t := tuples.Tuple{Key: k}
		if !end.IsZero() {
			t.Condition = tuples.Until(end)
			// A longer grant may have been written since the request was made, and must not be cut short.
			if held, err := view.Check(ctx, engine.Query{User: k.User, Relation: k.Relation, Object: k.Object, Facts: engine.Facts{Now: end}}); err != nil {
				return nil, err
			} else if held {
				continue
			}
		}
		change.Writes = append(change.Writes, t)
	}
	granted := Ending{How: Granted, At: time.Now(), Until: end}
	change.Records = r.end(view, granted, fmt.Sprintf("granted for %s by %s", r.Tool, r.Caller))
	others, err := q.index.requestsOf(view, r.Caller)
	if err != nil {
		return nil, err
	}
	for _, other := range others {
		if other.ID != r.ID && other.State == Pending && other.Kind != ForApproval && other.Kind != ForPerson && Includes(r.Grants, other.Grants) {
			covered := *other
			covered.State, covered.By = Allowed, r.By
			change.Records = append(change.Records, covered.end(view, granted, "granted with "+r.ID)...)
		}
	}
	return &Outcome{r, change.Writes}, q.index.store.Write(ctx, change)
}

// offersOnce reports whether a call can run on a request's grants without their being written.
func (q *Queue) offersOnce(r *Request) bool {
	server := q.servers[r.server()]
	widens := func(k tuples.Key) bool { return server == nil || server.OpensSandbox(k.Object) }
	return r.Kind == ForApproval || r.Kind == ForCall && !slices.ContainsFunc(r.Grants, widens)
}

// needsAdmin reports whether an owner may not give one of a request's grants alone.
func (q *Queue) needsAdmin(r *Request) bool {
	server := q.servers[r.server()]
	return slices.ContainsFunc(r.Grants, func(k tuples.Key) bool { return server == nil || server.NeedsAdmin(k.Object) })
}
