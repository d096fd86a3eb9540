package storage

import (
	"database/sql"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Record is anything but a tuple: a store's name, a model, a key. Only its latest value is kept.
type Record struct {
	Store    string `json:"store"`
	Kind     string `json:"kind"`
	ID       string `json:"id"`
	Revision uint64 `json:"revision"`
	// Value is JSON, or empty if the record was deleted.
	Value string `json:"value"`
}

const recordColumns = "store, kind, id, revision, value"

var recordsTable = table{
	name:       "records",
	types:      []string{"text", "text", "text", "bigint", "text"},
	onConflict: "ON CONFLICT (store, kind, id) DO UPDATE SET revision = excluded.revision, value = excluded.value",
}

func (r Record) row() []string {
	return []string{r.Store, r.Kind, r.ID, strconv.FormatUint(r.Revision, 10), r.Value}
}

func (r *Record) scan(rows *sql.Rows) error {
	return rows.Scan(&r.Store, &r.Kind, &r.ID, &r.Revision, &r.Value)
}

// RecordsSince returns the records that were put or deleted after a revision, in no set order.
func (tx *Tx) RecordsSince(revision uint64) ([]Record, error) {
	var records []Record
	err := tx.EachRecordSince(revision, func(r Record) { records = append(records, r) })
	return records, err
}

// EachRecordSince is [Tx.RecordsSince] for more than should be in memory at once.
func (tx *Tx) EachRecordSince(revision uint64, each func(Record)) error {
	return tx.queryAll(func(rows *sql.Rows) error {
		var r Record
		if err := r.scan(rows); err != nil {
			return err
		}
		each(r)
		return nil
	}, "SELECT "+recordColumns+" FROM records WHERE revision > $1", revision)
}

// Storable reports whether both databases can store a text.
func Storable(text string) bool { return utf8.ValidString(text) && !strings.ContainsRune(text, 0) }
