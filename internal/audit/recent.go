// This file gives the newest matches to a reader that asks again and again, and reads each record for it only once.

package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrNoRecord means that the decision at which a page should start is not in the log.
var ErrNoRecord = errors.New("the audit log no longer has the decision that this page follows: start from the first page")

// A Position says where a [Page] starts. Its zero value is the newest record.
type Position struct {
	// Before is a decision's id. The page has only records older than that one.
	Before string
	// Skip is how many matches are passed over.
	Skip int
}

// A Page is some of a query's matches, newest first.
type Page struct {
	Records []*Record `json:"records"`
	// New counts all the matches after the query's cursor, of which Records has the newest. It is zero without a cursor.
	New int `json:"new"`
	// Cursor asks for what is recorded after this page was read. It holds a place in each chain,
	// so it finds a record that another replica copies late, whichever replica is asked.
	Cursor string `json:"cursor"`
}

// Recent returns the newest q.Limit matches. With q.Cursor, it reads only the records after that.
func (t Trail) Recent(ctx context.Context, q Query, at Position) (*Page, error) {
	sources, err := t.sources(ctx)
	if err := cmp.Or(q.Validate(), err); err != nil {
		return nil, err
	}
	place, _ := parseCursor(q.Cursor) // Validate has parsed it
	ends, err := t.advance(ctx, place, sources)
	if err != nil {
		return nil, err
	}
	if at.Before != "" {
		last, err := t.decision(ctx, at.Before, q.Sees)
		if err != nil {
			return nil, err
		}
		// Records that were written together have one time, so their numbers must tell them apart.
		ends[last.Replica] = last.Seq - 1
		if q.Until.IsZero() || last.Time.Before(q.Until) {
			q.Until = last.Time
		}
	}
	q.Newest = true
	page := &Page{Cursor: place.String()}
	for l, err := range merge(ctx, sources, q.selection()) {
		if err != nil {
			return nil, err
		}
		if l.seq > ends[l.replica] {
			continue
		}
		if q.Cursor != "" {
			page.New++
		}
		if at.Skip--; at.Skip < 0 && len(page.Records) < q.Limit {
			record, err := l.Record()
			if err != nil {
				return nil, err
			}
			page.Records = append(page.Records, record)
		}
		if q.Cursor == "" && len(page.Records) == q.Limit {
			break
		}
	}
	return page, nil
}

// advance makes each source start at the cursor, and moves the cursor to the sources' ends. It returns those by replica.
func (t Trail) advance(ctx context.Context, place cursor, sources []source) (ends map[string]uint64, _ error) {
	key, err := t.ownKey()
	if err != nil {
		return nil, err
	}
	f := follower{Trail: t, own: sources[0], ownName: chainName(key)}
	if sources[0].Last, err = f.lastOwn(ctx, time.Time{}); err != nil {
		return nil, err
	}
	ends = map[string]uint64{}
	for i, from := range sources {
		name := f.name(from)
		sources[i].after, ends[replicaName(from.Chain)] = place.seen[name], from.Last
		// The replica that gave the cursor may have been ahead of its copy.
		place.seen[name] = max(place.seen[name], from.Last)
	}
	return ends, nil
}

func (t Trail) decision(ctx context.Context, id string, sees func(object string) bool) (*Record, error) {
	for record, err := range t.Records(ctx, Query{ID: id, Kind: Decision, Limit: 1, Sees: sees}) {
		return record, err
	}
	return nil, fmt.Errorf("%s: %w", id, ErrNoRecord)
}
