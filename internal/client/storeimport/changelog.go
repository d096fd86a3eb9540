// This file reads OpenFGA's changelog, and finds the part of it that is safe to apply.
//
// OpenFGA orders its changelog by ids that it makes before a transaction starts. So with several writers, a change can appear behind a
// continuation token, the changes of two transactions can be interleaved, and two changes to one tuple can be listed the wrong way round.
// All that marks the changes of one transaction is that they have the same time.

package storeimport

import (
	"context"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/tuples"
)

const (
	// settleTime is how long a change is read again and again, in case another commits behind it. OpenFGA gives a request 3 seconds by default.
	settleTime = 5 * time.Second
	// windowBytes is where a read of a long backlog stops. Its last tailChanges may belong to transactions that go on after them.
	windowBytes = 4 << 20
	tailChanges = 1000
)

// A change is one entry of the changelog.
type change struct {
	authz.Written
	// seen is the end of the first read that had it, by this machine's clock.
	seen    time.Time
	applied bool
	// token, if the change is the last of its page, asks for those after it.
	token string
}

// A changeID is the same for a change in every read. Where the source's clock is coarse, several changes can share one.
type changeID struct {
	tuples.Key
	deleted bool
	at      int64
}

func (c change) id() changeID { return changeID{c.Key, c.Deleted, c.At.UnixNano()} }

// A window is one read of the changelog, from the last change that has settled.
type window struct {
	changes []change
	// began is when the read did. sourceTime is when it ended by the source's clock, in whole seconds, or zero if the source does not say.
	began, sourceTime time.Time
	// complete is set if it reached the end of the changelog.
	complete bool
	// bytes is the size at which it would stop, if that is more than windowBytes.
	bytes int
}

// readWindow reads the changelog again, and keeps what the previous read knew of each change.
func (s *store) readWindow(ctx context.Context, previous window) (window, error) {
	w := window{began: time.Now(), bytes: previous.bytes}
	page := authz.Page{Size: fgaclient.MaxPage, Cursor: s.progress.Token}
	for bytes := 0; !w.complete && bytes < max(windowBytes, w.bytes); {
		since := s.progress.Since
		if page.Cursor != "" {
			since = time.Time{}
		}
		found, next, now, err := s.source.Changes(ctx, "", since, page)
		if err != nil {
			return w, fromSource(err)
		}
		for _, written := range found {
			w.changes, bytes = append(w.changes, change{Written: written}), bytes+size(written.Tuple)
		}
		if len(found) > 0 {
			w.changes[len(w.changes)-1].token = next
		}
		page.Cursor, w.sourceTime, w.complete = next, now, len(found) < page.Size || next == ""
	}
	w.inherit(previous, time.Now())
	return w, nil
}

// inherit marks each change as the previous read had it, or else as first seen now.
func (w window) inherit(previous window, now time.Time) {
	known := make(map[changeID][]int, len(previous.changes))
	for i, c := range previous.changes {
		known[c.id()] = append(known[c.id()], i)
	}
	for i := range w.changes {
		c := &w.changes[i]
		if c.seen = now; len(known[c.id()]) > 0 {
			was := previous.changes[known[c.id()][0]]
			c.seen, c.applied, known[c.id()] = was.seen, was.applied, known[c.id()][1:]
		}
	}
}

// stable returns how many of the first changes make up whole transactions, with none missing that committed before one of them.
// Those are the changes that the previous read had too, since all that it saw had committed before this read began.
func (w window) stable(previous window) int {
	same := 0
	for same < min(len(w.changes), len(previous.changes)) && w.changes[same].id() == previous.changes[same].id() {
		same++
	}
	if !w.complete {
		same = min(same, len(w.changes)-tailChanges)
	}
	last := make(map[int64]int)
	for i, c := range w.changes {
		last[c.At.UnixNano()] = i
	}
	count, open := 0, 0
	for i := range same {
		if open = max(open, last[w.changes[i].At.UnixNano()]); open == i {
			count = i + 1
		}
	}
	return count
}

// rollsBack reports whether applying only the first count changes could undo one that this importer, or an earlier one, has applied.
func (w window) rollsBack(count int, through time.Time) bool {
	return slices.ContainsFunc(w.changes[count:], func(c change) bool { return !c.At.After(through) })
}

// unreliable returns the tuples whose state the changelog cannot be trusted for: those that changed twice in a short time,
// and those whose change is older than the last comparison, which may have brought a later state.
func (w window) unreliable(compared time.Time) map[tuples.Key]bool {
	keys, earlier := map[tuples.Key]bool{}, map[tuples.Key]change{}
	for _, c := range w.changes {
		other, repeated := earlier[c.Key]
		bothApplied := c.applied && other.applied
		if repeated && !bothApplied && c.At.Sub(other.At) < settleTime || !c.applied && c.At.Before(compared) {
			keys[c.Key] = true
		}
		earlier[c.Key] = c
	}
	return keys
}

// pending returns the first change that is yet to be applied, or nil.
func (w window) pending() *change {
	if i := slices.IndexFunc(w.changes, func(c change) bool { return !c.applied }); i >= 0 {
		return &w.changes[i]
	}
	return nil
}

// settle drops the pages that need not be read again, and returns the token after them, if there are any.
// In a backlog that is every page that is applied, and a comparison then finds what committed behind them.
func (w *window) settle() (token string) {
	count := 0
	for i, c := range w.changes {
		if !c.applied || w.complete && w.began.Sub(c.seen) < settleTime {
			break
		}
		if c.token != "" {
			count, token = i+1, c.token
		}
	}
	w.changes = w.changes[count:]
	return token
}

// asOf returns the moment up to which all that the changelog shows is applied.
func (w window) asOf() time.Time {
	switch c := w.pending(); {
	case c == nil:
		return w.began
	case w.sourceTime.IsZero():
		return c.seen
	default:
		return w.began.Add(-max(0, w.sourceTime.Sub(c.At)))
	}
}
