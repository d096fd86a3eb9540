package service

import (
	"context"
	"errors"
	"time"

	"github.com/toolgate/toolgate/gate"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/identity"
	"github.com/toolgate/toolgate/internal/wire"
)

// This file is the watcher: the one goroutine that a write wakes, however many agents are connected.
// It tells streams when their lists change, ends whatever a revoked credential has open, and keeps the rest alive.
// A change goes first to the streams that it affects. Then a round checks every credential, since that is cheap.

const (
	// watchTick is how often the watcher looks at what the clock alone can change.
	watchTick = time.Second
	// After a round, or after following a change, the watcher does not do that again for pauseFactor times as long as that took.
	// So a burst of writes makes one notification, and a steady flow of them takes a bounded share of one core.
	pauseFactor = 4
	minPause    = 20 * time.Millisecond
	maxPause    = 2 * time.Second
	// tuplesPerList is about how many tuples can be read in the time that one caller's list takes.
	// It bounds the search for those whom a change affects, which must not cost more than listing for all.
	tuplesPerList = 100
)

var changedMethod = map[catalog.Kind]string{
	catalog.Tools: wire.ToolsChanged, catalog.Prompts: wire.PromptsChanged,
	catalog.Resources: wire.ResourcesChanged, catalog.Templates: wire.ResourcesChanged,
}

type watcher struct {
	agents  *Agents
	changed <-chan struct{}
	// followed is the view up to which each change has been brought to the streams that it affects. After a fault it is nil.
	followed *authz.View
	// followAt is the end of the pause after that.
	followAt time.Time
	// recheckDue is set from a change until the start of the round that checks every credential.
	recheckDue bool
}

func (a *Agents) watch(ctx context.Context) {
	w := watcher{agents: a, changed: a.service.Changed()}
	for nextTick := time.Now().Add(watchTick); ctx.Err() == nil; {
		if !w.recheckDue {
			select {
			case <-ctx.Done():
			case <-w.changed:
				w.followChange(ctx)
			case <-time.After(time.Until(nextTick)):
			case <-a.wake:
			}
		}
		start := time.Now()
		ticked := !start.Before(nextTick)
		if w.round(ctx, ticked); ticked {
			nextTick = time.Now().Add(max(watchTick, pauseFactor*time.Since(start)))
		} else {
			w.pause(ctx, pauseAfter(start))
		}
	}
}

func pauseAfter(start time.Time) time.Duration {
	return min(max(minPause, pauseFactor*time.Since(start)), maxPause)
}

// round visits all that is open. A change that comes meanwhile does not wait for its end.
func (w *watcher) round(ctx context.Context, ticked bool) {
	s := w.agents.newSweep(w.recheckDue, ticked)
	w.recheckDue = false
	for activity, stream := range w.agents.snapshot() {
		select {
		case <-w.changed:
			if !time.Now().Before(w.followAt) {
				w.followChange(ctx)
				s = w.agents.newSweep(s.recheckAll, ticked) // no stream may be listed on a view older than the one followed
			}
		default:
		}
		s.visit(ctx, activity, stream)
	}
}

// pause waits between two rounds, and follows changes meanwhile.
func (w *watcher) pause(ctx context.Context, length time.Duration) {
	for end := time.Now().Add(length); time.Now().Before(end); {
		select {
		case <-w.changed:
			w.followChange(ctx)
		case <-time.After(time.Until(end)):
		}
	}
}

// followChange visits the streams whose lists the latest writes can bear on, which are few for most writes.
// If they can bear on any, it leaves them all to the next round.
func (w *watcher) followChange(ctx context.Context) {
	time.Sleep(time.Until(w.followAt))
	start := time.Now()
	w.changed, w.recheckDue = w.agents.service.Changed(), true
	if names, known := w.advance(ctx); known {
		s := w.agents.newSweep(true, false)
		for stream := range w.agents.streamsOf(names) {
			stream.stale = true
			s.visit(ctx, stream.activity, stream)
		}
	} else {
		for _, stream := range w.agents.snapshot() {
			if stream != nil {
				stream.stale = true
			}
		}
	}
	w.followAt = time.Now().Add(pauseAfter(start))
}

