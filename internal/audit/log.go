// Package audit keeps the hash-chained record of every decision and change.
// Start with [Log.Append] to write, [Trail] to read, and [Trail.Verify] to check; line.go has the stored format.
package audit

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/storage"
)

// ErrInUse means that another process has the data directory's log open.
var ErrInUse = errors.New("another toolgate is using this data_dir: stop it, or give this one its own")

// Options say where a log is kept.
type Options struct {
	// Dir is the data directory.
	Dir string
	config.Audit
	Log *slog.Logger
	// Stdout takes the checkpoints if AnchorStdout is set. The default is os.Stdout.
	Stdout io.Writer

	rotateAt     int64
	backlogBytes int
}

// A Log is one process's chain of records.
type Log struct {
	options Options
	dir     *directory
	reserve *disk.Reserve
	keys    *keys
	chain   *chain
	anchors *anchors
	// shared is set by Share.
	shared atomic.Pointer[storage.DB]

	faults faults
	// signing guards the anchors, and keeps checkpoints in order.
	signing sync.Mutex

	queueMu sync.Mutex
	queue   *group // the records that wait for the next write

	stop        chan struct{}
	maintenance sync.WaitGroup
	// end writes the last records and signs them. close also closes the files.
	end, close func() error
}

// A group is the records that share one write, and the result of that write.
type group struct {
	entries []entry
	written bool
	err     error
}

// An entry is a record with its members encoded.
type entry struct {
	record  *Record
	members []byte
}

// Open continues the chain in o.Dir, or starts one.
func Open(o Options) (*Log, error) {
	o.Log = cmp.Or(o.Log, slog.Default())
	o.Stdout = cmp.Or[io.Writer](o.Stdout, os.Stdout)
	o.rotateAt, o.backlogBytes = cmp.Or(o.rotateAt, rotateAt), cmp.Or(o.backlogBytes, backlogBytes)
	l := &Log{options: o, queue: new(group), stop: make(chan struct{})}
	if err := l.open(); err != nil {
		return nil, fmt.Errorf("audit log: %w", errors.Join(err, l.release()))
	}
	l.maintenance.Go(l.maintain)
	l.end = sync.OnceValue(func() error {
		close(l.stop)
		l.maintenance.Wait()
		return errors.Join(cmp.Or(l.recoverFiles(), l.Append(&Record{Kind: Upkeep, Method: "stop"})), l.chain.close(), l.checkpoint(true))
	})
	l.close = sync.OnceValue(func() error { return errors.Join(l.end(), l.release()) })
	return l, nil
}

func (l *Log) open() (err error) {
	if l.dir, err = openDirectory(l.options.Dir); err != nil {
		return err
	}
	if l.keys, err = loadKeys(l.dir.path); err != nil {
		return err
	}
	l.dir.secret = l.keys.signing.Seed()
	if l.reserve, err = disk.NewReserve(l.dir.path); err != nil {
		return err
	}
	if l.anchors, err = openAnchors(l.options, l.dir, l.keys); err != nil {
		return err
	}
	var findings []Record
	if l.chain, findings, err = resume(l.dir, l.options.rotateAt, l.anchors.last); err != nil {
		return err
	}
	for _, finding := range findings {
		l.options.Log.Warn("audit log: " + finding.Reason)
		if err = l.Append(&finding); err != nil {
			return err
		}
	}
	if err = l.Append(&Record{Kind: Upkeep, Method: "start"}); err != nil {
		return err
	}
	_ = l.checkRoom() // a log on a full disk opens, to record revocations
	return l.checkpoint(true)
}

// NewID returns an id for a decision: a ULID, whose time says where in the log to look.
func NewID() string { return ulid.MustNew(ulid.Now(), rand.Reader).String() }

// Append returns once the record has reached the operating system. It is synced soon after, in a group.
// After an error the record is not in the log, and the chain is as it was.
// On a full disk it takes no decision, so that the last of the room is left for the outcomes of calls under way.
func (l *Log) Append(r *Record) (err error) {
	if r.Kind == Decision {
		err = l.faults.noRoom()
	}
	if err == nil {
		err = l.append(r)
	}
	return l.countRefusal(err)
}

func (l *Log) append(r *Record) error {
	members, err := r.members()
	if err != nil {
		return fmt.Errorf("audit log: %w", err)
	}

	l.queueMu.Lock()
	g := l.queue
	g.entries = append(g.entries, entry{r, members})
	l.queueMu.Unlock()
	runtime.Gosched() // requests that are ready to run join the group, and share its system calls

	// Whoever gets the chain first writes for all who queued up during the last write.
	l.chain.mu.Lock()
	defer l.chain.mu.Unlock()
	if !g.written {
		l.queueMu.Lock()
		l.queue = new(group)
		l.queueMu.Unlock()
		g.written = true
		g.err = disk.Classify(disk.AuditLog, l.chain.write(g.entries, time.Now()))
	}
	return g.err
}

// Sync returns once a record that was appended is on disk, with all before it.
func (l *Log) Sync(r *Record) error {
	_, err := l.chain.syncTo(r.Seq)
	return err
}

// How often records are synced, and the longest that one waits for a checkpoint.
const (
	syncEvery       = 100 * time.Millisecond
	checkpointEvery = time.Minute
)

// maintain runs in the background. It syncs and signs the log, and watches the disk and the files.
func (l *Log) maintain() {
	syncs, checkpoints := time.NewTicker(syncEvery), time.NewTicker(checkpointEvery)
	defer syncs.Stop()
	defer checkpoints.Stop()
	for {
		head := false
		select {
		case <-l.stop:
			return
		case <-syncs.C:
		case <-checkpoints.C:
			head = true
		}
		// Each step runs even if an earlier one failed. The first error is reported, since it causes the others.
		l.report(cmp.Or(l.checkRoom(), l.recoverFiles(), l.checkpoint(head)))
	}
}

// checkpoint syncs the log, then signs each hundredth record, and the head if asked.
// Only what is on disk is signed, so a power cut never looks like a cut tail.
func (l *Log) checkpoint(head bool) error {
	l.signing.Lock()
	defer l.signing.Unlock()
	synced, err := l.chain.sync()
	if err != nil {
		return err
	}
	due := l.chain.takeDue(synced.seq)
	if head || l.anchors.incomplete {
		due = append(due, synced)
	}
	return disk.Classify(disk.AuditLog, l.anchors.sign(due))
}

// Unsent returns how many checkpoints the reader of stdout has not got.
func (l *Log) Unsent() int {
	if l.anchors.stdout == nil {
		return 0
	}
	return l.anchors.stdout.Unsent()
}

// Close writes a last checkpoint and closes the files.
func (l *Log) Close() error { return l.close() }

// release closes whatever is open.
func (l *Log) release() (err error) {
	if l.chain != nil {
		err = l.chain.close()
	}
	if l.anchors != nil {
		err = errors.Join(err, l.anchors.close())
	}
	if l.reserve != nil {
		err = errors.Join(err, l.reserve.Close())
	}
	if l.dir != nil {
		err = errors.Join(err, l.dir.close())
	}
	return err
}
