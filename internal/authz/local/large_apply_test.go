package local_test

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/local"
	"github.com/toolgate/toolgate/internal/testkit"
	"github.com/toolgate/toolgate/internal/testkit/need"
	"github.com/toolgate/toolgate/tuples"
)

// large is the size from which these tests' applies are large.
const large = 100

func openHolding(t *testing.T, database string) replica {
	r := open(t, database)
	r.HoldBacklog(large)
	return r
}

// members returns enough tuples for several batches.
func members() (texts []string) {
	for i := range 900 {
		texts = append(texts, fmt.Sprintf("user:u%d member team:t%d", i, i%12))
	}
	return texts
}

// applyOvertaken applies a set, and runs meanwhile once that is planned and before it has the lock.
func (r replica) applyOvertaken(set authz.SourceSet, meanwhile func()) (authz.Applied, error) {
	r.PrepareGuard = func(_ context.Context, by authz.Author) (authz.Author, error) {
		r.PrepareGuard = nil
		meanwhile()
		return by, nil
	}
	return r.gate.Apply(r.t.Context(), set)
}

// reads returns what each way of reading says of some tuples.
func (r replica) reads(keys []tuples.Key) (lines []string) {
	r.t.Helper()
	inMemory, err := r.view().Read(r.t.Context(), tuples.Filter{})
	check(r.t, err)
	tuples.Sort(inMemory)
	for _, t := range inMemory {
		lines = append(lines, "in memory: "+describe(t))
	}
	for _, f := range []tuples.Filter{{}, {Object: "team:t1"}, {Object: "team:t5", Relation: "member"}, {Object: "team:", User: "user:"}, {User: "user:u7"}} {
		for _, t := range r.stored(f, 130) {
			lines = append(lines, fmt.Sprint(f, ": ", describe(t)))
		}
	}
	contributions, err := r.Contributions(r.t.Context(), r.gate.ID(), keys)
	check(r.t, err)
	start := len(lines)
	for _, c := range contributions {
		lines = append(lines, fmt.Sprint(c.Key, " by ", c.Source, c.Condition, " ", c.InForce))
	}
	slices.Sort(lines[start:])
	return lines
}

func sameLines(t *testing.T, when string, got, want []string) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || got[i] != want[i] {
			t.Fatalf("%s: got %q, want %q", when, got[i:min(len(got), i+2)], want[i:min(len(want), i+2)])
		}
	}
}

// The reference makes the same writes one after another, each under the lock, and never has a backlog.
func TestLargeAppliesAgreeWithSmallOnes(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		random, all := rand.New(rand.NewPCG(5, 6)), members()
		keys := tuples.Keys(list(all...))
		some := func(from []string, n int) (texts []string) {
			for _, i := range random.Perm(len(from))[:n] {
				texts = append(texts, from[i]+[]string{"", "", " 2030", " 2031"}[random.IntN(4)])
			}
			return texts
		}
		r, reference := openHolding(t, database), open(t, databases["sqlite"](t))
		other := r
		if r.Database().Shared() {
			other = openHolding(t, database)
		}
		for round := range 8 {
			source, set, small := fmt.Sprint("apply:", round%3/2), some(all, 300+random.IntN(500)), some(all, large/3)
			var doomed []tuples.Key
			for _, t := range reference.stored(tuples.Filter{Object: fmt.Sprint("team:t", round)}, 1000) {
				doomed = append(doomed, t.Key)
			}
			revoke := func(r replica) {
				check(t, r.gate.Write(t.Context(), authz.Change{Deletes: doomed, IgnoreMissing: true}))
			}
			applied, err := r.applyOvertaken(authz.SourceSet{Source: source, Tuples: list(set...)}, func() {
				if round%2 == 0 {
					other.apply("apply:small", small...)
				} else {
					revoke(other)
				}
			})
			check(t, err)
			if round%2 == 0 {
				reference.apply("apply:small", small...)
				want, err := reference.gate.Apply(t.Context(), authz.SourceSet{Source: source, Tuples: list(set...)})
				check(t, err)
				sameLines(t, "the outcome", outcome(applied), outcome(want))
			} else {
				reference.apply(source, set...)
				revoke(reference)
			}
			sameLines(t, "after the apply", r.reads(keys), reference.reads(keys))

			// Each of these meets the backlog.
			again := authz.SourceSet{Source: source, Tuples: list(set[large/2:]...), DryRun: true}
			got, err := other.gate.Apply(t.Context(), again)
			want, referenceErr := reference.gate.Apply(t.Context(), again)
			check(t, cmp.Or(err, referenceErr))
			sameLines(t, "a dry run", outcome(got), outcome(want))
			for _, r := range []replica{other, reference} {
				r.write(small[0])
				r.delete(small[0])
				r.write(small[1])
			}
			sameLines(t, "after writes", other.reads(keys), reference.reads(keys))
		}

		r.apply("apply:0", all[:700]...)
		reference.apply("apply:0", all[:700]...)
		want := reference.reads(keys)
		restored := open(t, databases["sqlite"](t))
		check(t, restored.restore(r.backup(), false))
		sameLines(t, "from a backup", restored.reads(keys), want)

		check(t, r.Close()) // as a kill between the commit and the settling would
		backend, err := local.Open(t.Context(), local.Options{Database: database, Inspect: true})
		check(t, err)
		gate, err := backend.GateStore(t.Context(), noBootstrap)
		check(t, err)
		sameLines(t, "after a restart", replica{backend, gate, t}.reads(keys), want)
		check(t, backend.Close())

		r = open(t, database)
		testkit.Eventually(t, "the backlog is settled", func() bool { return backlog(t, database) == 0 })
		sameLines(t, "once settled", r.reads(keys), want)
	})
}

