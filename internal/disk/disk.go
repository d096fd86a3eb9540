// Package disk has what the audit log and the database share about their files: why they cannot be written,
// whether a path still leads to an open file, locks, and room that is kept for revocations. Start with [Fault].
package disk

import (
	"errors"
	"os"
	"syscall"
)

// A Part is something that toolgate writes to. Its value is a label in the metrics.
type Part string

// The parts.
const (
	AuditLog Part = "audit_log"
	Database Part = "database"
)

// Parts lists them all.
var Parts = []Part{AuditLog, Database}

// A Cause is why a part cannot be written. Its value is a label in the metrics.
type Cause string

// The causes.
const (
	Full     Cause = "disk_full"
	Replaced Cause = "replaced"
	Failed   Cause = "io_error"
)

// Causes lists them all.
var Causes = []Cause{Full, Replaced, Failed}

// A Fault says why a part cannot be written.
type Fault struct {
	Part  Part
	Cause Cause
	Err   error
}

// Classify returns the fault that an error of the file system amounts to, or nil for nil.
func Classify(part Part, err error) error {
	if _, classified := errors.AsType[*Fault](err); classified || err == nil {
		return err
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return &Fault{part, Full, err}
	}
	return &Fault{part, Failed, err}
}

// Summary gives the cause and the next step. It holds no path, so anyone may be told it.
func (f *Fault) Summary() string {
	what := "the database cannot be written: "
	if f.Part == AuditLog {
		what = "the audit log cannot be written: "
	}
	switch f.Cause {
	case Full:
		return what + "the disk is full: free some space"
	case Replaced:
		return what + "its files were removed or replaced while toolgate ran: restart toolgate"
	}
	if errno, ok := errors.AsType[syscall.Errno](f.Err); ok {
		what += errno.Error() + ": "
	}
	return what + "see the server's log"
}

func (f *Fault) Error() string { return f.Summary() + " (" + f.Err.Error() + ")" }

func (f *Fault) Unwrap() error { return f.Err }

// Names reports whether a path leads to an open file.
func Names(path string, f *os.File) bool {
	named, err := os.Stat(path)
	open, _ := f.Stat() // nil is the same as no file
	return err == nil && os.SameFile(named, open)
}

// Lock opens or creates a file, and locks it as flock(2) does. Closing the file unlocks it.
func Lock(path string, how int) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), how); err != nil {
		file.Close()
		return nil, &os.PathError{Op: "lock", Path: path, Err: err}
	}
	return file, nil
}

// Unlock unlocks a file from [Lock] and closes it. Closing alone leaves it locked until a child that is being started has reached its exec.
func Unlock(file *os.File) error {
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN) // Close reports a file that is not open
	return file.Close()
}
