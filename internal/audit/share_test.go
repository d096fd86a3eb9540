package audit

import (
	"database/sql"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgate/toolgate/config"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/storage"
)

// database returns a new PostgreSQL database, and a way to run SQL on it.
func database(t *testing.T) (*storage.DB, func(string)) {
	url := need.Postgres(t)
	db, raw := must(storage.Open(t.Context(), url)), must(sql.Open("pgx", url))
	t.Cleanup(func() { db.Close(); raw.Close() })
	return db, func(statement string) { must(raw.Exec(statement)) }
}

// pod runs a replica that makes n calls and stops.
func pod(t *testing.T, db *storage.DB, o Options, n int) {
	l := open(t, o)
	finish := l.Share(db)
	appendCalls(t, l, n)
	ok(t, finish())
}

func TestEvidenceOutlivesAPod(t *testing.T) {
	t.Parallel()
	db, _ := database(t)
	pod(t, db, Options{rotateAt: 256 << 10}, 2000) // several batches
	a, b := open(t, Options{}), open(t, Options{})
	finishA, finishB := a.Share(db), b.Share(db)
	next := following(t, a.Trail(), Query{Kind: Decision, Limit: 1})
	next()
	fromB := call(1)
	ok(t, b.Append(fromB))
	if got := next(); got.ID != fromB.ID || got.Replica != replicaName(b.keys.public) {
		t.Errorf("following a gives %+v", got)
	}
	for i := range 20 {
		ok(t, []*Log{a, b}[i%2].Append(call(i)))
	}
	ok(t, finishA())
	ok(t, finishB())

	fresh := Trail{Dir: t.TempDir(), DB: db}
	for _, trail := range []Trail{fresh, a.Trail()} {
		oldest, newest := records(t, trail, Query{Kind: Decision}), records(t, trail, Query{Kind: Decision, Newest: true})
		slices.Reverse(newest)
		for _, all := range [][]*Record{oldest, newest} {
			if len(all) != 2021 || !slices.IsSortedFunc(all, func(x, y *Record) int { return x.Time.Compare(y.Time) }) {
				t.Errorf("%d decisions, want 2021 in the order of time", len(all))
			}
		}
		if found := records(t, trail, Query{ID: fromB.ID}); len(found) != 1 {
			t.Errorf("by id: %+v", found)
		}
	}
	chains := sound(t, fresh, Proof{})
	if len(chains) != 3 || slices.ContainsFunc(chains, func(f Finding) bool { return f.First != 1 || f.Signed != f.Last }) {
		t.Errorf("%+v", chains)
	}
}

func TestTamperingInTheDatabaseIsNamed(t *testing.T) {
	t.Parallel()
	db, run := database(t)
	o := Options{Dir: t.TempDir()}
	for range 3 {
		pod(t, db, o, 5) // records 1 to 7, 8 to 14 and 15 to 21
	}
	run(`CREATE TABLE original AS TABLE audit_batches`)
	kept := Proof{Anchors: filepath.Join(o.Dir, anchorFile)}
	trail := Trail{Dir: t.TempDir(), DB: db, Retention: time.Hour}
	other := Proof{Anchors: filepath.Join(written(t, Options{}, 1), anchorFile)}
	if sound(t, trail, kept)[0].SelfSigned || !sound(t, trail, other)[0].SelfSigned {
		t.Error("a copy is self-signed if, and only if, the anchors have nothing of it")
	}
	for statement, reason := range map[string]string{
		`UPDATE audit_batches SET records = convert_to(replace(convert_from(records, 'UTF8'), 'deny', 'allow'), 'UTF8')`: "has been edited",
		`DELETE FROM audit_batches WHERE first_seq BETWEEN 8 AND 14`:                                                     "removed, repeated or reordered",
		`DELETE FROM audit_batches WHERE first_seq < 8`:                                                                  "starts at record 8",
	} {
		run(statement)
		faulty(t, trail, kept, reason)
		run(`DELETE FROM audit_batches; INSERT INTO audit_batches TABLE original`)
	}

	// Only a checkpoint from elsewhere misses a chain's end, or a whole chain, once that has had time to be copied.
	for _, dir := range []string{o.Dir, t.TempDir()} {
		signed := must(json.Marshal(must(loadKeys(dir)).sign(link{30, origin.hash}, time.Now().Add(-2*copyLag))))
		p := Proof{Anchors: filepath.Join(t.TempDir(), anchorFile)}
		ok(t, os.WriteFile(p.Anchors, signed, 0o600))
		faulty(t, trail, p, "tail has been cut")
	}

	// A replica that still has its files fills in what a database put back from a backup lacks.
	run(`DELETE FROM audit_batches WHERE first_seq >= 8`)
	pod(t, db, o, 1)
	if f := sound(t, trail, kept)[0]; f.Last != 24 {
		t.Errorf("%+v", f)
	}
}

