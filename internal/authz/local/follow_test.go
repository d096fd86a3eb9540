package local_test

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// execute changes a PostgreSQL database behind its replicas' backs, in one transaction.
func execute(t *testing.T, database, statements string) {
	t.Helper()
	db, err := sql.Open("pgx", database)
	check(t, err)
	defer db.Close()
	_, err = db.Exec(statements)
	check(t, err)
}

func TestAWriteHoldsOnEveryReplicaAtOnce(t *testing.T) {
	t.Parallel()
	database, ctx := need.Postgres(t), t.Context()
	a, b := open(t, database), open(t, database)
	for i := range 20 {
		a.write(alice)
		if allowed, err := b.allows(alice); !allowed {
			t.Fatalf("the grant has not arrived: %v", err)
		}
		b.delete(alice)
		if allowed, err := a.allows(alice); allowed || err != nil {
			t.Fatalf("after the revocation: %v, %v", allowed, err)
		}
		if check(t, a.change(notes.Put("n", &note{fmt.Sprint(i)}))); b.note("n") != fmt.Sprint(i) {
			t.Fatal("the record has not arrived")
		}
		a, b = b, a
	}

	stale := b.view()
	check(t, a.change(notes.Delete("n")))
	refused(t, b.change(notes.Delete("n").IfUnchanged(stale)), authz.ErrConflict)
	a.write(bob)
	refused(t, b.gate.Write(ctx, authz.Change{Writes: list(bob)}), authz.ErrDuplicate)

	store, modelID := a.newStore("other", alice)
	_, err := b.Graph(ctx, store, modelID, authz.Consistent)
	check(t, err)
	check(t, a.DeleteStore(ctx, store, authz.Author{Name: "test"}))
	_, err = b.Graph(ctx, store, modelID, authz.Consistent)
	refused(t, err, authz.ErrNoStore)

	// Nobody asks b anything, so only its follower can notice.
	changed := b.gate.Changed()
	a.write(carol)
	<-changed
}

func TestAViewBringsEveryStoreUpToDate(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	link := testkit.NewLink(t, database)
	a, b := open(t, database), open(t, link.URL)
	store, modelID := a.newStore("other", alice)
	b.view()
	link.Cut()
	_, err := b.Graph(t.Context(), store, modelID, authz.SinceView)
	check(t, err)
	_, err = b.Graph(t.Context(), store, modelID, authz.Consistent)
	refused(t, err, authz.ErrUnavailable)
}

func TestALostDatabaseRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	database, ctx := need.Postgres(t), t.Context()
	link := testkit.NewLink(t, database)
	a, b := open(t, database), open(t, link.URL)
	b.write(alice)
	check(t, b.change(notes.Put("key", &note{"valid"})))

	link.Cut()
	cut := time.Now()
	a.delete(alice)
	a.write(bob, carol)
	a.write(bob + " 2030")
	a.delete(carol)
	check(t, a.change(notes.Delete("key")))
	gone, _ := a.newStore("short-lived", alice)
	check(t, a.DeleteStore(ctx, gone, authz.Author{Name: "test"}))

	_, err := b.gate.View(ctx)
	refused(t, err, authz.ErrUnavailable)
	refused(t, b.Health().Err, authz.ErrUnavailable)
	refused(t, b.gate.Write(ctx, authz.Change{Writes: list(carol)}), authz.ErrUnavailable)
	time.Sleep(time.Until(cut.Add(time.Second)))
	_, err = b.Graph(ctx, b.gate.ID(), "", authz.MinimizeLatency)
	refused(t, err, authz.ErrUnavailable)

	link.Mend()
	testkit.Eventually(t, "the replica is healthy", func() bool { return b.Health().Err == nil })
	b.write(carol)
	b.holds(bob+" 2030", carol)
	if stores, err := b.Stores(ctx); len(stores) != 1 || b.note("key") != "" {
		t.Errorf("the stores are %v, %v, and the key is %q", stores, err, b.note("key"))
	}
}

func TestACommitWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	link := testkit.NewLink(t, database)
	a, b := open(t, database), open(t, link.URL)
	link.LoseAnswerTo("COMMIT\x00")
	refused(t, b.gate.Write(t.Context(), authz.Change{Writes: list(alice)}), authz.ErrUnavailable, "may or may not")
	a.write(bob) // waits for the first write's lock
	b.holds(alice, bob)
}

