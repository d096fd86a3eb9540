// This file lets a large write commit quickly. A row for each contribution would take seconds to insert, so the commit
// holds them in packed batches, the backlog, and [DB.Settle] moves those to their rows afterwards. Until it has:
//
//   - A batch has the last word on each of its tuples, so every read of contributions lays the backlog over the rows.
//   - A write first settles its own tuples, which takes them out of their batches, so no batch can undo a later write.
//   - A store's batches all come from one commit, and their ranges of keys do not overlap.

package storage

import (
	"bytes"
	"compress/gzip"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/tuples"
)

const (
	// BatchTuples is the most tuples that a [Batch] holds.
	BatchTuples = partSize
	// CommitTime stands in a [Batch] for the time of its commit, which is not known yet.
	CommitTime Time = math.MaxInt64
	// settleBatches is how many batches are settled in one transaction, so that other writers do not wait long.
	settleBatches = 32
)

// A Batch is a part of a large commit, encoded before the write lock is taken. The zero Batch changes nothing.
type Batch struct {
	last             tuples.Key
	packed           string
	changes, touches []part
}

// A rowEdit is what a write does to the rows of contributions. The JSON names are part of the database's format.
type rowEdit struct {
	Withdrawn     []tuples.Key   `json:"withdrawn"`
	Contributions []Contribution `json:"claims"`
}

func (e rowEdit) keys() []tuples.Key {
	keys := append(make([]tuples.Key, 0, len(e.Withdrawn)+len(e.Contributions)), e.Withdrawn...)
	for _, c := range e.Contributions {
		keys = append(keys, c.Key)
	}
	return keys
}

// cut returns the part of the edit that is about some sorted keys, and the rest.
func (e rowEdit) cut(keys []tuples.Key) (part, rest rowEdit) {
	side := func(k tuples.Key) *rowEdit {
		if _, found := slices.BinarySearchFunc(keys, k, tuples.Key.Compare); found {
			return &part
		}
		return &rest
	}
	for _, k := range e.Withdrawn {
		to := side(k)
		to.Withdrawn = append(to.Withdrawn, k)
	}
	for _, c := range e.Contributions {
		to := side(c.Key)
		to.Contributions = append(to.Contributions, c)
	}
	return part, rest
}

var compressors = sync.Pool{New: func() any {
	w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // fails only for an unknown level
	return w
}}

// pack returns the edit as the backlog stores it.
func (e rowEdit) pack() (string, error) {
	var packed bytes.Buffer
	w, _ := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&packed)
	if err := errors.Join(json.MarshalWrite(w, e), w.Close()); err != nil {
		return "", err
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}

// NewBatch encodes what c does to at most [BatchTuples] tuples.
func NewBatch(c *Commit) (Batch, error) {
	edit := rowEdit{c.Withdrawn, c.Contributions}
	keys := edit.keys()
	if len(keys) == 0 {
		return Batch{}, nil
	}
	packed, err := edit.pack()
	if err != nil {
		return Batch{}, err
	}
	return Batch{last: slices.MaxFunc(keys, tuples.Key.Compare), packed: packed, changes: split(c.Changes), touches: split(c.Touches)}, nil
}

var backlogTable = table{name: "backlog", types: []string{"text", "text", "text", "text", "text", "bigint", "text"}}

// addBacklog stores a commit's batches, in place of any from an earlier commit, which it settles.
func (tx *Tx) addBacklog(c *Commit) error {
	batches := slices.DeleteFunc(slices.Clone(c.Batches), func(b Batch) bool { return b.packed == "" })
	if len(batches) == 0 {
		return nil
	}
	if _, err := tx.settleFirst(newFilter(c.Store), math.MaxInt); err != nil {
		return err
	}
	return insert(tx, backlogTable, batches, func(b Batch) []string {
		return []string{c.Store, b.last.Object, b.last.Relation, b.last.User, c.Source, c.At.String(), b.packed}
	})
}

// An unsettled batch is one that has been read from the backlog.
type unsettled struct {
	store string
	last  tuples.Key
	rowEdit
	has map[tuples.Key]bool
}

const selectBacklog = "SELECT store, object, relation, subject, at, packed FROM backlog"

func scanBatch(rows *sql.Rows) (*unsettled, error) {
	b := new(unsettled)
	var at Time
	var packed string
	if err := rows.Scan(&b.store, &b.last.Object, &b.last.Relation, &b.last.User, &at, &packed); err != nil {
		return nil, err
	}
	r, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err == nil {
		err = json.UnmarshalRead(r, &b.rowEdit)
	}
	if err != nil {
		return nil, fmt.Errorf("the backlog of a large write is damaged (%w): restore a backup", err)
	}
	for i := range b.Contributions {
		if c := &b.Contributions[i]; c.At == CommitTime {
			c.At = at
		}
	}
	b.has = make(map[tuples.Key]bool, BatchTuples)
	for _, k := range b.keys() {
		b.has[k] = true
	}
	return b, nil
}