func outcome(a authz.Applied) (lines []string) {
	for what, list := range map[string][]tuples.Tuple{"added ": a.Added, "removed ": a.Removed} {
		for _, t := range list {
			lines = append(lines, what+describe(t))
		}
	}
	for what, list := range map[string][]tuples.Key{"kept ": a.Kept, "adopted ": a.Adopted} {
		for _, k := range list {
			lines = append(lines, what+k.String())
		}
	}
	slices.Sort(lines)
	return lines
}

func backlog(t *testing.T, database string) (batches int) { return countRows(t, database, "backlog") }

func countRows(t *testing.T, database, table string) (rows int) {
	driver, address := "pgx", database
	if !strings.Contains(database, "://") {
		driver, address = "sqlite", "file:"+database+"?mode=ro"
	}
	db, err := sql.Open(driver, address)
	check(t, err)
	defer db.Close()
	check(t, db.QueryRow("SELECT count(*) FROM "+table).Scan(&rows))
	return rows
}

func TestALargeApplyIsOneChange(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		var recorded []authz.Evidence
		var full error
		r := openWith(t, local.Options{Database: database, Record: func(e authz.Evidence) error { recorded = append(recorded, e); return full }}, noBootstrap)
		r.HoldBacklog(large)
		set := authz.SourceSet{Source: "apply:a", Tuples: list(members()...), Records: []authz.RecordChange{notes.Put("n", &note{"x"})}}
		full = errors.New("no room")
		_, err := r.gate.Apply(t.Context(), set)
		refused(t, err, full)
		r.holds()

		full, recorded = nil, nil
		_, err = r.applyOvertaken(set, func() { r.holds() })
		check(t, err)
		r.holds(members()...)
		if len(recorded) != 1 || len(recorded[0].Added) != len(set.Tuples) || r.note("n") != "x" || backlog(t, database) != 4 {
			t.Fatalf("there are %d changes on record, and %d batches", len(recorded), backlog(t, database))
		}
		changes, _, err := r.Changes(t.Context(), r.gate.ID(), "", time.Time{}, authz.Page{Size: 1000})
		check(t, err)
		stored, _, err := r.Read(t.Context(), r.gate.ID(), tuples.Filter{}, authz.Page{Size: 1})
		if len(changes) != len(set.Tuples) || err != nil || !stored[0].At.Equal(changes[0].At) {
			t.Errorf("there are %d changes, and a tuple is %v, %v", len(changes), stored, err)
		}
	})
}

