package storage

import (
	"database/sql"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/tuples"
)

// A Contribution says that one source wants a tuple to exist. Of the contributions to a tuple, exactly one is in force.
// The database and backups call them claims.
type Contribution struct {
	tuples.Key
	// Source is empty for what a person wrote.
	Source string `json:"source,omitempty"`
	// Condition is JSON, or empty.
	Condition string `json:"condition,omitempty"`
	InForce   bool   `json:"in_force"`
	At        Time   `json:"at"`
	By        Author `json:"by,omitzero"`
}

// An Author is who made a write, and the credential that they presented. It is zero in rows from before authors were recorded.
type Author struct {
	Name       string `json:"name"`
	Credential string `json:"credential,omitempty"`
}

const contributionColumns = "object, relation, subject, source, condition, in_force, at, author, credential"

var contributionsTable = table{name: "claims", types: []string{"text", "text", "text", "text", "text", "text", "smallint", "bigint", "text", "text"}}

func (c Contribution) row(store string) []string {
	inForce := "0"
	if c.InForce {
		inForce = "1"
	}
	return []string{store, c.Object, c.Relation, c.User, c.Source, c.Condition, inForce, c.At.String(), c.By.Name, c.By.Credential}
}

// scan reads contributionColumns, and any that follow.
func (c *Contribution) scan(rows *sql.Rows, more ...any) error {
	return rows.Scan(append([]any{&c.Object, &c.Relation, &c.User, &c.Source, &c.Condition, &c.InForce, (*int64)(&c.At), &c.By.Name, &c.By.Credential}, more...)...)
}

func appendTo(contributions *[]Contribution) func(*sql.Rows) error {
	return func(rows *sql.Rows) error {
		*contributions = append(*contributions, Contribution{})
		return (*contributions)[len(*contributions)-1].scan(rows)
	}
}

// Tuples calls add for each of a store's tuples in force, in no set order.
func (tx *Tx) Tuples(store string, add func(k tuples.Key, condition string) error) error {
	outdated, err := tx.eachUnsettled(newFilter(store), func(c storeContribution) error {
		if !c.InForce {
			return nil
		}
		return add(c.Key, c.Condition)
	})
	if err != nil {
		return err
	}
	return tx.queryAll(scanTuples(outdated[store], add), `SELECT object, relation, subject, condition FROM claims WHERE store = $1 AND in_force = 1`, store)
}

// scanTuples passes on the key and the condition of each row that is not outdated.
func scanTuples(outdated map[tuples.Key]bool, use func(k tuples.Key, condition string) error) func(*sql.Rows) error {
	var c Contribution
	return func(rows *sql.Rows) error {
		if err := rows.Scan(&c.Object, &c.Relation, &c.User, &c.Condition); err != nil || outdated[c.Key] {
			return err
		}
		return use(c.Key, c.Condition)
	}
}

// ContributionsTo returns every contribution to the given tuples, in no set order.
func (tx *Tx) ContributionsTo(store string, keys []tuples.Key) ([]Contribution, error) {
	contributions, outdated := make([]Contribution, 0, len(keys)), map[tuples.Key]bool{}
	err := tx.eachBatchWith(store, keys, func(b *unsettled, held []tuples.Key) error {
		for _, k := range held {
			outdated[k] = true
		}
		for _, c := range b.Contributions {
			if outdated[c.Key] {
				contributions = append(contributions, c)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(slices.Clone(keys), func(k tuples.Key) bool { return outdated[k] })
	for batch := range slices.Chunk(keys, batchSize) {
		if err := tx.db.selectContributions(tx, store, batch, appendTo(&contributions)); err != nil {
			return nil, err
		}
	}
	return contributions, nil
}

// TuplesOf calls use for each tuple that a source contributes, with the source's own condition, in no set order.
func (tx *Tx) TuplesOf(store, source string, use func(k tuples.Key, condition string) error) error {
	// Another source's backlog can change only whether these are in force.
	own := newFilter(store)
	own.where("source = ?", source)
	outdated, err := tx.eachUnsettled(own, func(c storeContribution) error {
		if c.Source != source {
			return nil
		}
		return use(c.Key, c.Condition)
	})
	if err != nil {
		return err
	}
	// The concatenation keeps either planner off the primary key, which would lead it through the whole store.
	return tx.queryAll(scanTuples(outdated[store], use),
		`SELECT object, relation, subject, condition FROM claims WHERE source = $1 AND source <> '' AND store || '' = $2`, source, store)
}

// CountContributions counts a store's contributions, but for those whose source starts with one of the prefixes. It needs the write lock.
func (tx *Tx) CountContributions(store string, except ...string) (int, error) {
	if _, err := tx.settleFirst(newFilter(store), math.MaxInt); err != nil {
		return 0, err
	}
	q := newFilter(store)
	for _, prefix := range except {
		q.where("substr(source, 1, "+strconv.Itoa(len(prefix))+") <> ?", prefix)
	}
	var count int
	err := tx.query(func(rows *sql.Rows) error { return rows.Scan(&count) }, "SELECT count(*) FROM claims"+q.text, q.args...)
	return count, err
}

// A filter builds a WHERE clause. Values only ever go in as arguments.
type filter struct {
	text string
	args []any
}

func newFilter(store string) *filter { return &filter{text: " WHERE store = $1", args: []any{store}} }

func (f *filter) where(condition string, args ...any) {
	for _, arg := range args {
		f.args = append(f.args, arg)
		condition = strings.Replace(condition, "?", "$"+strconv.Itoa(len(f.args)), 1)
	}
	f.text += " AND " + condition
}
