package cluster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/fgaclient"
	"github.com/toolgate/toolgate/tuples"
)

// The hosted service allows 5 reads of the changes a second, for all of a store's clients together.
const (
	feedInterval = 2 * time.Second
	// maxFeedAge is how long views are given without a reading of the changes. After that, OpenFGA counts as down.
	maxFeedAge = 5 * time.Second
	// feedPages is how many pages of changes are worth reading. If there are more, every tuple counts as changed.
	feedPages = 10
)

// A feed is how far this process has followed OpenFGA's changes. Checks and lists do not depend on it, since they ask OpenFGA.
type feed struct {
	*poller
	history atomic.Pointer[authz.History]

	// Only a reading uses these.
	cursor string
	since  time.Time // stands in for an empty cursor
}

// historyFromNow returns a function that gives the history with every change that OpenFGA can report by now, and each time the same.
// It reads the changes only if it is called, which few requests need to do.
func (c *Store) historyFromNow() func(context.Context) (authz.History, error) {
	var first atomic.Pointer[authz.History]
	now := time.Now()
	return func(ctx context.Context) (authz.History, error) {
		if err := c.feed.require(ctx, now); err != nil {
			return authz.History{}, err
		}
		first.CompareAndSwap(nil, c.feed.history.Load())
		return *first.Load(), nil
	}
}

func (c *Store) readChanges(ctx context.Context) error {
	f := &c.feed
	for page := 1; ; page++ {
		changes, next, now, err := c.client.Changes(ctx, "", f.since, authz.Page{Size: fgaclient.MaxPage, Cursor: f.cursor})
		if err != nil {
			return err
		}
		f.cursor = next
		keys := make([]tuples.Key, len(changes))
		for i, change := range changes {
			keys[i] = change.Key
		}
		c.noteChanges(keys)
		if len(changes) < fgaclient.MaxPage {
			return nil
		}
		if page == feedPages {
			// Skip ahead by OpenFGA's own clock, unless the cursor is further on.
			if now = now.Add(-time.Second); now.After(changes[len(changes)-1].At) {
				f.cursor, f.since = "", now
			}
			f.history.Store(new(authz.NewHistory()))
			c.local.Announce()
			return nil
		}
	}
}

// noteChanges adds changed tuples to the history, and announces them.
func (c *Store) noteChanges(keys []tuples.Key) {
	for len(keys) > 0 {
		if history := c.feed.history.Load(); c.feed.history.CompareAndSwap(history, new(history.After(nil, keys))) {
			c.local.Announce()
			return
		}
	}
}