func TestALargeApplyKeepsWhatWasRevokedMeanwhile(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, all := openHolding(t, database), members()
		r.write(all[0], all[1]+" 2040")
		_, err := r.applyOvertaken(authz.SourceSet{Source: "apply:a", Tuples: list(all...)}, func() {
			r.delete(all[0])
			r.write(all[1] + " 2030")
		})
		check(t, err)
		r.holds(append(all[2:], all[1]+" 2030")...)
	})
}

func TestALargeApplyWritesItsBlocksWhateverWasLiftedMeanwhile(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r := openHolding(t, database)
		blocks := []string{"agent:ci blocked server:notes", "agent:ci suspended " + tuples.Org}
		r.write(blocks...)
		all := append(members(), blocks...)
		_, err := r.applyOvertaken(authz.SourceSet{Source: "apply:a", Tuples: list(all...)}, func() {
			r.delete(blocks[0])
			r.delete(blocks[1])
		})
		check(t, err)
		r.holds(all...)
	})
}

// On a full disk, a revocation has only the reserve, and the backlog stays.
func TestARevocationSettlesOnlyItsOwnTuples(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, all := openHolding(t, database), members()
		r.apply("apply:a", all...)
		check(t, r.gate.Write(t.Context(), authz.Change{Deletes: tuples.Keys(list(all[:12]...))}))
		if rows := countRows(t, database, "claims"); rows != 0 {
			t.Errorf("deleting tuples stored %d rows", rows)
		}
		r.holds(all[12:]...)
		check(t, r.Database().Settle(t.Context()))
		r.holds(all[12:]...)

		// The rows that a batch was to withdraw go before the tuples are written again.
		r.apply("apply:a", alice)
		r.write(all[12:]...)
		check(t, r.Database().Settle(t.Context()))
		r.holds(append(all[12:], alice)...)
		if rows, want := countRows(t, database, "claims"), len(all[12:])+1; rows != want {
			t.Errorf("there are %d rows, want %d", rows, want)
		}
	})
}

func TestALargeApplyIsRefusedWhole(t *testing.T) {
	onBoth(t, func(t *testing.T, database string) {
		r, all := openHolding(t, database), members()
		r.write(all[0])
		backup, set := r.backup(), authz.SourceSet{Source: "apply:a", Tuples: list(all...)}

		_, err := r.applyOvertaken(set, func() { r.apply(set.Source, alice) })
		refused(t, err, authz.ErrConflict, "the same source")
		r.holds(all[0], alice)

		_, err = r.applyOvertaken(set, func() { check(t, r.restore(backup, true)) })
		refused(t, err, authz.ErrConflict, "restored")

		_, err = r.applyOvertaken(set, func() {
			check(t, r.gate.Write(t.Context(), authz.Change{By: authz.Author{Source: authz.HandSource("user:ann")}, Deletes: tuples.Keys(list(all[0]))}))
		})
		refused(t, err, authz.ErrConflict, "its owner deleted "+all[0])

		tooMany := errors.New("too many")
		set.By.Limit = func(_ context.Context, _ *authz.View, entries []authz.Entry) error {
			return fmt.Errorf("%w: %d", tooMany, len(entries))
		}
		_, err = r.gate.Apply(t.Context(), set)
		refused(t, err, tooMany, "900")
		r.holds()
	})
}

func TestALargeApplyAndAnEarlierReleaseKeepApart(t *testing.T) {
	t.Parallel()
	const earlierWrite = `INSERT INTO commits SELECT max(revision) + 1, 1, max(at) + 1 FROM commits`
	database := need.Postgres(t)
	r := openHolding(t, database)
	_, err := r.applyOvertaken(authz.SourceSet{Source: "apply:a", Tuples: list(members()...)}, func() { execute(t, database, earlierWrite) })
	refused(t, err, authz.ErrConflict, "earlier release")

	r.apply("apply:a", members()...)
	db, err := sql.Open("pgx", database)
	check(t, err)
	defer db.Close()
	if _, err := db.Exec(earlierWrite); err == nil || !strings.Contains(err.Error(), "upgrade this replica") {
		t.Errorf("a write past the backlog gives %v", err)
	}
	check(t, r.Database().Settle(t.Context()))
	execute(t, database, earlierWrite)
}
