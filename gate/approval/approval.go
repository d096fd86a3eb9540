// Package approval is the queue of all that waits for a person: calls under an approval rule, and requests for grants.
// Start with [Queue.Use], which is the caller's side. The person's side is in answer.go, and question.go has the words that they read.
package approval

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/gate/arguments"
	"github.com/toolgate/toolgate/gate/decision"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/desktop"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/tracing"
)

const (
	defaultExpiry = time.Hour
	// personExpiry is how long a person's request waits, since no call depends on it.
	personExpiry = 7 * 24 * time.Hour
)

// Requests are kept in memory on every replica, and each one interrupts a person.
const (
	maxArguments    = 256 << 10
	maxPerCaller    = 20
	maxPerPrincipal = 200 // over all the users that it acts for
)

// ErrTooMany refuses a request past those limits.
const ErrTooMany = decision.Refusal("too many of your calls have asked for approval: wait until some are used or expire")

// A Queue holds requests under one config. Its state is in the store, so any number may share one.
type Queue struct {
	expiry    time.Duration
	index     *Index
	servers   map[string]*arguments.Server
	announcer announcer
}

// New returns the queue of the index's store. The servers say what a grant would open in a sandbox.
func New(c config.Approvals, index *Index, servers map[string]*arguments.Server, notifier *desktop.Notifier, log *slog.Logger) *Queue {
	return &Queue{expiry: cmp.Or(c.Expires, defaultExpiry), index: index, servers: servers, announcer: newAnnouncer(c, notifier, cmp.Or(log, slog.Default()))}
}

// Use uses up an answer to each of the wanted requests, all or none, and returns those answers. If one has no answer yet,
// it returns that as pending, and opens it if it must. It goes by the view on which the call passed the other stages.
// Awaited is the request that this call has already waited for, if any.
func (q *Queue) Use(ctx context.Context, call *decision.Call, wanted []*Request, awaited *Request) (used []*Request, pending *Request, _ error) {
	view, by := call.View, call.Caller.Author()
	stored, err := q.index.requestsOf(view, call.Caller.Principal)
	if err != nil {
		return nil, nil, err
	}
	// An answer that writes grants deletes its request too, but then the call lacks them no more.
	if awaited != nil && slices.ContainsFunc(wanted, func(w *Request) bool { return w.Kind == awaited.Kind }) &&
		!slices.ContainsFunc(stored, func(r *Request) bool { return r.ID == awaited.ID }) {
		return nil, nil, decision.Refusal(awaited.name() + " has expired, or another call has used it. Repeat this call only if it should run again")
	}
	var ends []authz.RecordChange
	for _, w := range wanted {
		r := find(stored, w)
		switch {
		case r == nil:
			r, err = q.Open(ctx, w, call.Caller)
			return nil, r, err
		case r.State == Pending:
			return nil, r, nil
		case r.State == Denied:
			return nil, nil, r.Denial()
		}
		valid, err := mayAnswer(ctx, view, r.By, r, call.Tool.Tuples...)
		if err != nil {
			return nil, nil, err
		}
		if !valid || !q.offersOnce(r) {
			reopened := *r
			reopened.State, reopened.By, reopened.Reason = Pending, "", ""
			return nil, &reopened, unlessConflict(q.write(ctx, by, requests.Put(r.ID, &reopened).IfUnchanged(view).Note(r.By+" may no longer approve "+r.Tool)))
		}
		used = append(used, r)
		ends = append(ends, r.end(view, Ending{How: Used, At: time.Now(), Decision: call.ID}, "used "+r.Tool)...)
	}
	// If several calls race to use an answer, on any replicas, the conditional delete succeeds for only one. The others are decided again.
	if err := q.write(ctx, by, ends...); err != nil {
		return nil, used[0], unlessConflict(err)
	}
	return used, nil, nil
}

// Restore puts back the answers that a call has used, since that call was never sent.
func (q *Queue) Restore(ctx context.Context, caller *identity.Caller, used []*Request) error {
	var changes []authz.RecordChange
	for _, r := range used {
		changes = append(changes, requests.Put(r.ID, r).Note("not used after all, since the call to "+r.Tool+" was not sent"), ended.Delete(r.ID))
	}
	return q.write(ctx, caller.Author(), changes...)
}

