// This file locks the data directory, and notices when it is replaced.

package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/toolgate/toolgate/internal/disk"
)

// settleTime is how long another program gets to finish with the log's files. A file made sooner would be in the way of rm -r or logrotate.
const settleTime = 250 * time.Millisecond

// A directory holds a log's files, and is locked against other processes.
type directory struct {
	path string
	// secret is the log's key. It tells a copy of this directory from the directory of another log.
	secret []byte

	mu   sync.Mutex
	lock *os.File
}

func openDirectory(path string) (*directory, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	d := &directory{path: path}
	if err := d.takeLock(); err != nil {
		return nil, err
	}
	return d, nil
}

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

func (d *directory) takeLock() error {
	lock, err := disk.Lock(d.file(lockFile), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrInUse
	} else if err != nil {
		return err
	}
	d.lock = lock
	return nil
}

// locked reports whether the directory at the path is the one that this process has locked.
func (d *directory) locked() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return disk.Names(d.file(lockFile), d.lock)
}

// reopen opens a file that another program has changed. It refuses unless the directory has this log's key and no other process has locked it.
// It never creates the directory, which may be about to be restored, or be the mount point of a missing disk.
func (d *directory) reopen(name string) (*appendFile, error) {
	if err := d.checkKey(); err != nil {
		return nil, err
	}
	time.Sleep(settleTime)
	if err := d.checkKey(); err != nil {
		return nil, err
	}
	if err := d.relock(); errors.Is(err, ErrInUse) {
		return nil, replaced(err)
	} else if err != nil {
		return nil, err
	}
	return openLines(d.file(name))
}

func (d *directory) checkKey() error {
	secret, err := readKey(d.file(secretFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replaced(err)
	case err == nil && !bytes.Equal(secret, d.secret):
		return replaced(fmt.Errorf("%s is another log's key", d.file(secretFile)))
	}
	return err
}

func (d *directory) relock() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	old := d.lock
	if disk.Names(d.file(lockFile), old) {
		return nil
	}
	if err := d.takeLock(); err != nil {
		return err
	}
	return old.Close()
}

func replaced(err error) error {
	return &disk.Fault{Part: disk.AuditLog, Cause: disk.Replaced, Err: err}
}

func (d *directory) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return disk.Unlock(d.lock)
}
