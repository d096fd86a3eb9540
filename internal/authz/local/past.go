// This file makes a view of a store as it was: today's graph, under an overlay that undoes the changes since then.

package local

import (
	"context"
	"fmt"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/storage"
)

// maxClockSkew is how much later than a decision the write that it rested on may be dated, since replicas' clocks differ.
const maxClockSkew = time.Minute

func noHistory(format string, args ...any) error {
	return fmt.Errorf("%w: %s", authz.ErrNoHistory, fmt.Sprintf(format, args...))
}

func exactly(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// ViewAt returns a store's tuples and model as they were at a moment.
func (l *Backend) ViewAt(ctx context.Context, store string, at authz.Moment) (*authz.View, error) {
	if now := time.Now(); at.Revision == 0 && at.Time.After(now) {
		return nil, noHistory("it is in the future: give a time before %s", exactly(now))
	}
	current, err := l.current(ctx, authz.Consistent)
	if err != nil {
		return nil, err
	}
	s, err := current.store(store)
	if err != nil {
		return nil, err
	}
	if err := s.checkReady(); err != nil {
		return nil, err
	}
	if i := s.header.Import; i != nil && at.Time.Before(i.ReadySince) {
		return nil, noHistory("it starts at %s, when the store's import caught up: give a later time", exactly(i.ReadySince))
	}
	var plan *engine.Plan
	var undo []storage.Change
	err = l.db.Snapshot(ctx, func(tx *storage.Tx) (err error) {
		if at.Revision, err = s.revisionAt(tx, current.head, at); err != nil {
			return err
		}
		if plan, err = s.modelAt(at); err != nil {
			return err
		}
		undo, err = tx.Undo(s.id, current.head.Revision, at.Revision)
		return err
	})
	if err != nil {
		return nil, err
	}
	back, err := decodeEdit(undo)
	if err != nil {
		return nil, err
	}
	then := s.graph.ViewWithPlan(plan).With(engine.Overlay{Add: back.add, Remove: back.remove})
	view := authz.NewView(graph.InMemory(then), at.Revision, s.records, authz.NewHistory())
	view.At = at.Time
	return view, nil
}

// revisionAt returns a moment's revision, if the log leads from there to head.
func (s *storeState) revisionAt(tx *storage.Tx, head storage.Head, at authz.Moment) (uint64, error) {
	if follows, err := tx.Follows(head); err != nil {
		return 0, err
	} else if !follows {
		return 0, noHistory("the database was restored just now: ask again")
	}
	horizon, err := tx.Horizon(s.id)
	if err == nil {
		err = checkMoment(horizon, at)
	}
	if err != nil {
		return 0, err
	}
	gaps, err := tx.Gaps()
	if err != nil {
		return 0, err
	}
	clock := storage.Time(at.Time.UnixMicro())
	for _, g := range gaps {
		if at.Revision == 0 && g.From < clock && clock < g.To || g.FromRevision < at.Revision && at.Revision < g.ToRevision {
			return 0, noHistory("a restore at %s put the database back to %s, and what was written between the two is lost; `toolgate audit query --kind change` may still show it",
				exactly(g.To.UTC()), exactly(g.From.UTC()))
		}
	}
	if at.Revision > 0 {
		last, err := tx.LastChange(at.Revision)
		if err == nil && (at.Revision > head.Revision || last.At.UTC().After(at.Time.Add(maxClockSkew))) {
			err = errOtherDatabase
		}
		return at.Revision, err
	}
	if at.Time.Before(s.header.Created) {
		return 0, noHistory("it starts at %s, when the store was created: give a later time", exactly(s.header.Created))
	}
	revision, exact, err := tx.RevisionAt(s.id, clock)
	if !exact {
		// Once a model's commit is pruned, its id still says in which millisecond it was written. An imported one arrived later than that.
		s.records.Of(modelKind).Scan(func(id string, r *authz.Record) bool {
			if made, err := ulid.Parse(id); err == nil && made.Time() < ulid.Timestamp(at.Time) {
				revision = max(revision, r.Revision)
			}
			return true
		})
	}
	return min(max(revision, horizon.Revision), head.Revision), err
}

var errOtherDatabase = noHistory("the database has since been replaced by another, or by an older copy")

// modelAt returns the model that was the newest at a moment's revision.
func (s *storeState) modelAt(at authz.Moment) (*engine.Plan, error) {
	var newest string
	s.records.Of(modelKind).Reverse(func(id string, r *authz.Record) bool {
		if r.Revision <= at.Revision {
			newest = id
		}
		return newest == ""
	})
	switch {
	case at.Model != "" && at.Model != newest:
		return nil, errOtherDatabase
	case newest == "":
		return nil, noHistory("the store had no model yet at %s: give a later time", exactly(at.Time))
	}
	return s.plan(newest)
}
