// This file keeps a server's installations on disk. Each is made in a directory of its own, and never changes once it is in use.

package installer

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgate/toolgate/internal/clock"
	"github.com/toolgate/toolgate/internal/disk"
)

const (
	// renewAfter is how long an installation is used before the registry is asked again.
	renewAfter = 24 * time.Hour
	// timeout is how long an installation may take, with the wait for another's.
	timeout   = 10 * time.Minute
	lockPause = 50 * time.Millisecond
)

// A Store is the directory of one server's installations. The link "current" in it leads to the one to use.
type Store string

// An Installation is a package on disk, which stays there until Close.
type Installation struct {
	Program
	// Files is the directory to show at [sandbox.Packages].
	Files string
	io.Closer
}

// A Sandbox returns a runner whose steps see a directory at [sandbox.Packages], and another as their home.
type Sandbox func(files, home string) Runner

func (p *Package) prefix() string {
	return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(strings.Join(p.identity, "\x00"))))
}

// Open returns the package's installation, and makes one only if there is none.
func (s Store) Open(ctx context.Context, p *Package, in Sandbox) (*Installation, error) {
	if current := s.current(p); current != nil {
		return current, nil
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lock, err := s.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if current := s.current(p); current != nil {
		return current, nil
	}
	if err := s.install(ctx, p, in); err != nil {
		return nil, fmt.Errorf("installing %s: %w", p, err)
	}
	if current := s.current(p); current != nil {
		return current, nil
	}
	return nil, fmt.Errorf("%s was installed in %s, but cannot be opened there", p, s)
}

// Due reports whether it is time to [Store.Renew].
func (s Store) Due() bool {
	info, err := os.Stat(s.file("tried"))
	return err == nil && time.Since(info.ModTime()) > renewAfter
}

// Renew installs the package again, if that is due, for the children that start afterwards. If it fails, the old one stays.
func (s Store) Renew(ctx context.Context, p *Package, in Sandbox) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	lock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !s.Due() {
		return nil
	}
	return s.install(ctx, p, in)
}

func (s Store) file(names ...string) string {
	return filepath.Join(append([]string{string(s)}, names...)...)
}

// lock admits one installation at a time, from any process.
func (s Store) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return nil, err
	}
	for {
		lock, err := disk.Lock(s.file("lock"), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return lock, err
		}
		if !clock.Sleep(ctx, lockPause) {
			return nil, context.Cause(ctx)
		}
	}
}

// current returns nil if the current installation is of another package, or is not whole.
func (s Store) current(p *Package) *Installation {
	name, err := os.Readlink(s.file("current"))
	if err != nil || !strings.HasPrefix(name, p.prefix()) {
		return nil
	}
	inUse, err := disk.Lock(s.file(name, "lock"), syscall.LOCK_SH|syscall.LOCK_NB)
	if err != nil {
		return nil
	}
	found := &Installation{Files: s.file(name, "files"), Closer: inUse}
	if text, err := os.ReadFile(s.file(name, "program.json")); err != nil || json.Unmarshal(text, &found.Program) != nil {
		inUse.Close()
		return nil
	}
	return found
}

func (s Store) install(ctx context.Context, p *Package, in Sandbox) error {
	defer s.removeUnused()
	dir, err := os.MkdirTemp(string(s), p.prefix())
	if err != nil {
		return err
	}
	if err := errors.Join(os.WriteFile(s.file("tried"), []byte(p.prefix()), 0o600), os.Mkdir(dir+"/files", 0o700)); err != nil {
		return err
	}
	files, err := os.OpenRoot(dir + "/files")
	if err != nil {
		return err
	}
	defer files.Close()
	home := dir + "/home"
	start, err := p.install(ctx, files, func(ctx context.Context, step Step) error {
		err := writeHome(home, step.Home)
		if err == nil {
			err = in(files.Name(), home)(ctx, step)
		}
		return errors.Join(err, os.RemoveAll(home)) // it holds credentials
	})
	if err != nil {
		return err
	}
	text, err := json.Marshal(start)
	if err == nil {
		err = errors.Join(os.WriteFile(dir+"/program.json", text, 0o600), os.Symlink(filepath.Base(dir), dir+"/next"))
	}
	if err != nil {
		return err
	}
	return os.Rename(dir+"/next", s.file("current"))
}

func writeHome(home string, files map[string]string) error {
	err := os.Mkdir(home, 0o700)
	for name, text := range files {
		file := filepath.Join(home, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(text), 0o600))
	}
	return err
}

// removeUnused removes the failed installations, and the old ones that no child runs from. What it cannot remove waits for the next time.
func (s Store) removeUnused() {
	current, _ := os.Readlink(s.file("current"))
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if !entry.IsDir() || entry.Name() == current {
			continue
		}
		if unused, err := disk.Lock(s.file(entry.Name(), "lock"), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
			_, _, _ = os.Remove(s.file(entry.Name(), "program.json")), os.RemoveAll(s.file(entry.Name())), unused.Close()
		}
	}
}
