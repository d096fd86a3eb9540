package local_test

import (
	"bytes"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

var byAlice = authz.Author{Name: "user:alice", Credential: "key:a1"}

// An importing is a store under import, with its last batch.
type importing struct {
	replica
	id, model string
	revision  uint64
}

// startImport makes a store whose model is from a clock that runs a year ahead.
func (r replica) startImport(ready bool) *importing {
	r.t.Helper()
	ahead := ulid.MustNew(ulid.Timestamp(time.Now().AddDate(1, 0, 0)), ulid.DefaultEntropy())
	i := &importing{replica: r, id: ulid.Make().String(), model: ahead.String()}
	document, err := model.Default().JSON()
	check(r.t, err)
	check(r.t, i.send(authz.ImportBatch{
		Name: "moved", Created: time.Now().Add(-time.Hour), Ready: ready, Models: map[string]jsontext.Value{i.model: document},
		Writes: list("agent:a member team:x", "ghost:1 haunts house:1"),
	}))
	return i
}

func (i *importing) send(b authz.ImportBatch) error {
	b.Revision, b.From, b.Run = i.revision, "http://source", "run"
	after, err := i.Import(i.t.Context(), i.id, b, authz.Author{Name: "admin"})
	if err == nil {
		i.revision = after.Revision
	}
	return err
}

// otherWrites are the ways to change a store by hand.
func otherWrites(t *testing.T) map[string]func(replica, *importing) error {
	write := func(c authz.Change) func(replica, *importing) error {
		c.By = byAlice
		return func(r replica, i *importing) error { return r.Write(t.Context(), i.id, "", c) }
	}
	return map[string]func(replica, *importing) error{
		"a write":           write(authz.Change{Writes: list("agent:b member team:x")}),
		"a repeated write":  write(authz.Change{Writes: list("agent:a member team:x"), OnDuplicate: authz.Ignore}),
		"a delete":          write(authz.Change{Deletes: tuples.Keys(list("agent:a member team:x"))}),
		"an ignored delete": write(authz.Change{Deletes: tuples.Keys(list("agent:late member team:x")), IgnoreMissing: true}),
		"a failed delete": func(r replica, i *importing) error {
			err := write(authz.Change{Deletes: tuples.Keys(list("agent:a member team:x", "agent:late member team:x"))})(r, i)
			if !errors.Is(err, authz.ErrMissing) {
				return errors.Join(err, errors.New("want a missing tuple"))
			}
			stored, _, err := r.Read(t.Context(), i.id, tuples.Filter{}, authz.Page{})
			if len(stored) != 2 {
				t.Errorf("a failed delete left %v", stored)
			}
			return err
		},
		"a failed write": func(r replica, i *importing) error {
			if err := write(authz.Change{Writes: list("agent:a member team:x")})(r, i); !errors.Is(err, authz.ErrDuplicate) {
				return errors.Join(err, errors.New("want a duplicate"))
			}
			return nil
		},
		"a model": func(r replica, i *importing) error {
			id, err := r.WriteModel(t.Context(), i.id, model.Default(), byAlice, false)
			if err == nil && id <= i.model {
				t.Errorf("model %s is older than the imported %s", id, i.model)
			}
			return err
		},
		"assertions": func(r replica, i *importing) error {
			return r.WriteAssertions(t.Context(), i.id, i.model, []byte("{}"), byAlice)
		},
	}
}

func TestAStoreIsClosedUntilItsImportIsReady(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, ctx := open(t, database), t.Context()
		i := r.startImport(false)
		reads := func() []error {
			_, query := r.Graph(ctx, i.id, i.model, authz.MinimizeLatency)
			_, _, read := r.Read(ctx, i.id, tuples.Filter{}, authz.Page{})
			_, _, changes := r.Changes(ctx, i.id, "", time.Time{}, authz.Page{})
			_, past := r.ViewAt(ctx, i.id, authz.Moment{Time: time.Now()})
			return []error{query, read, changes, past}
		}
		for _, err := range reads() {
			refused(t, err, authz.ErrImporting, i.id)
		}
		for _, write := range otherWrites(t) {
			refused(t, write(r, i), authz.ErrImporting)
		}
		halfCopied := time.Now()
		check(t, i.send(authz.ImportBatch{Ready: true}))
		check(t, errors.Join(reads()...))
		_, err := r.ViewAt(ctx, i.id, authz.Moment{Time: halfCopied})
		refused(t, err, authz.ErrNoHistory, "import")
	})
}

func endsImport(t *testing.T, importer, writer replica) {
	for name, write := range otherWrites(t) {
		i := importer.startImport(true)
		refused(t, writer.Write(t.Context(), i.id, "", authz.Change{Writes: list("ghost:2 haunts house:1")}), authz.ErrInvalid)
		check(t, i.send(authz.ImportBatch{Ready: true}))
		if err := write(writer, i); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		refused(t, i.send(authz.ImportBatch{Ready: true, Writes: list("agent:late member team:x")}), authz.ErrNoImport, "user:alice (key:a1)", time.Now().UTC().Format("2006-"))
		_, err := importer.ImportState(t.Context(), i.id)
		refused(t, err, authz.ErrNoImport)
	}
}

func TestAnyOtherWriteEndsAnImport(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := open(t, database)
		endsImport(t, r, r)
	})
}

