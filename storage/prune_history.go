// This file prunes the change log. Of a store's old changes it keeps only the writes of the tuples that were in force after them,
// which is all that [Tx.Undo] needs to go back to any later revision.

package storage

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/tuples"
)

const (
	// horizonKind is the kind of record that holds a [Horizon], under its store's id. Such a record belongs to no store, and travels in backups.
	horizonKind = "horizon"
	// pruneRows is how many rows of the log expire in one transaction, so that other writers do not wait long.
	pruneRows = 2000
)

// A Horizon is the last commit of a store whose changes have been pruned. It is zero if none have.
// The JSON names are part of the database's format.
type Horizon struct {
	Revision uint64 `json:"revision"`
	At       Time   `json:"at"`
	// Ends has the position after the last pruned change, for each type of object, and under "" for all.
	Ends map[string]Position `json:"ends"`
}

// Horizon returns how far a store's history has been pruned.
func (tx *Tx) Horizon(store string) (h Horizon, _ error) {
	err := tx.query(func(rows *sql.Rows) error {
		var value []byte
		if err := rows.Scan(&value); err != nil {
			return err
		}
		if err := json.Unmarshal(value, &h); err != nil {
			return fmt.Errorf("the record of pruned history is damaged: %w", err)
		}
		return nil
	}, `SELECT value FROM records WHERE store = '' AND kind = $1 AND id = $2`, horizonKind, store)
	return h, err
}

// PruneHistory prunes a store's changes from before a time, in steps. It calls record before each step commits, and stops at its error.
// It plans without the write lock, and leaves the rest to a later call if another replica prunes or restores meanwhile.
func (db *DB) PruneHistory(ctx context.Context, store string, before Time, record func(Horizon) error) error {
	for {
		p := &pruning{store: store}
		if err := db.Snapshot(ctx, func(tx *Tx) error { return p.plan(tx, before) }); err != nil || p.to.Revision == p.from {
			return err
		}
		if applied, err := p.apply(ctx, db, record); err != nil || !applied {
			return err
		}
	}
}

// A pruning moves a store's horizon one step.
type pruning struct {
	store string
	// head and from are the database's head and the horizon's revision when it was planned.
	head Head
	from uint64
	to   Horizon
	// parts are the rows that lose changes, with the lines that they keep.
	parts []part
}

func (p *pruning) plan(tx *Tx, before Time) (err error) {
	if p.head, err = tx.Head(); err != nil {
		return err
	}
	old, err := tx.Horizon(p.store)
	if err != nil {
		return err
	}
	p.from, p.to = old.Revision, Horizon{Revision: old.Revision, Ends: map[string]Position{}}
	maps.Copy(p.to.Ends, old.Ends)
	err = tx.query(func(rows *sql.Rows) error { return rows.Scan(&p.to.Revision, &p.to.At) },
		`SELECT revision, at FROM changes WHERE store = $1 AND at > $2 AND at < $3 ORDER BY at LIMIT `+strconv.Itoa(pruneRows), p.store, int64(old.At), int64(before))
	if err != nil || p.to.Revision == p.from {
		return err
	}
	// The rows come newest first. Those up to the old horizon hold no tuple twice, so only the newer ones can replace a change.
	replaced := map[tuples.Key]bool{}
	return tx.query(func(rows *sql.Rows) error {
		var row part
		if err := row.scan(rows); err != nil {
			return err
		}
		changes, err := row.changes()
		if err != nil {
			return err
		}
		lines := strings.SplitAfter(row.Lines, "\n")
		for i, c := range changes {
			if c.Deleted || replaced[c.Key] {
				lines[i] = "\n"
			}
			if row.At > old.At {
				replaced[c.Key] = true
				p.to.extend(c.Object, Position{At: row.At, Index: row.Number*partSize + i + 1})
			}
		}
		if kept := strings.Join(lines, ""); kept != row.Lines {
			p.parts = append(p.parts, part{Revision: row.Revision, Number: row.Number, Lines: kept})
		}
		return nil
	}, "SELECT "+partColumns+" FROM changes WHERE store = $1 AND at <= $2 ORDER BY at DESC", p.store, int64(p.to.At))
}

func (h *Horizon) extend(object string, end Position) {
	objectType, _, _ := strings.Cut(object, ":")
	for _, name := range []string{"", objectType} {
		if h.Ends[name].Before(end) {
			h.Ends[name] = end
		}
	}
}

func (p *pruning) apply(ctx context.Context, db *DB, record func(Horizon) error) (applied bool, _ error) {
	tx, err := db.Begin(ctx)
	if err != nil {
		return false, err
	}
	defer tx.Close()
	if follows, err := tx.Follows(p.head); err != nil || !follows {
		return false, err
	}
	if now, err := tx.Horizon(p.store); err != nil || now.Revision != p.from {
		return false, err
	}
	for _, row := range p.parts {
		if strings.Trim(row.Lines, "\n") == "" {
			err = tx.exec(`DELETE FROM changes WHERE revision = $1 AND part = $2`, row.Revision, row.Number)
		} else {
			err = tx.exec(`UPDATE changes SET lines = $3 WHERE revision = $1 AND part = $2`, row.Revision, row.Number, row.Lines)
		}
		if err != nil {
			return false, err
		}
	}
	if err := tx.exec(`DELETE FROM touches WHERE revision <= $1 AND store = $2`, p.to.Revision, p.store); err != nil {
		return false, err
	}
	value, err := json.Marshal(p.to, json.Deterministic(true))
	if err != nil {
		return false, err
	}
	if err := insert(tx, recordsTable, []Record{{Kind: horizonKind, ID: p.store, Revision: p.to.Revision, Value: string(value)}}, Record.row); err != nil {
		return false, err
	}
	tx.LimitPauses(0) // a replica whose audit log hangs must lose the write lock
	if err := record(p.to); err != nil {
		return false, err
	}
	return true, tx.Commit()
}
