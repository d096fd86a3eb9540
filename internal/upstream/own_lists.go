// This file tells the catalog what each caller's own session offers, which may differ from what the gate is offered.

package upstream

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/internal/catalog"
	"github.com/toolgate/toolgate/internal/clock"
)

const (
	// firstListTimeout is how long a new session's first call waits for the session's tools.
	firstListTimeout = 5 * time.Second
	// ownListWait is how long after a change a caller's request waits for the lists to be read.
	ownListWait = 2 * time.Second
	// failedListPause is how soon a session whose tools could not be read is asked again.
	failedListPause = time.Second
)

// ownLists is the state of the reading of one caller's session.
type ownLists struct {
	catalog.Session
	refresh chan struct{}

	// Server.mu guards the rest. While a reading is due or under way, fresh is open, and staleSince says since when.
	fresh      chan struct{}
	staleSince time.Time
	// due is when the lists are read again if the session is used, in case the server does not announce its changes.
	due time.Time
	// failure is why the tools could not be read last time.
	failure error
	// prompted is set if the next reading is only because the gate's own had changes. It must not prompt one of those in turn,
	// or a server whose lists differ each time would be read without end.
	prompted bool
}

// personal reports whether the server is told who calls, and so may offer each caller other lists.
func (s *Server) personal() bool {
	return s.config.PerUser() || s.config.CallerHeader != "" && !s.config.Shared
}

// newOwnLists returns nil for the gate's own session, and where nobody keeps a catalog.
func (s *Server) newOwnLists(key poolKey) *ownLists {
	if key == (poolKey{}) || s.options.Catalog == nil {
		return nil
	}
	l := &ownLists{refresh: make(chan struct{}, 1)}
	owner := catalog.Owner{Principal: key.owner.Principal, User: key.owner.User} // all of a caller's clients have one catalog
	l.Session = catalog.Session{Server: s.config.Name, Owner: owner, Personal: s.personal(), Reread: func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		l.prompted = true
		l.markStale()
	}}
	return l
}

// markStale asks for a reading. The caller holds Server.mu.
func (l *ownLists) markStale() {
	if signal(l.refresh); l.fresh == nil {
		l.fresh, l.staleSince = make(chan struct{}), time.Now()
	}
}

// rereadIfDue does nothing for nil, or before the first reading. The caller holds Server.mu.
func (l *ownLists) rereadIfDue(now time.Time) {
	if l != nil && l.fresh == nil && !l.due.IsZero() && now.After(l.due) {
		l.markStale()
	}
}

// listsChanged has the session's lists read again.
func (x *session) listsChanged() {
	if x.entry.lists == nil {
		x.server.Refresh()
		return
	}
	x.server.mu.Lock()
	defer x.server.mu.Unlock()
	x.entry.lists.markStale()
}

// readFirstTools runs before a caller's session takes its first call, so that a tool which has changed is held by then.
// If the server does not answer, the caller has the tools that the gate itself is offered, which are pinned too.
func (x *session) readFirstTools() {
	ctx, cancel := context.WithTimeoutCause(x.ctx, firstListTimeout, ErrTimeout)
	defer cancel()
	if !x.declareOwn(ctx, false) || x.entry.lists.Personal {
		x.listsChanged()
	}
}

// followOwnLists reads a caller's session after each change, until the session leaves the pool.
func (x *session) followOwnLists() {
	s, l := x.server, x.entry.lists
	ctx, cancel := x.entry.whilePooled(x.ctx)
	defer cancel()
	defer s.options.Catalog.EndSession(&l.Session)
	if x.modern {
		go x.listenForChanges(ctx)
	}
	for pause := time.Duration(0); clock.Sleep(ctx, pause); pause = refreshPause {
		select {
		case <-l.refresh:
			x.declareOwn(ctx, true)
		case <-ctx.Done():
		}
		s.mu.Lock()
		if l.fresh != nil && len(l.refresh) == 0 {
			close(l.fresh)
			l.fresh = nil
		}
		s.mu.Unlock()
	}
}

