package storeimport

import (
	"encoding/binary"
	"fmt"
	"os"
)

// hashLogBytes is how much of a hashLog stays in memory: the hashes of half a million tuples.
const hashLogBytes = 4 << 20

// A hashLog is a list of hashes that spills into a file with no name. The zero value is empty. Always close it.
type hashLog struct {
	recent  []byte
	file    *os.File
	spilled int64
}

func (l *hashLog) add(hash uint64) error {
	if l.recent = binary.LittleEndian.AppendUint64(l.recent, hash); len(l.recent) < hashLogBytes {
		return nil
	}
	if err := l.spill(); err != nil {
		return fmt.Errorf("comparing a store of this size takes a temporary file (%w): set TMPDIR to a directory with room for 8 bytes a tuple", err)
	}
	return nil
}

func (l *hashLog) spill() (err error) {
	if l.file == nil {
		if l.file, err = os.CreateTemp("", "toolgate-import"); err != nil {
			return err
		}
		if err := os.Remove(l.file.Name()); err != nil {
			return err
		}
	}
	_, err = l.file.Write(l.recent)
	l.recent, l.spilled = l.recent[:0], l.spilled+hashLogBytes
	return err
}

func (l *hashLog) each(visit func(uint64)) error {
	visitAll := func(hashes []byte) {
		for ; len(hashes) > 0; hashes = hashes[8:] {
			visit(binary.LittleEndian.Uint64(hashes))
		}
	}
	part := make([]byte, min(l.spilled, hashLogBytes))
	for offset := int64(0); offset < l.spilled; offset += hashLogBytes {
		if _, err := l.file.ReadAt(part, offset); err != nil {
			return err
		}
		visitAll(part)
	}
	visitAll(l.recent)
	return nil
}

func (l *hashLog) close() {
	if l.file != nil {
		l.file.Close()
	}
}
