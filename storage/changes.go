package storage

import (
	"bytes"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/tuples"
)

// partSize is the most changes that share a row. A row for each would halve the speed of a bulk load.
const partSize = 256

// A Change puts a tuple in force, or takes it away.
type Change struct {
	tuples.Key
	// Condition is JSON, or empty.
	Condition string
	Deleted   bool
}

// A part is one row of the log.
type part struct {
	Revision uint64 `json:"revision"`
	Number   int    `json:"number"`
	Store    string `json:"store"`
	At       Time   `json:"at"`
	By       Author `json:"by,omitzero"`
	// Types lists the objects' types, each with a colon before and after.
	Types string `json:"types"`
	// Lines has "+" or "-", user, relation, object and condition for each change, with a space after all but the last.
	// A change that was pruned leaves an empty line, so that the others keep their positions.
	Lines string `json:"lines"`
}

const partColumns = "revision, part, store, at, types, lines, author, credential"

var changesTable = table{name: "changes", types: []string{"bigint", "bigint", "text", "bigint", "text", "text", "text", "text"}}

func (p part) row() []string {
	return []string{strconv.FormatUint(p.Revision, 10), strconv.Itoa(p.Number), p.Store, p.At.String(), p.Types, p.Lines, p.By.Name, p.By.Credential}
}

func (p *part) scan(rows *sql.Rows) error {
	return rows.Scan(&p.Revision, &p.Number, &p.Store, &p.At, &p.Types, &p.Lines, &p.By.Name, &p.By.Credential)
}

// log inserts parts as the commit's.
func (c *Commit) log(tx *Tx, t table, parts []part) error {
	for i := range parts {
		p := &parts[i]
		p.Revision, p.Number, p.Store, p.At, p.By = c.Revision, i, c.Store, c.At, c.By
	}
	return insert(tx, t, parts, part.row)
}

// split returns changes as parts that belong to no commit yet.
func split(all []Change) []part {
	var parts []part
	var lines bytes.Buffer
	for changes := range slices.Chunk(all, partSize) {
		lines.Reset()
		var types []string
		for _, change := range changes {
			if typ, _, _ := strings.Cut(change.Object, ":"); !slices.Contains(types, typ) {
				types = append(types, typ)
			}
			sign := "+ "
			if change.Deleted {
				sign = "- "
			}
			for _, field := range [...]string{sign, change.User, " ", change.Relation, " ", change.Object, " ", change.Condition, "\n"} {
				lines.WriteString(field)
			}
		}
		parts = append(parts, part{Types: ":" + strings.Join(types, ":") + ":", Lines: lines.String()})
	}
	return parts
}

// changes returns a zero Change for each that was pruned.
func (p part) changes() ([]Change, error) {
	changes := make([]Change, 0, strings.Count(p.Lines, "\n"))
	for line := range strings.Lines(p.Lines) {
		if line == "\n" {
			changes = append(changes, Change{})
			continue
		}
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 5)
		if len(fields) != 5 || fields[0] != "+" && fields[0] != "-" {
			return nil, fmt.Errorf("the change log is damaged at revision %d: restore a backup", p.Revision)
		}
		changes = append(changes, Change{
			Key: tuples.Key{User: fields[1], Relation: fields[2], Object: fields[3]}, Condition: fields[4], Deleted: fields[0] == "-",
		})
	}
	return changes, nil
}

// ChangesSince returns the commits after a revision that changed tuples, oldest first, with only their Store and Changes.
func (tx *Tx) ChangesSince(revision uint64) ([]Commit, error) {
	var commits []Commit
	err := tx.queryAll(func(rows *sql.Rows) error {
		var p part
		if err := p.scan(rows); err != nil {
			return err
		}
		if p.Revision != revision {
			commits, revision = append(commits, Commit{Store: p.Store}), p.Revision
		}
		changes, err := p.changes()
		last := &commits[len(commits)-1]
		last.Changes = append(last.Changes, changes...)
		return err
	}, "SELECT "+partColumns+" FROM changes WHERE revision > $1 ORDER BY revision, part", revision)
	return commits, err
}

// A Position is a place in a store's history: the time of a commit, and an index into its changes.
type Position struct {
	At    Time `json:"at"`
	Index int  `json:"index"`
}

// Before reports whether p comes before q.
func (p Position) Before(q Position) bool { return p.At < q.At || p.At == q.At && p.Index < q.Index }

// An Event is a change at its place in history.
type Event struct {
	Change
	Position
}

// History returns up to limit changes, from a position on. An objectType narrows them, unless it is empty.
func (tx *Tx) History(store, objectType string, from Position, limit int) ([]Event, error) {
	var events []Event
	// Most pages need one row or two, but each row may hold a single change. So ask for more rows each time.
	for rowLimit := 2; len(events) < limit; rowLimit *= 8 {
		q := newFilter(store)
		q.where("(at, part) >= (?, ?)", int64(from.At), from.Index/partSize)
		if objectType != "" {
			q.where("replace(types, ?, '') <> types", ":"+objectType+":")
		}
		found := 0
		err := tx.query(func(rows *sql.Rows) error {
			var p part
			if err := p.scan(rows); err != nil || len(events) >= limit {
				return err
			}
			changes, err := p.changes()
			for i, change := range changes {
				at := Position{At: p.At, Index: p.Number*partSize + i}
				if change != (Change{}) && !at.Before(from) && (objectType == "" || strings.HasPrefix(change.Object, objectType+":")) {
					events = append(events, Event{Change: change, Position: at})
				}
			}
			found, from = found+1, Position{At: p.At, Index: (p.Number + 1) * partSize}
			return err
		}, "SELECT "+partColumns+" FROM changes"+q.text+" ORDER BY at, part LIMIT "+strconv.Itoa(min(rowLimit, limit+1)), q.args...)
		if err != nil {
			return nil, err
		}
		if found < min(rowLimit, limit+1) {
			break
		}
	}
	return events[:min(len(events), limit)], nil
}