// declareOwn reads the session's tools, or all its lists, and gives them to the catalog. It reports whether the tools could be read.
func (x *session) declareOwn(ctx context.Context, all bool) bool {
	s, l := x.server, x.entry.lists
	s.mu.Lock()
	prompted := l.prompted
	l.prompted = false
	s.mu.Unlock()
	declare := func(d catalog.Declaration) {
		news, err := s.options.Catalog.DeclareSession(ctx, &l.Session, d)
		if err != nil && ctx.Err() == nil {
			s.log.Warn("the tools of a caller's session cannot be stored", "error", err)
		}
		if news && !prompted {
			s.Refresh()
		}
	}
	d, err := x.readTools(ctx, false)
	s.mu.Lock()
	if l.due, l.failure = time.Now().Add(pollInterval), err; err != nil {
		l.due = time.Now().Add(failedListPause)
	}
	s.mu.Unlock()
	if err != nil {
		s.log.Debug("the tools of a caller's session cannot be read", "error", err)
		return false
	}
	declare(d)
	for _, list := range sideLists {
		if _, fails := s.sideLists.failure(list.kind); !all || fails || x.capabilities.Get(list.capability) == nil {
			continue
		}
		if items, err := x.list(ctx, list.method, list.kind); err == nil {
			declare(catalog.Declaration{Items: map[catalog.Kind][]jsontext.Value{list.kind: items}})
		}
	}
	return true
}

// checkTool refuses a call that was decided on another definition than the session's own.
func (s *Server) checkTool(ctx context.Context, entry *poolEntry, tool *catalog.Item) error {
	if tool != nil && s.config.Shared && !s.stateless() {
		return s.checkSharedTool(ctx, entry, tool)
	}
	l := entry.lists
	if l == nil || tool == nil || l.Takes(tool) {
		return nil
	}
	s.mu.Lock()
	failure := l.failure
	s.mu.Unlock()
	if failure != nil && !l.Listed() {
		return s.notSent(ctx, failure)
	}
	return ErrChanged
}

// NeedsSession reports whether only a session could tell what the server offers an owner, who has none.
func (s *Server) NeedsSession(owner Owner, client Client) bool {
	if !s.personal() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return (s.status.State != Down || s.declaring.Load()) && s.pool[s.keyFor(owner, client)] == nil
}

// StartSession starts an owner's session, unless there is one, and does not wait for it.
func (s *Server) StartSession(owner Owner, client Client) {
	if entry, err := s.join(s.keyFor(owner, client)); err == nil { // a call would meet the same error, and report it
		s.release(entry)
	}
}

// AwaitLists waits briefly if an owner's session is starting, or has lists that are being read. It reports whether it waited.
func (s *Server) AwaitLists(ctx context.Context, owner Owner, client Client) (waited bool) {
	s.mu.Lock()
	entry := s.pool[s.keyFor(owner, client)]
	s.mu.Unlock()
	if entry == nil || entry.lists == nil {
		return false
	}
	await := func(done <-chan struct{}, since time.Time) {
		select {
		case <-done:
			return
		default:
		}
		if left := ownListWait - time.Since(since); done != nil && left > 0 {
			waited = true
			select {
			case <-done:
			case <-time.After(left):
			case <-entry.pooled.Done():
			case <-ctx.Done():
			}
		}
	}
	if entry.lists.Personal {
		await(entry.ready, entry.started)
	}
	s.mu.Lock()
	entry.lists.rereadIfDue(time.Now())
	fresh, since := entry.lists.fresh, entry.lists.staleSince
	s.mu.Unlock()
	await(fresh, since)
	return waited
}

// checkSharedTool is [Server.checkTool] for the session that all callers share. A call may have started that before the catalog is read again.
func (s *Server) checkSharedTool(ctx context.Context, entry *poolEntry, tool *catalog.Item) error {
	if !entry.shared.Listed() {
		s.Refresh()
		d, err := entry.session.readTools(ctx, false)
		if err != nil {
			return s.notSent(ctx, err)
		}
		entry.shared.NoteTools(s.config.Name, d)
	}
	if !entry.shared.Takes(tool) {
		return ErrChanged
	}
	return nil
}
