package storeimport

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/tuples"
)

const parallelLookups = 8

// states holds what each of some tuples is to become. Nil deletes it.
type states map[tuples.Key]*tuples.Tuple

// startChangelog makes the changelog be read from just before now. If the source does not say the time, that is from its beginning.
func (s *store) startChangelog(ctx context.Context) error {
	_, _, now, err := s.source.Changes(ctx, "", time.Time{}, authz.Page{Size: 1})
	if s.window, s.progress.Token, s.progress.Since = (window{}), "", now; !now.IsZero() {
		s.progress.Since = now.Add(-settleTime)
	}
	return fromSource(err)
}

// catchUp applies all that the changelog shows at the time of the call, and resolves every doubt.
func (s *store) catchUp(ctx context.Context) error {
	var reachedEnd time.Time
	for rounds := 0; ; rounds++ {
		if err := s.applyChanges(ctx); err != nil {
			return err
		}
		if !s.window.complete {
			continue
		}
		if reachedEnd.IsZero() {
			reachedEnd, rounds = time.Now(), 0
		}
		owed := func(c change) bool { return !c.applied && !c.seen.After(reachedEnd) }
		if len(s.doubts) == 0 && !slices.ContainsFunc(s.window.changes, owed) {
			return nil
		}
		if rounds > 0 {
			if err := sleep(ctx, busyPoll); err != nil {
				return err
			}
		}
	}
}

// keepUp is called during long work, so that a store which takes queries does not fall behind meanwhile.
func (s *store) keepUp(ctx context.Context) error {
	if !s.ready || time.Since(s.window.began) < batchTime {
		return nil
	}
	return s.catchUp(ctx)
}

// applyChanges reads the changelog once more, and applies in one batch what that read and the one before agree on.
// It goes on from a new place if the source has forgotten the old one.
func (s *store) applyChanges(ctx context.Context) error {
	err := s.applyWindow(ctx)
	if errors.Is(err, authz.ErrCursor) && s.progress.Token != "" {
		s.note("the source no longer knows the place in its changelog, so all tuples are compared")
		s.compareDue = time.Time{}
		return s.startChangelog(ctx)
	}
	return err
}

func (s *store) applyWindow(ctx context.Context) (err error) {
	previous, before := s.window, s.progress
	var b authz.ImportBatch
	if previous.pending() != nil {
		// Changes go with the model that they were written under, and a model with the changes from before it.
		if b, err = s.newestModel(ctx); err == nil && len(b.Models) > 0 {
			s.modelsDue = time.Time{}
			previous, err = s.readWindow(ctx, previous)
		}
		if err != nil {
			return err
		}
	}
	var lookedUp states
	if previous.complete {
		doubts := previous.unreliable(s.progress.Compared)
		maps.Copy(doubts, s.doubts)
		if lookedUp, err = s.lookUp(ctx, slices.Collect(maps.Keys(doubts))); err != nil {
			return err
		}
	}
	w, err := s.readWindow(ctx, previous)
	if err != nil {
		return err
	}
	applied := 0
	if count := w.stable(previous); !w.rollsBack(count, s.progress.Through) {
		next, fresh := s.advance(w, count, lookedUp)
		if err := s.addTuples(&b, next); err != nil {
			return err
		}
		if applied = fresh; previous.complete {
			clear(s.doubts)
		}
		if token := w.settle(); token != "" {
			s.progress.Token, w.bytes = token, 0
		}
	}
	if !w.complete {
		s.compareDue = time.Time{}
		if len(previous.changes) >= len(w.changes) && s.progress.Token == before.Token {
			w.bytes = 2 * max(windowBytes, w.bytes) // one transaction fills the window
		}
	}
	if len(b.Models)+len(b.Writes)+len(b.Deletes) > 0 || s.progress != before {
		if err := s.write(ctx, b); err != nil {
			return err
		}
	}
	s.window = w
	s.report(func(r *Result) {
		if r.Changes += applied; s.ready {
			r.AsOf = w.asOf()
		}
	})
	return nil
}

// advance marks the first count changes as applied, and returns what that makes of their tuples, and how many were not applied before.
// What was looked up just before the read overrides them, unless the tuple has a later change, which the lookup may have seen too early.
func (s *store) advance(w window, count int, lookedUp states) (next states, fresh int) {
	next = states{}
	for i := range w.changes[:count] {
		c := &w.changes[i]
		if _, changed := next[c.Key]; c.applied && !changed {
			continue
		}
		if next[c.Key] = &c.Tuple; c.Deleted {
			next[c.Key] = nil
		}
		if !c.applied {
			c.applied, fresh = true, fresh+1
		}
		if c.At.After(s.progress.Through) {
			s.progress.Through = c.At
		}
	}
	for _, later := range w.changes[count:] {
		delete(lookedUp, later.Key)
	}
	maps.Copy(next, lookedUp)
	return next, fresh
}

func (s *store) addTuples(b *authz.ImportBatch, next states) (err error) {
	for _, k := range slices.SortedFunc(maps.Keys(next), tuples.Key.Compare) {
		if t := next[k]; t != nil {
			b.Writes = append(b.Writes, *t)
		} else if k.Validate() == nil {
			b.Deletes = append(b.Deletes, k)
		}
	}
	b.Writes, err = s.storable(b.Writes)
	return err
}

// lookUp asks the source for each of some tuples as it is now.
func (s *store) lookUp(ctx context.Context, keys []tuples.Key) (states, error) {
	keys = slices.DeleteFunc(keys, func(k tuples.Key) bool { return k.Validate() != nil })
	if len(keys) == 0 {
		return nil, nil
	}
	found := make([]*tuples.Tuple, len(keys))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(parallelLookups)
	for i, k := range keys {
		group.Go(func() error {
			for t, err := range s.source.Read(reading, tuples.Filter(k)) {
				found[i] = &t
				return err
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fromSource(err)
	}
	// A store that is gone reads as empty, which must not empty this one.
	if _, err := s.source.Describe(ctx); err != nil {
		return nil, fromSource(err)
	}
	byKey := make(states, len(keys))
	for i, k := range keys {
		byKey[k] = found[i]
	}
	return byKey, nil
}
