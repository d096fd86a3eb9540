// Package datadir looks after data_dir: who owns it, the admin token in it, and where its server listens.
// A server starts with [Own]; a client with [Dir.Running].
package datadir

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"github.com/toolgate/toolgate/internal/disk"
)

// A Dir is the path of a data directory.
type Dir string

// File returns the path of a file in the directory.
func (d Dir) File(name string) string { return filepath.Join(string(d), name) }

// An Address says where a running server listens.
type Address struct {
	PID   int    `json:"pid"`
	Gate  string `json:"gate"`
	Admin string `json:"admin"`
	// GRPC is the HOST:PORT of the gRPC port, if that is on.
	GRPC string `json:"grpc,omitzero"`
	// Run names the socket for `toolgate run`, on a system that has one.
	Run   string `json:"run,omitzero"`
	Build Build  `json:"build"`
	// Background is set if a relay or a command started the server: see [Dir.InBackground].
	Background bool `json:"background,omitzero"`
}

const (
	ownerFile   = "lock"
	addressFile = "server.json"
)

// An Owner is the one process that serves from a directory.
type Owner struct {
	Dir
	mu      sync.Mutex
	held    *os.File
	address Address // as announced
}

// Own makes the directory, for its owner's eyes only, and locks it for this process.
func Own(d Dir) (*Owner, error) {
	if err := d.Make(); err != nil {
		return nil, err
	}
	lock, err := d.lock(ownerFile, unix.LOCK_EX|unix.LOCK_NB)
	// An owner gets a moment to exit. A caller of Owned holds the lock only for an instant, unless the machine is busy.
	for try := 0; errors.Is(err, unix.EWOULDBLOCK) && (try < 10 || try < 1000 && !d.Owned()); try++ {
		time.Sleep(10 * time.Millisecond)
		lock, err = d.lock(ownerFile, unix.LOCK_EX|unix.LOCK_NB)
	}
	if errors.Is(err, unix.EWOULDBLOCK) {
		owned := "another toolgate is serving from it"
		if address, running := d.Running(); running {
			owned += fmt.Sprintf(", as process %d", address.PID)
		}
		return nil, fmt.Errorf("data_dir %s: %s: use that one, end it with `toolgate stop`, or give this one its own data_dir", d, owned)
	} else if err != nil {
		return nil, err
	}
	owner := &Owner{Dir: d, held: lock}
	return owner, owner.Withdraw() // a server that was killed leaves its address behind
}

// Owned reports whether a process serves from the directory, or is starting or draining. It creates no file.
func (d Dir) Owned() bool {
	lock, err := os.Open(d.File(ownerFile))
	if err != nil {
		return false
	}
	defer lock.Close()
	return errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// Make creates the directory if need be, closes it to other users, and keeps it out of git.
func (d Dir) Make() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("%w: set data_dir to a directory that you can write", err)
	}
	// A mounted volume may belong to someone else. The files in it are owner-only all the same.
	if err := os.Chmod(string(d), 0o700); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if _, err := os.Stat(d.File(".gitignore")); err == nil {
		return nil
	}
	return os.WriteFile(d.File(".gitignore"), []byte("*\n"), 0o600)
}

// Announce tells clients where the server listens.
func (o *Owner) Announce(a Address) error {
	data, err := json.Marshal(a)
	if err != nil {
		return err
	}
	o.address = a
	_, err = WriteWhole(o.File(addressFile), bytes.NewReader(data))
	return err
}

// Secret returns the random secret in a file, which it makes the first time.
func (o *Owner) Secret(name string) (string, error) {
	secret, err := o.ReadSecret(name)
	if !errors.Is(err, fs.ErrNotExist) {
		return secret, err
	}
	secret = rand.Text() + rand.Text()
	_, err = WriteWhole(o.File(name), strings.NewReader(secret+"\n"))
	return secret, err
}

// ReadSecret returns the secret in a file.
func (d Dir) ReadSecret(name string) (string, error) {
	data, err := os.ReadFile(d.File(name))
	secret := strings.TrimSpace(string(data))
	if err == nil && secret == "" {
		return "", fmt.Errorf("%s is empty: restore it, or delete it to have a new one made", d.File(name))
	}
	return secret, err
}

// WriteWhole writes an owner-only file so that a reader, or a crash, finds all of it or none.
func WriteWhole(path string, content io.Reader) (size int64, _ error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path))
	if err != nil {
		return 0, err
	}
	defer os.Remove(file.Name())
	size, err = io.Copy(file, content)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return 0, err
	}
	return size, os.Rename(file.Name(), path)
}

// FollowCopy locks the directory again if it has been replaced by a copy that announces this server.
// Commands then still find the server, and a second one does not start.
func (o *Owner) FollowCopy() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.holds() {
		return
	}
	// Making the lock's file would get in the way of a copy or a removal that is under way.
	_, err := os.Stat(o.File(ownerFile))
	if address, _ := o.announced(); err != nil || address != o.address {
		return
	}
	if lock, err := o.lock(ownerFile, unix.LOCK_EX|unix.LOCK_NB); err == nil {
		o.held.Close()
		o.held = lock
	}
}

func (o *Owner) holds() bool { return disk.Names(o.File(ownerFile), o.held) }

// Close withdraws the address and unlocks the directory. It must not run at the same time as FollowCopy.
func (o *Owner) Close() error { return errors.Join(o.Withdraw(), disk.Unlock(o.held)) }

// Withdraw takes back the address. A directory that has taken the place of this one may be another server's, and is left alone.
func (o *Owner) Withdraw() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.holds() {
		return nil
	}
	return os.RemoveAll(o.File(addressFile))
}

// Running returns where the directory's server listens, if one is running.
func (d Dir) Running() (Address, bool) {
	a, found := d.announced()
	return a, found && d.Owned()
}

func (d Dir) announced() (Address, bool) {
	var a Address
	data, err := os.ReadFile(d.File(addressFile))
	found := err == nil && json.Unmarshal(data, &a) == nil
	return a, found
}

// DatabaseFile is the SQLite database, unless the config names another.
const DatabaseFile = "toolgate.db"

// GraphCacheFile keeps large graphs while the server is stopped, so that it starts sooner.
const GraphCacheFile = "graph.cache"

// AdminTokenFile holds the admin token, unless TOOLGATE_ADMIN_TOKEN gives one.
const AdminTokenFile = "admin-token"

// SecretKeyFile holds the key that encrypts upstream logins, unless TOOLGATE_SECRET_KEY gives one.
const SecretKeyFile = "secret-key"

// LockStart gives one process at a time the turn to start a server, until the result is closed. For the others it fails at once.
func (d Dir) LockStart() (*os.File, error) { return d.lock("starting", unix.LOCK_EX|unix.LOCK_NB) }

// Relays and commands share a lock on one file. The kernel drops each one's share however it ends.
const relaysFile = "relays"

// KeepAlive keeps a server that ends when idle alive until the result is closed.
// If the server is just ending, KeepAlive waits until it has.
func (d Dir) KeepAlive() (*os.File, error) { return d.lock(relaysFile, unix.LOCK_SH) }

// LockIfUnused succeeds if no relay keeps the server alive, and then keeps new ones waiting until the result is closed.
// A directory that has been removed is unused, since no relay can find its server.
func (d Dir) LockIfUnused() (io.Closer, error) {
	lock, err := d.lock(relaysFile, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) {
		return io.NopCloser(nil), nil
	}
	return lock, err
}

func (d Dir) lock(name string, how int) (*os.File, error) { return disk.Lock(d.File(name), how) }
