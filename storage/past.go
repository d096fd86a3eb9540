// This file reads the change log backwards, to find what a store held at an earlier revision.

package storage

import (
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/tuples"
)

// RevisionAt returns the last revision that is known to have been made by a time, or 0.
// Of old commits, only those that changed the store's tuples still have their time, so the answer is exact only for a recent one.
func (tx *Tx) RevisionAt(store string, at Time) (revision uint64, exact bool, _ error) {
	var recent, changed uint64
	err := tx.query(func(rows *sql.Rows) error { return rows.Scan(&recent, &changed) },
		`SELECT (SELECT coalesce(max(revision), 0) FROM commits WHERE at <= $2),
			coalesce((SELECT revision FROM changes WHERE store = $1 AND at <= $2 ORDER BY at DESC LIMIT 1), 0)`, store, int64(at))
	return max(recent, changed), recent > 0, err
}

// LastChange returns the last commit up to a revision that changed any store's tuples, without its token. It is zero if there is none.
func (tx *Tx) LastChange(revision uint64) (last Head, _ error) {
	err := tx.query(func(rows *sql.Rows) error { return rows.Scan(&last.Revision, &last.At) },
		`SELECT revision, at FROM changes WHERE revision <= $1 ORDER BY revision DESC LIMIT 1`, revision)
	return last, err
}

var errAllFound = errors.New("the rest of the log is not needed")

// Undo returns the changes that take a store's tuples from one revision back to an earlier one, in no set order.
// A change does not say what it replaced, so the log is read on from the earlier revision, backwards, until each of those tuples is found.
func (tx *Tx) Undo(store string, from, to uint64) (undo []Change, _ error) {
	// The concatenation keeps either planner on the primary key, which has the revisions in order.
	const selectParts = "SELECT " + partColumns + " FROM changes WHERE store || '' = $1 AND "
	sought, types := map[tuples.Key]bool{}, map[string]bool{}
	err := tx.queryAll(func(rows *sql.Rows) error {
		var p part
		if err := p.scan(rows); err != nil {
			return err
		}
		changes, err := p.changes()
		for _, c := range changes {
			typ, _, _ := strings.Cut(c.Object, ":")
			sought[c.Key], types[typ] = true, true
		}
		return err
	}, selectParts+"revision > $2 AND revision <= $3", store, to, from)
	if err != nil || len(sought) == 0 {
		return nil, err
	}
	err = tx.queryAll(func(rows *sql.Rows) error {
		var p part
		if err := p.scan(rows); err != nil || !slices.ContainsFunc(strings.Split(p.Types, ":"), func(typ string) bool { return types[typ] }) {
			return err
		}
		changes, err := p.changes()
		for _, c := range changes { // a commit changes no tuple twice, so their order does not matter
			if sought[c.Key] {
				undo = append(undo, c)
				delete(sought, c.Key)
			}
		}
		if len(sought) == 0 {
			return errAllFound
		}
		return err
	}, selectParts+"revision <= $2 ORDER BY revision DESC", store, to)
	if err != nil && !errors.Is(err, errAllFound) {
		return nil, err
	}
	for k := range sought {
		undo = append(undo, Change{Key: k, Deleted: true})
	}
	return undo, nil
}
