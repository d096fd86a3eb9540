// This file tells a write that was planned without the lock what others have done since.

package storage

import (
	"database/sql"

	"github.com/toolgate/toolgate/tuples"
)

// touchesTable has the change log's format. Its rows go with their commits, or with their store's history if that goes first.
var touchesTable = table{name: "touches", types: changesTable.types}

// Sources returns the [Commit.Source] of each commit after a revision.
// known is false if an earlier release made one of them, since that left no touches.
func (tx *Tx) Sources(after uint64) (byRevision map[uint64]string, known bool, _ error) {
	byRevision, known = map[uint64]string{}, true
	err := tx.query(func(rows *sql.Rows) error {
		var revision uint64
		var source sql.NullString
		err := rows.Scan(&revision, &source)
		byRevision[revision], known = source.String, known && source.Valid
		return err
	}, `SELECT revision, source FROM commits WHERE revision > $1`, after)
	return byRevision, known, err
}

// A Touch says that a commit changed the contributions to a tuple.
type Touch struct {
	tuples.Key
	Revision uint64
	// Overruled is set if it ended those of every source.
	Overruled bool
}

// EachTouch calls use, at least once, for each of a store's tuples that each commit after a revision touched.
func (tx *Tx) EachTouch(store string, after uint64, use func(Touch) error) error {
	for _, t := range []table{changesTable, touchesTable} {
		err := tx.queryAll(func(rows *sql.Rows) error {
			var p part
			if err := p.scan(rows); err != nil || p.Store != store {
				return err
			}
			changes, err := p.changes()
			for i := 0; err == nil && i < len(changes); i++ {
				err = use(Touch{Key: changes[i].Key, Revision: p.Revision, Overruled: changes[i].Deleted && t.name == touchesTable.name})
			}
			return err
		}, "SELECT "+partColumns+" FROM "+t.name+" WHERE revision > $1", after)
		if err != nil {
			return err
		}
	}
	return nil
}