// firstBatch returns the first batch that matches, or nil.
func (tx *Tx) firstBatch(q *filter) (b *unsettled, _ error) {
	err := tx.query(func(rows *sql.Rows) (err error) {
		b, err = scanBatch(rows)
		return err
	}, selectBacklog+q.text+" ORDER BY store, object, relation, subject LIMIT 1", q.args...)
	return b, err
}

// endingAt selects a store's batches by how their last keys compare with k.
func endingAt(store, comparison string, k tuples.Key) *filter {
	q := newFilter(store)
	q.where("(object, relation, subject) "+comparison+" (?, ?, ?)", k.Object, k.Relation, k.User)
	return q
}

// eachBatchWith calls use for each batch that has any of the keys, with those that it has, sorted.
func (tx *Tx) eachBatchWith(store string, keys []tuples.Key, use func(b *unsettled, held []tuples.Key) error) error {
	keys = slices.Clone(keys)
	slices.SortFunc(keys, tuples.Key.Compare)
	for len(keys) > 0 {
		b, err := tx.firstBatch(endingAt(store, ">=", keys[0]))
		if b == nil {
			return err
		}
		var held []tuples.Key
		for ; len(keys) > 0 && keys[0].Compare(b.last) <= 0; keys = keys[1:] {
			if b.has[keys[0]] {
				held = append(held, keys[0])
			}
		}
		if len(held) == 0 {
			continue
		}
		if err := use(b, held); err != nil {
			return err
		}
	}
	return nil
}

// eachUnsettled calls use for each contribution in the batches that match. It returns their tuples, whose rows are out of date.
func (tx *Tx) eachUnsettled(q *filter, use func(storeContribution) error) (outdated map[string]map[tuples.Key]bool, _ error) {
	outdated = map[string]map[tuples.Key]bool{}
	err := tx.queryAll(func(rows *sql.Rows) error {
		b, err := scanBatch(rows)
		if err != nil {
			return err
		}
		if outdated[b.store] == nil {
			outdated[b.store] = map[tuples.Key]bool{}
		}
		maps.Copy(outdated[b.store], b.has)
		for _, c := range b.Contributions {
			if err := use(storeContribution{b.store, c}); err != nil {
				return err
			}
		}
		return nil
	}, selectBacklog+q.text, q.args...)
	return outdated, err
}

// settle moves a batch to the rows, which changes nothing that a read returns.
func (tx *Tx) settle(b *unsettled) error {
	if err := tx.editRows(b.store, b.rowEdit); err != nil {
		return err
	}
	q := endingAt(b.store, "=", b.last)
	return tx.exec("DELETE FROM backlog"+q.text, q.args...)
}

// settleKeys is [Tx.settle] for some of a batch's tuples. The rows of all could be more than a full disk has left for a revocation.
// The batch keeps its last key, which is still an upper bound.
func (tx *Tx) settleKeys(b *unsettled, keys []tuples.Key) error {
	part, rest := b.cut(keys)
	packed, err := rest.pack()
	if err != nil {
		return err
	}
	if err := tx.editRows(b.store, part); err != nil {
		return err
	}
	q := endingAt(b.store, "=", b.last)
	return tx.exec("UPDATE backlog SET packed = $"+strconv.Itoa(len(q.args)+1)+q.text, append(q.args, packed)...)
}

// settleFirst settles up to limit batches that match, and reports whether there were no more.
func (tx *Tx) settleFirst(q *filter, limit int) (done bool, _ error) {
	for range limit {
		b, err := tx.firstBatch(q)
		if b == nil {
			return err == nil, err
		}
		if err := tx.settle(b); err != nil {
			return false, err
		}
	}
	return false, nil
}

// Settle empties the backlog, in short transactions. Any number of replicas may call it at once.
func (db *DB) Settle(ctx context.Context) error {
	done := true
	err := db.Snapshot(ctx, func(tx *Tx) error {
		return tx.query(func(*sql.Rows) error { done = false; return nil }, "SELECT 1 FROM backlog LIMIT 1")
	})
	for err == nil && !done {
		done, err = db.settleStep(ctx)
	}
	return err
}

func (db *DB) settleStep(ctx context.Context) (done bool, _ error) {
	if err := db.Health(); err != nil {
		return false, err // what room a full disk has left is for revocations
	}
	tx, err := db.Begin(ctx)
	if err != nil {
		return false, err
	}
	defer tx.Close()
	if done, err = tx.settleFirst(new(filter), settleBatches); err != nil {
		return false, err
	}
	return done, tx.Commit()
}