// Open returns the stored request that answers for a wanted one, in any state. If there is none, it stores and announces that one.
func (q *Queue) Open(ctx context.Context, wanted *Request, caller *identity.Caller) (*Request, error) {
	// One at a time, since all but one of a principal's concurrent opens would conflict and start again.
	if err := q.index.opening.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer q.index.opening.Release(1)
	for {
		if r, err := q.open(ctx, *wanted, caller.Author()); !errors.Is(err, authz.ErrConflict) {
			return r, err
		}
	}
}

func (q *Queue) open(ctx context.Context, r Request, by authz.Author) (*Request, error) {
	view, err := q.index.store.RecordsView(ctx)
	if err != nil {
		return nil, err
	}
	others, err := q.index.requestsOf(view, r.Caller)
	if found := find(others, &r); found != nil || err != nil {
		return found, err
	}
	var changes []authz.RecordChange
	ofCaller := 0
	for _, other := range others {
		if other.Call == r.Call {
			changes = append(changes, requests.Delete(other.ID).IfUnchanged(view).Note("replaced, since it asked for something else"))
		} else if other.User == r.User {
			ofCaller++
		}
	}
	if r.Kind == ForRun { // these take at most half of the room, and leave the rest to calls
		ofCaller *= 2
	}
	if ofCaller >= maxPerCaller || len(others)-len(changes) >= maxPerPrincipal {
		return nil, ErrTooMany
	}
	r.ID, r.Created = strings.ToLower(rand.Text()[:12]), time.Now().UTC()
	if r.Expires = r.Created.Add(q.expiry); r.Kind == ForPerson {
		r.Expires = r.Created.Add(max(q.expiry, personExpiry))
	}
	changes = append(changes, requests.Put(r.ID, &r).IfUnchanged(view).Note("asked for "+r.Tool), latest.Put(r.Caller, &r.ID).IfUnchanged(view))
	if err := q.write(ctx, by, changes...); err != nil {
		return nil, err
	}
	return &r, q.announcer.announce(&r)
}

// find returns the stored request that answers for a wanted one, or nil. A denial comes before any other answer.
func find(stored []*Request, wanted *Request) (found *Request) {
	for _, r := range stored {
		switch {
		case r.Call != wanted.Call:
		case r.State == Denied:
			return r
		case r.covers(wanted) && (found == nil || r.State == Allowed): // a retry may have opened a second before the first was restored
			found = r
		}
	}
	return found
}

// get returns a request, or nil if it is gone or has expired.
func get(view *authz.View, id string) (*Request, error) {
	r, err := requests.Get(view, id)
	if r == nil || err != nil || r.expired(time.Now()) {
		return nil, err
	}
	return r, nil
}

// Wait returns once a request is answered or gone.
func (q *Queue) Wait(ctx context.Context, id string) error {
	changed, stop := q.index.watch(id)
	defer stop()
	for {
		view, err := q.index.store.RecordsView(context.WithoutCancel(ctx)) // it looks once, however short the wait
		if err != nil {
			return err
		}
		r, err := get(view, id)
		if r == nil || r.State != Pending {
			return err
		}
		select {
		case <-changed:
		case <-time.After(time.Until(r.Expires)):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (q *Queue) write(ctx context.Context, by authz.Author, changes ...authz.RecordChange) error {
	by.TraceID = cmp.Or(by.TraceID, tracing.FromContext(ctx).TraceID())
	return q.index.store.Write(ctx, authz.Change{By: by, Records: changes})
}

// unlessConflict drops the error that says that another call or replica changed a request first.
func unlessConflict(err error) error {
	if errors.Is(err, authz.ErrConflict) {
		return nil
	}
	return err
}

// Pending tells the caller of a request that has no answer yet.
func (q *Queue) Pending(r *Request) decision.Refusal {
	by := r.Expires.Format(time.RFC3339)
	if r.Kind == ForApproval {
		return decision.Refusal(fmt.Sprintf("approval %s is pending. Once a person has run `toolgate approval allow %[1]s`, "+
			"repeat this call with the same arguments, by %s", r.ID, by))
	}
	return decision.Refusal(fmt.Sprintf("request %s is pending, for a grant that this call lacks. %s. Then repeat this call with the same arguments, by %s", r.ID, q.HowToAnswer(r), by))
}

// HowToAnswer says who can answer a request, and with which command. It is for the caller, and so names no grant.
func (q *Queue) HowToAnswer(r *Request) string {
	who := "An owner of server " + r.server()
	switch {
	case r.Other:
		who = "A second person who is an approver"
	case r.Kind == ForApproval:
		who = "An approver"
	case q.needsAdmin(r):
		who += " who is also an admin"
	}
	return who + " can answer with `toolgate approval watch`, or in the console"
}