func TestADatabasePutBackIsNoticed(t *testing.T) {
	t.Parallel()
	// The replica that is away sees a revision below its own, its own again, and one past it.
	for writesSince := range 3 {
		database := need.Postgres(t)
		link := testkit.NewLink(t, database)
		a, away := open(t, database), open(t, link.URL)
		var save, putBack string
		for _, table := range []string{"commits", "claims", "records", "changes"} {
			save += fmt.Sprintf("CREATE TABLE saved_%[1]s AS TABLE %[1]s;", table)
			putBack += fmt.Sprintf("DELETE FROM %[1]s; INSERT INTO %[1]s TABLE saved_%[1]s;", table)
		}
		execute(t, database, save)
		away.write(alice)
		link.Cut()
		execute(t, database, putBack)
		since := []string{bob, carol}[:writesSince]
		for _, text := range since {
			a.write(text)
		}
		link.Mend()
		testkit.Eventually(t, "the replica answers", func() bool {
			_, err := away.Graph(t.Context(), away.gate.ID(), "", authz.Consistent)
			return err == nil
		})
		inMemory, _ := away.view().Read(t.Context(), tuples.Filter{})
		same(t, inMemory, since...)
	}
}

func TestAReplicaThatMissedThePrunedLogLoadsAgain(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	link := testkit.NewLink(t, database)
	a, away := open(t, database), open(t, link.URL)
	check(t, away.change(notes.Put("key", &note{"valid"})))
	link.Cut()
	check(t, a.change(notes.Delete("key")))
	// As if ten thousand writes had passed. The next one prunes.
	execute(t, database, `INSERT INTO commits SELECT 10239, 1, max(at) FROM commits`)
	a.write(alice)
	execute(t, database, `DO $$ BEGIN
		ASSERT (SELECT count(*) FROM commits) = 2 AND NOT EXISTS (SELECT FROM records WHERE kind = 'note'), 'nothing was pruned';
	END $$`)
	link.Mend()
	testkit.Eventually(t, "the replica answers", func() bool { allowed, _ := away.allows(alice); return allowed })
	if away.note("key") != "" {
		t.Error("the deleted key is back")
	}
}

func TestAReplicaFollowsWhileReadsUseEveryConnection(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	a, b := open(t, database), open(t, database)
	var started, ended sync.WaitGroup
	ctx, release := context.WithCancel(t.Context())
	defer ended.Wait()
	defer release()
	for range 8 {
		started.Add(1)
		ended.Go(func() {
			_ = b.Database().Snapshot(ctx, func(*storage.Tx) error { started.Done(); <-ctx.Done(); return nil })
		})
	}
	started.Wait()
	a.write(bob)
	if allowed, err := b.allows(bob); !allowed {
		t.Errorf("the grant has not arrived: %v", err)
	}
}

func TestAReplicaWhoseAuditLogHangsLosesTheLock(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	healthy := open(t, database)
	overtaking := func(authz.Evidence) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return healthy.gate.Write(ctx, authz.Change{Writes: list(bob)})
	}
	hung := openWith(t, local.Options{Database: database, Record: overtaking}, noBootstrap)
	refused(t, hung.gate.Write(t.Context(), authz.Change{Writes: list(alice)}), authz.ErrUnavailable)
	healthy.holds(bob)
}

func TestAReplacedFileIsNotHealthy(t *testing.T) {
	t.Parallel()
	database := databases["sqlite"](t)
	r := open(t, database)
	check(t, r.Health().Err)

	check(t, os.Rename(database, database+".moved"))
	check(t, os.WriteFile(database, nil, 0o600))
	refused(t, r.Database().Health(), authz.ErrUnavailable) // a server asks this every second
	_, err := r.gate.View(t.Context())
	refused(t, err, authz.ErrUnavailable)
	refused(t, r.Health().Err, authz.ErrUnavailable, "removed or replaced")

	check(t, os.Rename(database+".moved", database))
	check(t, r.Database().Health())
	check(t, r.Health().Err)
}