func TestAWriteOnAnotherReplicaEndsAnImport(t *testing.T) {
	t.Parallel()
	database := need.Postgres(t)
	endsImport(t, open(t, database), open(t, database))
}

func TestAnImportKeepsToItsOwnStore(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, ctx := open(t, database), t.Context()
		made, err := r.CreateStore(ctx, "by hand", byAlice)
		check(t, err)
		for _, id := range []string{r.gate.ID(), made.ID} {
			refused(t, (&importing{replica: r, id: id}).send(authz.ImportBatch{Created: time.Now()}), authz.ErrNoImport, id)
		}
		i := r.startImport(false)
		check(t, r.DeleteStore(ctx, i.id, byAlice))
		refused(t, i.send(authz.ImportBatch{Name: "moved", Created: time.Now()}), authz.ErrNoStore)
	})
}

func TestOneOfTwoImportersGoesOn(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		first := open(t, database).startImport(true)
		second, late := *first, importing{replica: first.replica, id: first.id}
		var errs [2]error
		var both sync.WaitGroup
		for n, i := range []*importing{first, &second} {
			both.Go(func() { errs[n] = i.send(authz.ImportBatch{Ready: true}) })
		}
		if both.Wait(); (errs[0] == nil) == (errs[1] == nil) {
			t.Fatalf("got %v, want one to fail", errs)
		}
		refused(t, errors.Join(errs[:]...), authz.ErrConflict)
		refused(t, late.send(authz.ImportBatch{Created: time.Now()}), authz.ErrConflict)
	})
}

func TestABackupKeepsImports(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		old, ctx := open(t, databases["sqlite"](t)), t.Context()
		underWay, ended := old.startImport(false), old.startImport(true)
		check(t, underWay.send(authz.ImportBatch{Progress: jsontext.Value(`{"cursor":"c"}`)}))
		check(t, otherWrites(t)["a delete"](old, ended))
		var backup bytes.Buffer
		check(t, old.Backup(ctx, &backup))

		r := open(t, database)
		_, err := r.Restore(ctx, &backup, byAlice, false)
		check(t, err)
		underWay.replica, ended.replica = r, r
		state, err := r.ImportState(ctx, underWay.id)
		if err != nil || state.Ready() || state.Tuples != 2 || string(state.Progress) != `{"cursor":"c"}` {
			t.Fatalf("got %+v, %v", state, err)
		}
		check(t, underWay.send(authz.ImportBatch{Ready: true}))
		refused(t, ended.send(authz.ImportBatch{Ready: true}), authz.ErrNoImport, "user:alice")
	})
}

// A store's id comes back only through an import. A replica that missed the deletion must keep nothing of the store that was deleted.
func TestAReplicaThatWasAwayForgetsAStoreThatIsImportedAgain(t *testing.T) {
	t.Parallel()
	database, ctx := need.Postgres(t), t.Context()
	link := testkit.NewLink(t, database)
	r, away := open(t, database), open(t, link.URL)
	imported := r.startImport(true)
	made, madeModel := r.newStore("by hand", alice)
	oldModels := map[string]string{imported.id: imported.model, made: madeModel}
	_, err := away.Stores(ctx)
	check(t, err)

	link.Cut()
	document, err := model.Default().JSON()
	check(t, err)
	for id := range oldModels {
		check(t, r.DeleteStore(ctx, id, byAlice))
		check(t, (&importing{replica: r, id: id}).send(authz.ImportBatch{
			Name: "moved", Created: time.Now(), Ready: true, Models: map[string]jsontext.Value{ulid.Make().String(): document},
			Writes: list("agent:b member team:x"),
		}))
	}
	link.Mend()
	testkit.Eventually(t, "the replica answers", func() bool {
		_, err := away.Stores(ctx)
		return err == nil
	})
	for id, oldModel := range oldModels {
		graph, err := away.Graph(ctx, id, "", authz.Consistent)
		check(t, err)
		inMemory, err := graph.Read(ctx, tuples.Filter{})
		check(t, err)
		same(t, inMemory, "agent:b member team:x")
		_, err = away.Graph(ctx, id, oldModel, authz.Consistent)
		refused(t, err, authz.ErrNoModel)
	}
}

func TestAnImportedModelCountsFromItsArrival(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := open(t, database)
		i := &importing{replica: r, id: ulid.Make().String()}
		document, err := model.Default().JSON()
		check(t, err)
		writtenAt := func(daysAgo int) map[string]jsontext.Value {
			return map[string]jsontext.Value{ulid.MustNew(ulid.Timestamp(time.Now().AddDate(0, 0, -daysAgo)), ulid.DefaultEntropy()).String(): document}
		}
		check(t, i.send(authz.ImportBatch{Created: time.Now().AddDate(0, 0, -3), Ready: true, Models: writtenAt(2), Writes: list("agent:a member team:x")}))
		between := time.Now()
		time.Sleep(time.Millisecond)
		check(t, i.send(authz.ImportBatch{Ready: true, Models: writtenAt(1), Deletes: tuples.Keys(list("agent:a member team:x"))}))
		view, err := r.ViewAt(t.Context(), i.id, authz.Moment{Time: between})
		check(t, err)
		then, err := view.Read(t.Context(), tuples.Filter{})
		check(t, err)
		same(t, then, "agent:a member team:x")
	})
}
