package storage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/tuples"
)

// Page returns up to limit contributions in force that match f and come after a key, in the order of [tuples.Key.Compare].
func (tx *Tx) Page(store string, f tuples.Filter, after tuples.Key, limit int) (page []Contribution, _ error) {
	// One round fills the page, unless the backlog deletes some of its rows.
	for more := true; more && len(page) < limit; {
		rows, err := tx.pageOfRows(store, f, after, limit)
		if err != nil {
			return nil, err
		}
		span := keySpan{filter: f, after: after}
		if more = len(rows) == limit; more {
			span.last, after = new(rows[limit-1].Key), rows[limit-1].Key
		}
		if rows, err = tx.withBacklog(store, span, rows, limit); err != nil {
			return nil, err
		}
		page = append(page, rows...)
	}
	return page[:min(len(page), limit)], nil
}

// A keySpan is the keys that match a filter and come after one, up to the last if there is one.
type keySpan struct {
	filter tuples.Filter
	after  tuples.Key
	last   *tuples.Key
}

func (s keySpan) has(k tuples.Key) bool {
	return s.filter.Matches(k) && k.Compare(s.after) > 0 && (s.last == nil || k.Compare(*s.last) <= 0)
}

// withBacklog takes the rows in force of a span, and returns the first limit of them as the backlog leaves them.
func (tx *Tx) withBacklog(store string, span keySpan, rows []Contribution, limit int) ([]Contribution, error) {
	from := span.after
	if from.Object < span.filter.Object {
		from = tuples.Key{Object: span.filter.Object}
	}
	for {
		b, err := tx.firstBatch(endingAt(store, ">", from))
		if b == nil {
			return rows[:min(len(rows), limit)], err
		}
		rows = slices.DeleteFunc(rows, func(c Contribution) bool { return b.has[c.Key] })
		for _, c := range b.Contributions {
			if c.InForce && span.has(c.Key) {
				rows = append(rows, c)
			}
		}
		slices.SortFunc(rows, func(a, b Contribution) int { return a.Compare(b.Key) })
		from = b.last
		full := len(rows) >= limit && rows[limit-1].Compare(from) <= 0
		if full || span.last != nil && span.last.Compare(from) <= 0 || !(tuples.Filter{Object: span.filter.Object}).Matches(from) {
			return rows[:min(len(rows), limit)], nil
		}
	}
}

// pageOfRows is [Tx.Page] without the backlog.
func (tx *Tx) pageOfRows(store string, f tuples.Filter, after tuples.Key, limit int) ([]Contribution, error) {
	q := newFilter(store)
	q.where("in_force = 1")
	// Each case gives the index one lower bound, so that a page starts where the last ended.
	switch exact := f.Object != "" && !strings.HasSuffix(f.Object, ":"); {
	case exact && f.Relation != "":
		q.where("object = ? AND relation = ? AND subject > ?", f.Object, f.Relation, after.User)
	case exact:
		q.where("object = ? AND (relation, subject) > (?, ?)", f.Object, after.Relation, after.User)
	default:
		q.where("(object, relation, subject) > (?, ?, ?)", max(after.Object, f.Object), after.Relation, after.User)
		if f.Object != "" {
			q.where("object < ?", pastType(f.Object))
		}
		if f.Relation != "" {
			q.where("relation = ?", f.Relation)
		}
	}
	if strings.HasSuffix(f.User, ":") {
		q.where("subject || '' > ? AND subject || '' < ?", f.User, pastType(f.User))
	} else if f.User != "" {
		q.where("subject = ?", f.User)
	}
	var contributions []Contribution
	err := tx.query(appendTo(&contributions),
		"SELECT "+contributionColumns+" FROM claims"+q.text+" ORDER BY object, relation, subject LIMIT "+strconv.Itoa(limit), q.args...)
	return contributions, err
}

// pastType returns the first text that sorts after every name that starts with "type:".
func pastType(prefix string) string { return strings.TrimSuffix(prefix, ":") + ";" }
