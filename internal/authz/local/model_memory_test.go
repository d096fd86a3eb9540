package local_test

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// oldModelsKept is how many small old models docs/limits.md allows, beside one for each store.
const oldModelsKept = 256

// A versionedStore is a store with many versions of one model.
type versionedStore struct {
	replica
	id       string
	versions []string
}

func (r replica) versionedStore(versions int) *versionedStore {
	r.t.Helper()
	info, err := r.CreateStore(r.t.Context(), "documents", authz.Author{})
	check(r.t, err)
	s := &versionedStore{replica: r, id: info.ID}
	s.addVersions(versions)
	return s
}

var documentsModel = sync.OnceValues(func() (*model.Model, error) {
	return model.Parse(`model
  schema 1.1
type user
type document
  relations
    define viewer: [user with until]
condition until(now: timestamp, expires: timestamp) { now < expires }`)
})

func (s *versionedStore) addVersions(count int) {
	s.t.Helper()
	m, err := documentsModel()
	check(s.t, err)
	for range count {
		id, err := s.WriteModel(s.t.Context(), s.id, m, authz.Author{}, false)
		check(s.t, err)
		s.versions = append(s.versions, id)
	}
}

// grant gives each of some users a tuple with a condition of its own, which the engine caches apart.
func (s *versionedStore) grant(users int) {
	s.t.Helper()
	var grants []tuples.Tuple
	for i := range users {
		grants = append(grants, tuple(fmt.Sprintf("user:%d viewer document:plan %d", i, 3000+i)))
	}
	check(s.t, s.Write(s.t.Context(), s.id, "", authz.Change{Writes: grants, OnDuplicate: authz.Replace}))
}

// use checks a user under a version, and returns the compiled model that answered.
func (s *versionedStore) use(version, user int) weak.Pointer[model.Model] {
	graph, err := s.Graph(s.t.Context(), s.id, s.versions[version], authz.Consistent)
	if err != nil {
		s.t.Error(err)
		return weak.Pointer[model.Model]{}
	}
	allowed, err := graph.Check(s.t.Context(), engine.Query{
		User: fmt.Sprint("user:", user), Relation: "viewer", Object: "document:plan", Facts: engine.Facts{Now: time.Now()},
	})
	if !allowed || err != nil || graph.Model().ID != s.versions[version] {
		s.t.Errorf("version %d answers %v, %v, as %s", version, allowed, err, graph.Model().ID)
	}
	return weak.Make(graph.Model())
}

// requireRetained fails unless all but some of the models are collected. The cache evicts in the background, so it tries several times.
func requireRetained(t *testing.T, models []weak.Pointer[model.Model], most int) {
	t.Helper()
	var retained int
	for range 100 {
		runtime.GC()
		retained = 0
		for _, m := range models {
			if m.Value() != nil {
				retained++
			}
		}
		if retained <= most {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Fatalf("%d of %d models are in memory, want at most %d", retained, len(models), most)
}

func TestAModelIsDroppedWhenANewerOneIsWritten(t *testing.T) {
	s := open(t, databases["sqlite"](t)).versionedStore(1)
	s.grant(10)
	var used []weak.Pointer[model.Model]
	for i := range 10 {
		used = append(used, s.use(i, i))
		s.addVersions(1)
	}
	requireRetained(t, used, 0)
}

func TestCyclingThroughModelsKeepsFewAndSparesThePinnedOne(t *testing.T) {
	const versions = oldModelsKept + 100
	s := open(t, databases["sqlite"](t)).versionedStore(versions)
	s.grant(versions)
	pinned, newest := s.use(0, 0), s.use(versions-1, 0)
	var used []weak.Pointer[model.Model]
	for i := range versions {
		used = append(used, s.use(i, i))
		if s.use(0, 0) != pinned {
			t.Fatalf("the pinned model was compiled again after %d others", i)
		}
	}
	requireRetained(t, used, oldModelsKept+3) // one for each of the two stores, and the newest

	s.grant(versions + 1)
	runtime.GC()
	if s.use(0, 0) != pinned || s.use(versions-1, 0) != newest {
		t.Error("a write of tuples had a model compiled again")
	}
	if s.addVersions(1); s.use(0, 0) != pinned {
		t.Error("a new version had the pinned one compiled again")
	}
}

func TestEveryStoreMayHaveAClientOnAnOldModel(t *testing.T) {
	r := open(t, databases["sqlite"](t))
	pinned := map[*versionedStore]weak.Pointer[model.Model]{}
	for range oldModelsKept + 20 {
		s := r.versionedStore(2)
		s.grant(1)
		pinned[s] = s.use(0, 0)
	}
	for s, first := range pinned {
		if s.use(0, 0) != first {
			t.Fatal("a store's old model was compiled again")
		}
	}
}

func TestConcurrentFirstUsesCompileOnce(t *testing.T) {
	s := open(t, databases["sqlite"](t)).versionedStore(2)
	s.grant(1)
	s.addVersions(1)
	for _, version := range []int{0, 2} {
		used := make([]weak.Pointer[model.Model], 16)
		var clients sync.WaitGroup
		for i := range used {
			clients.Go(func() { used[i] = s.use(version, 0) })
		}
		clients.Wait()
		for _, m := range used {
			if m != used[0] {
				t.Fatalf("version %d was compiled twice", version)
			}
		}
	}
}

func TestModelsAreListedAsTheyWereWritten(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		s := open(t, database).versionedStore(2)
		written, err := documentsModel()
		check(t, err)
		for _, reopened := range []bool{false, true} {
			if reopened {
				check(t, s.Close())
				s.replica = open(t, database)
			}
			documents, _, err := s.Models(t.Context(), s.id, authz.Page{Size: 10})
			if check(t, err); len(documents) != 2 {
				t.Fatalf("%d models are listed", len(documents))
			}
			for i, document := range documents {
				want, err := written.WithID(s.versions[1-i]).JSON()
				if check(t, err); string(document.JSON) != string(want) {
					t.Errorf("model %d is %s, want %s", i, document.JSON, want)
				}
			}
		}
	})
}

func BenchmarkCheckByModel(b *testing.B) {
	s := open(b, databases["sqlite"](b)).versionedStore(2)
	s.grant(1)
	q := engine.Query{User: "user:0", Relation: "viewer", Object: "document:plan", Facts: engine.Facts{Now: time.Now()}}
	for name, ids := range map[string][]string{"old": s.versions[:1], "newest": s.versions[1:], "both": s.versions} {
		b.Run(name, func(b *testing.B) {
			b.RunParallel(func(pb *testing.PB) {
				for i := 0; pb.Next(); i++ {
					graph, err := s.Graph(b.Context(), s.id, ids[i%len(ids)], authz.Consistent)
					if err == nil {
						_, err = graph.Check(b.Context(), q)
					}
					if err != nil {
						b.Error(err)
						return
					}
				}
			})
		})
	}
}
