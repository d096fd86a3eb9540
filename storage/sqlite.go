package storage

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	_ "modernc.org/sqlite" // the driver

	"github.com/toolgate/toolgate/internal/disk"
	"github.com/toolgate/toolgate/tuples"
)

// sqlite belongs to one process, whose memory can therefore be trusted without asking the file.
type sqlite struct {
	lock     *os.File
	reserved *sql.DB
	// keeper stays open and idle. When its last connection closes, SQLite deletes the WAL, and makes another later.
	keeper  *sql.DB
	reserve *disk.Reserve
}

// busyMillis is how long a connection waits for another's lock.
const busyMillis = "10000"

func openSQLite(name string) (*DB, error) {
	path, lock, err := lockFile(name)
	if err != nil {
		return nil, err
	}
	pool := func(size int, pragmas ...string) *sql.DB {
		query := url.Values{"_pragma": append(pragmas, "busy_timeout("+busyMillis+")")}
		address := url.URL{Scheme: "file", Path: path, RawQuery: query.Encode()}
		db, _ := sql.Open("sqlite", address.String()) // fails only for an unknown driver
		db.SetMaxOpenConns(size)
		db.SetMaxIdleConns(size)
		return db
	}
	reserve, err := disk.NewReserve(filepath.Dir(path))
	if err != nil {
		return nil, errors.Join(err, disk.Unlock(lock))
	}
	_ = reserve.Fill() // a database on a full disk opens, and Health says so
	writing := func() *sql.DB {
		return pool(1, "journal_mode(WAL)", "synchronous(FULL)", "fullfsync(ON)", "secure_delete(ON)",
			"cache_size(-32768)", "wal_autocheckpoint(8192)", "journal_size_limit(67108864)")
	}
	s := sqlite{lock: lock, reserved: pool(1, "query_only(ON)"), keeper: writing(), reserve: reserve}
	db := &DB{
		dialect: s, name: "sqlite", writers: writing(), readers: pool(8, "query_only(ON)"), reserved: s.reserved,
		beginSnapshot: "BEGIN", beginUnlocked: "BEGIN", reserve: reserve,
	}
	// The first read makes the side files. The name is watched as it was given, since a link in it may come to lead elsewhere.
	if _, err = s.keeper.Exec("SELECT count(*) FROM sqlite_schema"); err == nil {
		db.files, err = watchFiles(name, path+"-wal", path+"-shm", lock.Name())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrUnavailable, db.noteFault(err)), db.Close())
	}
	return db, nil
}

// lockFile creates the file for its owner alone, and locks other processes out. SQLite's side files take the same mode.
func lockFile(path string) (resolved string, lock *os.File, err error) {
	if path, err = filepath.Abs(path); err != nil {
		return "", nil, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", nil, err
	}
	// Closing any descriptor of a file drops SQLite's locks on it, so an existing one is not opened.
	if _, err := os.Stat(path); errors.Is(err, os.ErrNotExist) {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return "", nil, err
		}
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", nil, err
	}
	if lock, err = disk.Lock(path+".lock", syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = fmt.Errorf("%s is in use by another toolgate (%w): stop that one, or use PostgreSQL for replicas", path, syscall.EWOULDBLOCK)
	}
	return path, lock, err
}

func (s sqlite) close() error {
	return errors.Join(s.keeper.Close(), s.reserve.Close(), disk.Unlock(s.lock))
}

func (sqlite) beginWrite(tx *Tx) (locked bool, err error) { return true, tx.exec("BEGIN IMMEDIATE") }

func (sqlite) deleteInBatches(tx *Tx, table string, where *filter) error {
	return tx.execSlow("DELETE FROM "+table+where.text, where.args...)
}

func (s sqlite) head(ctx context.Context) (Head, error) {
	var head Head
	err := s.reserved.QueryRowContext(ctx, selectHead).Scan(&head.Revision, &head.Token, &head.At)
	if errors.Is(err, sql.ErrNoRows) {
		return Head{}, nil
	}
	return head, err
}

// repeat runs one prepared statement n times. Each run is too short to be worth the driver's watch on a context.
func repeat(tx *Tx, statement string, n int, run func(ctx context.Context, stmt *sql.Stmt, i int) error) error {
	stmt, err := tx.conn.PrepareContext(tx.ctx, statement)
	if err != nil {
		return tx.failure(err)
	}
	defer stmt.Close()
	ctx := context.WithoutCancel(tx.ctx)
	for i := range n {
		if err := run(ctx, stmt, i); err != nil {
			return err
		}
	}
	return nil
}

func (sqlite) insert(tx *Tx, t table, rows [][]string) error {
	statement := "INSERT INTO " + t.name + " VALUES (?" + strings.Repeat(", ?", len(t.types)-1) + ") " + t.onConflict
	args := make([]any, len(t.types))
	return repeat(tx, statement, len(rows), func(ctx context.Context, stmt *sql.Stmt, i int) error {
		for column, value := range rows[i] {
			args[column] = value
		}
		_, err := stmt.ExecContext(ctx, args...)
		return tx.failure(err)
	})
}

const contributionsToKey = ` FROM claims WHERE store = ? AND object = ? AND relation = ? AND subject = ?`

func (sqlite) selectContributions(tx *Tx, store string, keys []tuples.Key, row func(*sql.Rows) error) error {
	return repeat(tx, "SELECT "+contributionColumns+contributionsToKey, len(keys), func(ctx context.Context, stmt *sql.Stmt, i int) error {
		return tx.each(row, func() (*sql.Rows, error) {
			return stmt.QueryContext(ctx, store, keys[i].Object, keys[i].Relation, keys[i].User)
		})
	})
}

func (sqlite) deleteContributions(tx *Tx, store string, keys []tuples.Key) error {
	return repeat(tx, "DELETE"+contributionsToKey, len(keys), func(ctx context.Context, stmt *sql.Stmt, i int) error {
		_, err := stmt.ExecContext(ctx, store, keys[i].Object, keys[i].Relation, keys[i].User)
		return tx.failure(err)
	})
}
