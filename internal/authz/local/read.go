package local

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

const (
	defaultPageSize = 50
	// fewTuples is how many tuples of one user are sorted in memory for each page.
	fewTuples = 5000
)

func pageSize(p authz.Page) int { return cmp.Or(max(p.Size, 0), defaultPageSize) }

func encodeCursor(text string) string { return base64.URLEncoding.EncodeToString([]byte(text)) }

// decodeCursor fills values from a cursor that has the format.
func decodeCursor(cursor, format string, values ...any) error {
	text, err := base64.URLEncoding.DecodeString(cursor)
	if err == nil {
		_, err = fmt.Sscanf(string(text), format, values...)
	}
	if err != nil {
		return authz.ErrCursor
	}
	return nil
}

// Read returns a page of the tuples that match, and the next page's cursor if there is one.
func (l *Backend) Read(ctx context.Context, store string, f tuples.Filter, p authz.Page) ([]authz.Written, string, error) {
	return l.readPage(ctx, func() (*storeState, error) { return l.readyStore(ctx, store, authz.Consistent) }, f, p)
}

func (l *Backend) readPage(ctx context.Context, find func() (*storeState, error), f tuples.Filter, p authz.Page) (page []authz.Written, next string, err error) {
	const format = "tuples %q %q %q"
	var after tuples.Key
	if p.Cursor != "" {
		if decodeCursor(p.Cursor, format, &after.User, &after.Relation, &after.Object) != nil || after.Validate() != nil || !f.Matches(after) {
			return nil, "", authz.ErrCursor
		}
	}
	s, err := find()
	if err != nil || !storage.Storable(tuples.Key(f).String()) {
		return nil, "", err
	}
	var stored []storage.Contribution
	err = l.db.Snapshot(ctx, func(tx *storage.Tx) (err error) {
		stored, err = s.page(tx, f, after, pageSize(p)+1)
		return err
	})
	if err != nil {
		return nil, "", err
	}
	if len(stored) > pageSize(p) {
		stored = stored[:pageSize(p)]
		last := stored[len(stored)-1]
		next = encodeCursor(fmt.Sprintf(format, last.User, last.Relation, last.Object))
	}
	page = make([]authz.Written, len(stored))
	for i, c := range stored {
		page[i].At = c.At.UTC()
		if page[i].Tuple, err = ledger.DecodeTuple(c.Key, c.Condition); err != nil {
			return nil, "", err
		}
	}
	return page, next, nil
}

// page finds tuples by the database's one index, on objects, or else by memory's. A second index would slow every write.
func (s *storeState) page(tx *storage.Tx, f tuples.Filter, after tuples.Key, limit int) ([]storage.Contribution, error) {
	keys, few := s.fewKeys(f, after)
	if !few {
		return tx.Page(s.id, f, after, limit)
	}
	var page []storage.Contribution
	// One batch fills the page, unless tuples were deleted meanwhile.
	for batch := range slices.Chunk(keys, limit) {
		stored, err := tx.ContributionsTo(s.id, batch)
		if err != nil {
			return nil, err
		}
		page = append(page, slices.DeleteFunc(stored, func(c storage.Contribution) bool { return !c.InForce })...)
		if len(page) >= limit {
			break
		}
	}
	slices.SortFunc(page, func(a, b storage.Contribution) int { return a.Compare(b.Key) })
	return page, nil
}

// fewKeys returns the sorted keys of one user's tuples, if they are few: those are the ones that a scan of the objects is slow to find.
func (s *storeState) fewKeys(f tuples.Filter, after tuples.Key) (keys []tuples.Key, few bool) {
	if f.User == "" || strings.HasSuffix(f.User, ":") {
		return nil, false
	}
	count := 0
	for t := range s.graph.Read(f) {
		if count++; count > fewTuples {
			return nil, false
		}
		if t.Compare(after) > 0 {
			keys = append(keys, t.Key)
		}
	}
	slices.SortFunc(keys, tuples.Key.Compare)
	return keys, true
}

// Contributions returns every contribution to these tuples, in no set order.
func (l *Backend) Contributions(ctx context.Context, store string, keys []tuples.Key) (all []storage.Contribution, err error) {
	if len(keys) == 0 {
		return nil, nil
	}
	err = l.db.Snapshot(ctx, func(tx *storage.Tx) (err error) {
		all, err = tx.ContributionsTo(store, keys)
		return err
	})
	return all, err
}

// ContributionsToPage returns every contribution to the tuples of a page.
func (l *Backend) ContributionsToPage(ctx context.Context, store string, page []authz.Written) ([]storage.Contribution, error) {
	keys := make([]tuples.Key, len(page))
	for i, t := range page {
		keys[i] = t.Key
	}
	return l.Contributions(ctx, store, keys)
}

// Changes returns a page of tuple changes, oldest first, and the cursor to go on from: p.Cursor again if there are none.
// objectType and since narrow them, unless zero. A cursor overrides since.
func (l *Backend) Changes(ctx context.Context, store, objectType string, since time.Time, p authz.Page) (page []authz.Written, next string, err error) {
	const format = "changes %d %d %q"
	var from storage.Position
	// prunedTo is the time of the last pruned change. It follows the rest of a cursor, unless it is zero.
	var prunedTo storage.Time
	if !since.IsZero() {
		from.At = storage.Time(since.UnixMicro())
	}
	if p.Cursor != "" {
		var cursorType string
		if decodeCursor(p.Cursor, format, &from.At, &from.Index, &cursorType) != nil || from.Index < 0 {
			return nil, "", authz.ErrCursor
		}
		if cursorType != objectType {
			return nil, "", authz.ErrCursorType
		}
		_ = decodeCursor(p.Cursor, format+" %d", &from.At, &from.Index, &cursorType, &prunedTo) // it stays zero if it is not there
	}
	if _, err := l.readyStore(ctx, store, authz.Consistent); err != nil || !storage.Storable(objectType) {
		return nil, p.Cursor, err
	}
	var events []storage.Event
	err = l.db.Snapshot(ctx, func(tx *storage.Tx) (err error) {
		horizon, err := tx.Horizon(store)
		if err == nil {
			err = checkPosition(from, horizon.Ends[objectType], prunedTo, p.Cursor != "")
		}
		if err != nil {
			return err
		}
		prunedTo = horizon.Ends[objectType].At
		events, err = tx.History(store, objectType, from, pageSize(p))
		return err
	})
	if err != nil || len(events) == 0 {
		return nil, p.Cursor, err
	}
	page = make([]authz.Written, len(events))
	for i, e := range events {
		page[i].At, page[i].Deleted = e.At.UTC(), e.Deleted
		if page[i].Tuple, err = ledger.DecodeTuple(e.Key, e.Condition); err != nil {
			return nil, "", err
		}
	}
	last := events[len(events)-1]
	if next = fmt.Sprintf(format, last.At, last.Index+1, objectType); prunedTo != 0 {
		next += " " + prunedTo.String()
	}
	return page, encodeCursor(next), nil
}
