package storage

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/go-json-experiment/json"
)

// ErrBadBackup is wrapped by each refusal of a backup file.
var ErrBadBackup = errors.New("the file cannot be restored, and nothing was changed")

// maxBackupLine leaves room for the largest record, with every byte escaped.
const maxBackupLine = 256 << 20

// A Backup is a backup file, open at its first row.
type Backup struct {
	header backupHeader
	file   io.Reader // uncompressed
	lines  *bufio.Scanner
}

// OpenBackup reads a backup's header.
func OpenBackup(r io.Reader) (*Backup, error) {
	errOther := fmt.Errorf("%w: it is not a toolgate backup: give the file as toolgate backup wrote it", ErrBadBackup)
	file, err := gzip.NewReader(r)
	if err != nil {
		return nil, errOther
	}
	b := &Backup{file: file, lines: bufio.NewScanner(file)}
	b.lines.Buffer(make([]byte, 64<<10), maxBackupLine)
	b.lines.Split(scanLongLines())
	b.lines.Scan()
	switch err := json.Unmarshal(b.lines.Bytes(), &b.header); {
	case err != nil && b.lines.Err() != nil:
		return nil, damaged(b.lines.Err())
	case b.header.Format != backupFormat:
		return nil, errOther
	case b.header.Version > backupVersion:
		return nil, fmt.Errorf("%w: a newer toolgate wrote it (format %d): upgrade this one", ErrBadBackup, b.header.Version)
	case err != nil || b.header.Revision > math.MaxInt64/2 || b.header.At > math.MaxInt64/2:
		return nil, damaged(errors.New("its header is wrong"))
	}
	return b, nil
}

// scanLongLines is [bufio.ScanLines], which would search a long line from its start after each read.
func scanLongLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func damaged(cause error) error {
	if errors.Is(cause, bufio.ErrTooLong) {
		cause = fmt.Errorf("a line is longer than %d MiB", maxBackupLine>>20)
	}
	return fmt.Errorf("%w: it is cut short or damaged (%w): use another copy", ErrBadBackup, cause)
}

// Import replaces all that the database holds with a backup, and returns the new head.
// The old commits go too, which makes every replica load again.
func (tx *Tx) Import(b *Backup) (Head, error) {
	head, err := tx.Head()
	if err != nil {
		return Head{}, err
	}
	head = Head{Revision: max(head.Revision, b.header.Revision), At: max(head.At, b.header.At)}.Next()
	for _, table := range slices.Concat(storeTables, []string{"commits", "touches"}) {
		if err := tx.db.deleteInBatches(tx, table, new(filter)); err != nil {
			return Head{}, err
		}
	}
	if err := tx.importRows(b); err != nil {
		// Damage can make a row that the database refuses. Only the checksum, at the end, tells.
		if _, unread := io.Copy(io.Discard, b.file); unread != nil {
			return Head{}, damaged(unread)
		}
		return Head{}, err
	}
	if err := tx.addGap(Gap{FromRevision: b.header.Revision, From: b.header.At, ToRevision: head.Revision, To: head.At}); err != nil {
		return Head{}, err
	}
	return head, tx.advance(head, "")
}

func (tx *Tx) importRows(b *Backup) error {
	var rows backupRows
	ended, size := false, 0
	for b.lines.Scan() {
		var line backupLine
		err := json.Unmarshal(b.lines.Bytes(), &line, json.RejectUnknownMembers(true))
		if err != nil || ended || !line.End && !rows.add(line, b.header.Revision) {
			return damaged(errors.New("a line is not what a backup holds"))
		}
		ended = line.End
		if size += len(b.lines.Bytes()); size > batchBytes || ended {
			if err := rows.insert(tx); err != nil {
				return err
			}
			rows, size = backupRows{}, 0
		}
	}
	if err := b.lines.Err(); err != nil {
		return damaged(err)
	}
	if !ended {
		return damaged(io.ErrUnexpectedEOF)
	}
	return nil
}

// backupRows wait for a bulk insert.
type backupRows struct {
	records       []Record
	contributions []storeContribution
	parts         []part
}

// add reports whether a line holds a row that a database at that revision could have had.
func (r *backupRows) add(line backupLine, revision uint64) bool {
	switch {
	case line.Record != nil:
		r.records = append(r.records, *line.Record)
		return line.Record.Revision > 0 && line.Record.Revision <= revision
	case line.Contribution != nil:
		r.contributions = append(r.contributions, *line.Contribution)
		return line.Contribution.Validate() == nil
	case line.Changes != nil:
		r.parts = append(r.parts, *line.Changes)
		_, err := line.Changes.changes()
		return err == nil && line.Changes.Revision <= revision
	}
	return false
}

func (r *backupRows) insert(tx *Tx) error {
	if err := insert(tx, recordsTable, r.records, Record.row); err != nil {
		return err
	}
	if err := insert(tx, contributionsTable, r.contributions, func(c storeContribution) []string { return c.row(c.Store) }); err != nil {
		return err
	}
	return insert(tx, changesTable, r.parts, part.row)
}