// advance moves to the newest view, and returns whom the writes since the last one affect.
func (w *watcher) advance(ctx context.Context) (names []string, known bool) {
	earlier, open := w.followed, w.agents.Count()
	if w.followed = nil; open == 0 {
		return nil, false
	}
	view, err := w.agents.service.Store.View(ctx)
	if err != nil {
		return nil, false
	}
	// A request's view has the catalog's tuples as this replica's config makes them.
	r, err := w.agents.service.Setup().Gate.DryRunAs(new(identity.Caller), view)
	if err != nil {
		return nil, false
	}
	if w.followed = r.View; earlier == nil {
		return nil, false
	}
	return r.View.Affected(earlier, "resource", tuplesPerList*open)
}

// A sweep visits activities on one view. Those with the same credentials share its answers.
type sweep struct {
	agents *Agents
	// It always looks at what is new or stale. With recheckAll it also checks every credential, and with ticked it makes the timed lists.
	recheckAll, ticked bool
	view               *authz.View
	failed             bool
	requests           map[identity.Credentials]AgentRequest
	listings           map[listingKey]gate.Listing
}

func (a *Agents) newSweep(recheckAll, ticked bool) *sweep {
	return &sweep{agents: a, recheckAll: recheckAll, ticked: ticked, requests: map[identity.Credentials]AgentRequest{}, listings: map[listingKey]gate.Listing{}}
}

type listingKey struct {
	request  *gate.Request
	kind     catalog.Kind
	endpoint string
}

// visit looks at one activity. The stream is nil for a call.
func (s *sweep) visit(ctx context.Context, activity *Activity, stream *Stream) {
	now := time.Now()
	if activity.Connection != nil && now.Sub(activity.lastKeepAlive) >= s.agents.limits.KeepAlive {
		activity.lastKeepAlive = now
		activity.Connection.KeepAlive()
	}
	// Tokens expire all the time, so a call that began with a good one may finish. A stream would never finish.
	if expires := activity.caller.Expires; !expires.IsZero() && !now.Before(expires) {
		if stream != nil {
			activity.cancel(ErrExpired)
		}
		return
	}
	due := !activity.checked || stream != nil && (stream.stale || s.ticked && stream.timed)
	if !due && !s.recheckAll {
		return
	}
	if activity.checked = false; s.failed && s.view == nil {
		return // the database is down, and the next tick tries again
	}
	r, err := s.recheck(ctx, activity.credentials)
	switch activity.checked = err == nil && !r.Caller.Provisional; {
	case identity.Refused(err):
		activity.cancel(ErrRevoked)
	case errors.Is(err, identity.ErrUnavailable): // the next tick tries again, and other callers do not depend on this issuer
	case err != nil:
		s.failed = true
	case stream == nil:
	case due || stream.catalog != r.Catalog || stream.setup != r.Setup:
		stream.catalog, stream.setup = r.Catalog, r.Setup
		stream.updateFeeds(ctx, r)
		// A reload can give a key to another principal, under whose name no change finds the stream.
		changedHands := r.Caller.Principal != activity.caller.Principal || r.Caller.User != activity.caller.User
		stream.stale, stream.timed = false, s.compareLists(ctx, stream, r) || changedHands
	}
}

func (s *sweep) recheck(ctx context.Context, c identity.Credentials) (r AgentRequest, err error) {
	key := c
	key.Remote = ""
	r, known := s.requests[key]
	if !known {
		if r, err = s.agents.service.Recheck(ctx, s.view, c); err == nil {
			s.requests[key], s.view = r, r.View
		}
	}
	return r, err
}

// compareLists notifies a stream of each list that has changed, and reports whether the next tick must look again.
func (s *sweep) compareLists(ctx context.Context, stream *Stream, r AgentRequest) (again bool) {
	sent := ""
	for _, kind := range stream.kinds {
		key := listingKey{r.Request, kind, stream.Endpoint}
		listing, known := s.listings[key]
		if !known {
			var err error
			if listing, err = r.List(ctx, kind, stream.Endpoint); err != nil {
				return true
			}
			s.listings[key] = listing
		}
		again = again || listing.Timed
		if method := changedMethod[kind]; method != sent && stream.Known.differ(kind, listing.Items, stream.Endpoint) {
			if sent = method; !stream.Notify(method, nil) {
				return true
			}
		}
		stream.Known.set(kind, listing.Items)
	}
	return again
}
