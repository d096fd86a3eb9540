package storage

import (
	"bufio"
	"compress/gzip"
	"database/sql"
	"io"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A backup is JSON Lines in gzip, whose checksum and length find damage and cuts: a header, one row to a line, and an end.
// Version 2 adds the authors of contributions and changes.
const (
	backupFormat  = "toolgate-backup"
	backupVersion = 2
)

type backupHeader struct {
	Format   string `json:"format"`
	Version  int    `json:"version"`
	Revision uint64 `json:"revision"`
	At       Time   `json:"at"`
}

// A backupLine has exactly one field set.
type backupLine struct {
	Record       *Record            `json:"record,omitzero"`
	Contribution *storeContribution `json:"claim,omitzero"`
	Changes      *part              `json:"changes,omitzero"`
	End          bool               `json:"end,omitzero"`
}

type storeContribution struct {
	Store string `json:"store"`
	Contribution
}

// Export writes a backup of all that a snapshot sees, but for the copy of the audit log.
func (tx *Tx) Export(w io.Writer) error {
	if err := tx.allowSilence(); err != nil {
		return err
	}
	head, err := tx.Head()
	if err != nil {
		return err
	}
	// The compressor writes a few hundred bytes at a time.
	buffered := bufio.NewWriterSize(w, 64<<10)
	compressed, _ := gzip.NewWriterLevel(buffered, gzip.BestSpeed) // fails only for an unknown level
	out := jsontext.NewEncoder(compressed)
	if err := json.MarshalEncode(out, backupHeader{backupFormat, backupVersion, head.Revision, head.At}); err != nil {
		return err
	}
	outdated, err := tx.eachUnsettled(new(filter), func(c storeContribution) error { return json.MarshalEncode(out, &backupLine{Contribution: &c}) })
	if err != nil {
		return err
	}
	var (
		r Record
		c storeContribution
		p part
	)
	for _, section := range []struct {
		query string
		line  backupLine
		scan  func(*sql.Rows) error
	}{
		{"SELECT " + recordColumns + " FROM records WHERE value <> ''", backupLine{Record: &r}, r.scan},
		{"SELECT " + contributionColumns + ", store FROM claims", backupLine{Contribution: &c}, func(rows *sql.Rows) error { return c.scan(rows, &c.Store) }},
		{"SELECT " + partColumns + " FROM changes", backupLine{Changes: &p}, p.scan},
	} {
		err := tx.query(func(rows *sql.Rows) error {
			if err := section.scan(rows); err != nil || section.line.Contribution != nil && outdated[c.Store][c.Key] {
				return err
			}
			return json.MarshalEncode(out, &section.line)
		}, section.query)
		if err != nil {
			return err
		}
	}
	if err := json.MarshalEncode(out, backupLine{End: true}); err != nil {
		return err
	}
	if err := compressed.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}
