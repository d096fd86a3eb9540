package local_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/tuples"
)

func openCaching(t *testing.T, database, cache string) replica {
	r := openWith(t, local.Options{Database: database, GraphCache: cache}, noBootstrap)
	r.CacheEveryGraph()
	return r
}

func TestAStartTakesTheCachedGraphAndTheLogSince(t *testing.T) {
	t.Parallel()
	database, cache := need.Postgres(t), filepath.Join(t.TempDir(), "cache")
	r, other := openCaching(t, database, cache), open(t, database)
	r.write(alice, bob)
	check(t, r.Close())
	if info, err := os.Stat(cache); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the cache is %v, %v", info, err)
	}
	other.delete(alice)
	other.write(carol + " 2030")
	execute(t, database, `DELETE FROM claims`) // so that only the cache and the log can give the tuples

	inMemory, err := openCaching(t, database, cache).view().Read(t.Context(), tuples.Filter{})
	check(t, err)
	same(t, inMemory, bob, carol+" 2030")
	if _, err := os.Stat(cache); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the cache outlasts the start: %v", err)
	}
}

func TestACachedGraphNeverOverrulesTheDatabase(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		cache := filepath.Join(t.TempDir(), "cache")
		r := openCaching(t, database, cache)
		r.write(bob)
		backup := r.backup()
		r.write(alice)
		check(t, r.Close())
		whole, err := os.ReadFile(cache)
		check(t, err)
		startsWith := func(database string, content []byte, want ...string) {
			t.Helper()
			check(t, os.WriteFile(cache, content, 0o600))
			r := openCaching(t, database, cache)
			r.holds(want...)
			check(t, r.Close())
		}
		startsWith(database, whole, alice, bob)
		startsWith(database, nil, alice, bob)
		startsWith(database, whole[:len(whole)-1], alice, bob)
		startsWith(database, bytes.Replace(whole, []byte("user:bob"), []byte("user:eve"), 1), alice, bob)

		// Another database has come as far, by other writes.
		elsewhere := databases["sqlite"](t)
		r = open(t, elsewhere)
		r.write(carol)
		r.write(carol + " 2030")
		check(t, r.Close())
		startsWith(elsewhere, whole, carol+" 2030")

		r = open(t, database)
		check(t, r.restore(backup, true))
		check(t, r.Close())
		startsWith(database, whole, bob)
	})
}

func TestACachedGraphIsNotThatOfAStoreImportedAgain(t *testing.T) {
	t.Parallel()
	database, cache := databases["sqlite"](t), filepath.Join(t.TempDir(), "cache")
	r := openCaching(t, database, cache)
	i := r.startImport(true)
	check(t, r.Close())

	r = open(t, database)
	check(t, r.DeleteStore(t.Context(), i.id, byAlice))
	i.replica, i.revision = r, 0
	check(t, i.send(authz.ImportBatch{Name: "again", Created: time.Now(), Writes: list(alice)}))
	check(t, r.Close())
	if state, err := openCaching(t, database, cache).ImportState(t.Context(), i.id); state.Tuples != 1 {
		t.Errorf("the store has %d tuples, %v", state.Tuples, err)
	}
}
