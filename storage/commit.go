package storage

import (
	"database/sql"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/tuples"
)

// A replica that is more than keptCommits behind loads everything again. Older commits go, pruneEvery at a time.
const (
	keptCommits = 8192
	pruneEvery  = 1024
)

// A Head identifies a state of the database. The zero Head is the empty database.
type Head struct {
	Revision uint64
	// Token is random, so that a database which was put back and written again is not taken for the one it was.
	Token int64
	At    Time
}

// A Time counts microseconds since 1970. Each commit's is later than the last's, whatever the replicas' clocks say.
type Time int64

// UTC returns t as a time.
func (t Time) UTC() time.Time { return time.UnixMicro(int64(t)).UTC() }

func (t Time) String() string { return strconv.FormatInt(int64(t), 10) }

// Next returns a head for the commit after h.
func (h Head) Next() Head {
	return Head{Revision: h.Revision + 1, Token: rand.Int64(), At: max(Time(time.Now().UnixMicro()), h.At+1)}
}

// A Commit is one write to one store.
type Commit struct {
	Head
	Store string
	// By is recorded with the Changes. Each of the Contributions has an author of its own.
	By Author
	// Source is the one that the write is made for. It is empty for an admin's by hand.
	Source string
	// Clear removes all that the store holds, first.
	Clear bool
	// Withdrawn tuples lose all their contributions, before Contributions are added.
	Withdrawn     []tuples.Key
	Contributions []Contribution
	// Changes are what that does to the tuples in force.
	Changes []Change
	// Touches are the tuples whose contributions change with no such effect, and as Deleted those on which every source is overruled.
	Touches []Change
	// Batches take the place of the four lists above in a large commit. They are in the order of their keys.
	Batches []Batch
	Records []Record
}

const selectHead = `SELECT revision, token, at FROM commits ORDER BY revision DESC LIMIT 1`

// Head returns the latest commit that the transaction sees.
func (tx *Tx) Head() (Head, error) {
	var head Head
	err := tx.query(func(rows *sql.Rows) error { return rows.Scan(&head.Revision, &head.Token, &head.At) }, selectHead)
	return head, err
}

// Follows reports whether the database came from h, recently enough for the log to lead from there to here.
func (tx *Tx) Follows(h Head) (bool, error) {
	var found bool
	err := tx.query(func(rows *sql.Rows) error { return rows.Scan(&found) },
		`SELECT token = $2 FROM commits WHERE revision = $1
			AND NOT EXISTS (SELECT 1 FROM records WHERE store = '' AND kind = $3 AND revision > $1)`, h.Revision, h.Token, horizonKind)
	return found, err
}

// Write adds a commit to the transaction. It sorts c.Contributions, since indexes take sorted rows faster.
func (tx *Tx) Write(c *Commit) error {
	if c.Clear {
		for _, table := range storeTables {
			if err := tx.db.deleteInBatches(tx, table, newFilter(c.Store)); err != nil {
				return err
			}
		}
	}
	edit := rowEdit{c.Withdrawn, c.Contributions}
	if err := tx.eachBatchWith(c.Store, edit.keys(), tx.settleKeys); err != nil {
		return err
	}
	if err := tx.editRows(c.Store, edit); err != nil {
		return err
	}
	if err := tx.addBacklog(c); err != nil {
		return err
	}
	changes, touches := split(c.Changes), split(c.Touches)
	for _, b := range c.Batches {
		changes, touches = append(changes, b.changes...), append(touches, b.touches...)
	}
	if err := c.log(tx, changesTable, changes); err != nil {
		return err
	}
	if err := c.log(tx, touchesTable, touches); err != nil {
		return err
	}
	if err := insert(tx, recordsTable, c.Records, Record.row); err != nil {
		return err
	}
	return tx.advance(c.Head, c.Source)
}

func (tx *Tx) editRows(store string, e rowEdit) error {
	for keys := range slices.Chunk(e.Withdrawn, batchSize) {
		if err := tx.db.deleteContributions(tx, store, keys); err != nil {
			return err
		}
	}
	slices.SortFunc(e.Contributions, func(a, b Contribution) int { return a.Compare(b.Key) })
	return insert(tx, contributionsTable, e.Contributions, func(c Contribution) []string { return c.row(store) })
}

// storeTables are those that hold a store's data.
var storeTables = []string{"claims", "backlog", "records", "changes"}

func (tx *Tx) advance(h Head, source string) error {
	if h.Revision%pruneEvery == 0 && h.Revision > keptCommits {
		if err := tx.prune(h.Revision - keptCommits); err != nil {
			return err
		}
	}
	return tx.exec(`INSERT INTO commits VALUES ($1, $2, $3, $4)`, h.Revision, h.Token, int64(h.At), source)
}

// prune forgets the commits before a revision, their touches, and the marks of the records that they deleted.
func (tx *Tx) prune(before uint64) error {
	err := tx.exec(`DELETE FROM records WHERE revision >= (SELECT min(revision) FROM commits) AND revision < $1 AND value = ''`, before)
	if err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM touches WHERE revision < $1`, before); err != nil {
		return err
	}
	return tx.exec(`DELETE FROM commits WHERE revision < $1`, before)
}
