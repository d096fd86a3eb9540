// This file appends records to the active file, and syncs and rotates it.

package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/toolgate/toolgate/internal/disk"
)

const (
	rotateAt          = 256 << 20
	checkpointRecords = 100
	// Within a file, time never runs backward, so that readers can bisect it.
	// A clock that is set back by less than this is waited out; by more, a new file starts.
	clockSlack = time.Second
)

// A chain is the active file, and the head that the next record follows.
type chain struct {
	dir      *directory
	rotateAt int64

	mu           sync.Mutex
	file         *appendFile // nil if it could not be opened after a rotation
	partialWrite bool        // part of a failed write may lie past the file's size
	// mustReopen is set when another program has changed the file or the directory, until the file is open again.
	mustReopen bool
	// gap is set after reopening, until a gap record has been written.
	gap    bool
	closed bool
	head   link
	time   time.Time
	due    []link // records that wait for a checkpoint
	buffer []byte
	// uncopied is nil unless the log is shared.
	uncopied *backlog

	syncMu sync.Mutex
	synced link
	// syncing is closed when the fsync under way ends. It is nil if there is none.
	syncing chan struct{}
}

// write appends all of the entries or none. The caller holds mu.
func (c *chain) write(entries []entry, now time.Time) error {
	now = now.UTC().Truncate(time.Microsecond)
	// Outcomes skip the check of the path, which saves a system call: an outcome can be lost only with the file that held its decision.
	onlyOutcomes := len(entries) > 0 && !slices.ContainsFunc(entries, func(e entry) bool { return e.record.Kind != Outcome })
	if err := c.prepare(now, !onlyOutcomes); err != nil {
		return err
	}
	if len(entries) == 0 && !c.gap {
		return nil
	}
	if c.file.size > 0 && now.Before(c.time) {
		now = c.time
	}
	stamp := timestamp(now)
	head, due, lines := c.head, c.due, c.buffer[:0]
	add := func(members []byte) {
		if lines, head = appendLine(lines, head, stamp, members); head.seq%checkpointRecords == 0 {
			due = append(due, head)
		}
	}
	if c.gap {
		add([]byte(gapMembers))
	} else if c.file.size == 0 && head.seq > 0 {
		add([]byte(rotateMembers))
	}
	for _, e := range entries {
		add(e.members)
		e.record.Seq, e.record.Time = head.seq, now
	}
	c.buffer = lines
	if _, err := c.file.Write(lines); err != nil {
		c.partialWrite = c.file.Truncate(c.file.size) != nil
		return err
	}
	if c.uncopied != nil {
		c.uncopied.add(c.head.seq+1, head.seq, lines)
	}
	c.head, c.due, c.time, c.gap = head, due, now, false
	c.file.size += int64(len(lines))
	return nil
}

// rotateMembers opens each file but the first, so that a file that has lost its first lines shows it.
const rotateMembers = `,"kind":"log","method":"rotate"`

// gapMembers replaces the rotate record after another program's change, so that the new file does not verify on its own.
const gapMembers = `,"kind":"log","method":"gap","reason":"another program removed, replaced or cut the log's files"`

// prepare makes sure that the file ends with a whole record and has room for more.
// With checkPath it also checks that the path still leads to the file, because writes to a deleted file succeed.
func (c *chain) prepare(now time.Time, checkPath bool) (err error) {
	if c.closed {
		return fs.ErrClosed
	}
	if c.partialWrite {
		if err := c.file.Truncate(c.file.size); err != nil {
			return err
		}
		c.partialWrite = false
	}
	rotate := c.file != nil && (c.file.size >= c.rotateAt || c.file.size > 0 && c.time.Sub(now) > clockSlack)
	if c.file != nil && (checkPath || rotate) && !c.file.inPlace() {
		c.mustReopen = true
	}
	if c.mustReopen {
		return c.reopen()
	}
	if rotate {
		if err := c.rotate(); err != nil {
			return err
		}
	}
	if c.file == nil {
		c.file, err = openLines(c.dir.file(activeFile))
	}
	return err
}

func (c *chain) rotate() error {
	rotated := c.dir.file(fmt.Sprintf(rotatedFile, c.head.seq))
	for _, path := range []string{rotated, rotated + compressedSuffix} {
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("cannot rotate onto %s, which exists: move it away", path)
		}
	}
	if err := c.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(c.file.Name(), rotated); err != nil {
		return err
	}
	return c.closeFile()
}

// reopen continues in the file that is now at the path. The chain continues from its true head, so verifying shows what was lost.
func (c *chain) reopen() error {
	file, err := c.dir.reopen(activeFile)
	if err != nil {
		return err
	}
	err = c.closeFile()
	c.file, c.mustReopen, c.gap = file, false, true
	return err
}

// closeFile syncs and closes the file, if there is one.
func (c *chain) closeFile() error {
	file := c.file
	if c.file = nil; file == nil {
		return nil
	}
	return errors.Join(file.Sync(), file.Close())
}

// inspect runs the checks of a write without adding a record, so that an idle log notices faults too. It also checks the directory's lock.
func (c *chain) inspect() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mustReopen = c.mustReopen || !c.dir.locked()
	return c.write(nil, time.Now())
}

// sync returns a head that is on disk, and no older than the call.
func (c *chain) sync() (link, error) {
	head, _ := c.state()
	return c.syncTo(head.seq)
}

// syncTo returns a head that is on disk, at or after a record. Callers who wait together share an fsync.
// They do not wait on a lock, where the start of the next fsync would hold up those whom the last one has served.
func (c *chain) syncTo(seq uint64) (link, error) {
	c.syncMu.Lock()
	defer c.syncMu.Unlock()
	for c.synced.seq < seq {
		if ended := c.syncing; ended != nil {
			c.syncMu.Unlock()
			<-ended
			c.syncMu.Lock()
			continue
		}
		c.syncing = make(chan struct{})
		c.syncMu.Unlock()
		head, err := c.syncFile()
		c.syncMu.Lock()
		close(c.syncing)
		if c.syncing = nil; err != nil {
			return c.synced, err
		}
		c.synced = head
	}
	return c.synced, nil
}

// syncFile returns the head that it has put on disk.
func (c *chain) syncFile() (link, error) {
	runtime.Gosched() // requests that are ready to run would otherwise wait behind this thread, and then need another fsync
	head, file := c.state()
	if file != nil {
		// A file is synced before it is closed.
		if err := file.Sync(); err != nil && !errors.Is(err, fs.ErrClosed) {
			return link{}, disk.Classify(disk.AuditLog, err)
		}
	}
	return head, nil
}

func (c *chain) state() (link, *appendFile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.head, c.file
}

// takeDue returns the records up to seq that wait for a checkpoint.
func (c *chain) takeDue(seq uint64) []link {
	c.mu.Lock()
	defer c.mu.Unlock()
	n := sort.Search(len(c.due), func(i int) bool { return c.due[i].seq > seq })
	taken := c.due[:n:n]
	c.due = c.due[n:]
	return taken
}

func (c *chain) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	return c.closeFile()
}