func TestACopyCatchesUpFromTheFilesAndThenFromMemory(t *testing.T) {
	t.Parallel()
	db, run := database(t)
	run(`ALTER TABLE audit_batches RENAME TO away`)
	const inMemory = 10
	l := open(t, Options{backlogBytes: inMemory * maxLogged})
	finish := l.Share(db)
	large := call(1)
	large.Logged = jsontext.Value(`"` + strings.Repeat("a", maxLogged-2) + `"`)
	const calls = inMemory + 20
	for range calls {
		ok(t, l.Append(large))
	}
	if held := l.chain.uncopied.all(); held[0].first < 20 {
		t.Errorf("memory holds all from record %d", held[0].first)
	}
	run(`ALTER TABLE away RENAME TO audit_batches`)
	testkit.Eventually(t, "the copy has caught up", func() bool { return len(l.chain.uncopied.all()) == 0 })
	ok(t, finish())
	if f := sound(t, Trail{Dir: t.TempDir(), DB: db}, Proof{})[0]; f.Last != calls+2 || f.Signed != f.Last {
		t.Errorf("%+v", f)
	}
}

func TestRetention(t *testing.T) {
	t.Parallel()
	db, run := database(t)
	o := Options{Dir: t.TempDir(), Audit: config.Audit{Retention: 30 * time.Second}}
	pod(t, db, Options{Dir: o.Dir}, 5)
	idle := Options{Dir: t.TempDir()}
	pod(t, db, idle, 1)
	run(`UPDATE audit_batches SET start_time = start_time - 60e6, end_time = end_time - 60e6`)
	pod(t, db, Options{Dir: o.Dir}, 3)
	pod(t, db, Options{Dir: o.Dir}, 1)
	var logged strings.Builder
	other := open(t, Options{Audit: o.Audit, Log: slog.New(slog.NewTextHandler(&logged, nil))})
	finish := other.Share(db)
	fresh := Trail{Dir: t.TempDir(), DB: db}
	testkit.Eventually(t, "the other replica has pruned", func() bool { return len(records(t, fresh, Query{Kind: Decision})) == 4 })
	ok(t, finish())
	if !strings.Contains(logged.String(), "deleted expired records") {
		t.Errorf("the log has %q", logged.String())
	}

	// The record of pruning counts under any setting, and also where all of a chain is gone.
	for _, retention := range []time.Duration{0, o.Retention, 90 * 24 * time.Hour} {
		for _, dir := range []string{o.Dir, idle.Dir, fresh.Dir} {
			sound(t, Trail{Dir: dir, DB: db, Retention: retention}, Proof{})
		}
	}
	if chains := sound(t, fresh, Proof{}); !slices.ContainsFunc(chains, func(f Finding) bool { return f.First == 8 && f.Pruned }) {
		t.Errorf("%+v", chains)
	}
	failsWith := func(trail Trail, p Proof, reason string) {
		t.Helper()
		found := must(trail.Verify(t.Context(), p)).Chains
		if !slices.ContainsFunc(found, func(f Finding) bool { return f.Fault != nil && strings.Contains(f.Fault.Reason, reason) }) {
			t.Errorf("want %q: %+v", reason, found)
		}
	}
	failsWith(fresh, Proof{Anchors: filepath.Join(o.Dir, anchorFile)}, "starts at record 8")
	run(`DELETE FROM audit_batches WHERE first_seq BETWEEN 8 AND 12`)
	failsWith(fresh, Proof{}, "starts at record 13")
	fresh.Retention = o.Retention
	failsWith(fresh, Proof{}, "starts at record 13")
}

func TestRecordsThatExpireBeforeTheyAreCopiedAreOnRecord(t *testing.T) {
	t.Parallel()
	db, _ := database(t)
	l := open(t, Options{Audit: config.Audit{Retention: time.Nanosecond}})
	l.shared.Store(db)
	l.chain.mu.Lock()
	l.chain.uncopied = &backlog{limit: backlogBytes}
	l.chain.mu.Unlock()
	c := &copier{Log: l, db: db}
	ok(t, c.copy(t.Context()))
	ok(t, l.end())
	ok(t, c.copy(t.Context()))
	if f := sound(t, Trail{Dir: t.TempDir(), DB: db}, Proof{})[0]; f.First != 2 || !f.Pruned {
		t.Errorf("%+v", f)
	}
}
