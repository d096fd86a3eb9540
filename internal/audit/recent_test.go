package audit

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func idsOf(records []*Record) (ids []string) {
	for _, r := range records {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestACursorReadsOnlyWhatIsNew(t *testing.T) {
	t.Parallel()
	l := open(t, Options{rotateAt: 16 << 10})
	appendCalls(t, l, 200)
	looked := 0
	q := Query{Kind: Decision, Limit: 2, ToolLike: func(name string) bool { looked++; return name == `tool:fs/"new"` }}
	ask := func(wantLooked, wantNew int) *Page {
		t.Helper()
		looked = 0
		page := must(l.Trail().Recent(t.Context(), q, Position{}))
		if q.Cursor = page.Cursor; looked != wantLooked || page.New != wantNew || len(page.Records) != min(wantNew, q.Limit) {
			t.Fatalf("it looked at %d records, want %d; want %d new in %+v", looked, wantLooked, wantNew, page)
		}
		return page
	}
	ask(200, 0)

	// A reader that opened an old file would now fail.
	oldest := must(rotatedFiles(l.options.Dir))[0]
	ok(t, errors.Join(os.Remove(oldest), os.Mkdir(oldest, 0o700)))
	ask(0, 0)
	appendCalls(t, l, 50)
	ask(50, 0)
	added := []*Record{call(1), call(2), call(3)}
	for _, r := range added {
		r.Tool = `tool:fs/"new"`
		ok(t, l.Append(r))
	}
	if got := idsOf(ask(3, 3).Records); !slices.Equal(got, []string{added[2].ID, added[1].ID}) {
		t.Errorf("got %v, want the newest two", got)
	}
	ask(0, 0)
}

func TestACursorHoldsOnEveryReplica(t *testing.T) {
	t.Parallel()
	db, _ := database(t)
	pod(t, db, Options{}, 20)
	a, b, late := open(t, Options{}), open(t, Options{}), open(t, Options{})
	for _, l := range []*Log{a, b} {
		finish := l.Share(db)
		defer func() { ok(t, finish()) }()
	}
	appendCalls(t, late, 5) // these are older than the first answer, and reach the database after it
	q := Query{Kind: Decision, Limit: 100}
	q.Cursor = must(a.Trail().Recent(t.Context(), q, Position{})).Cursor
	ok(t, late.Share(db)())

	looked, turn := 0, 0
	q.CallerLike = func(string) bool { looked++; return true }
	var got []string
	ask := func() {
		turn++
		page := must([]*Log{a, b}[turn%2].Trail().Recent(t.Context(), q, Position{}))
		q.Cursor, got = page.Cursor, append(got, idsOf(page.Records)...)
	}
	for i := range 12 {
		appendCalls(t, []*Log{a, b, b}[i%3], 1)
		ask()
	}
	eventually(t, "both replicas have all", func() bool {
		ask()
		return len(records(t, a.Trail(), Query{Kind: Decision})) == 37 && len(records(t, b.Trail(), Query{Kind: Decision})) == 37
	})
	ask()
	want := idsOf(records(t, a.Trail(), Query{Kind: Decision}))[20:]
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("got %v, want each of %v once", got, want)
	}
	looked = 0
	ask()
	if ask(); looked != 0 {
		t.Errorf("it looked at %d records, and none was new", looked)
	}
}

func TestPagesSplitRecordsOfOneInstant(t *testing.T) {
	t.Parallel()
	l := open(t, Options{})
	var group []entry
	for i := range 10 {
		r := call(i)
		group = append(group, entry{r, must(r.members())})
	}
	l.chain.mu.Lock()
	ok(t, l.chain.write(group, time.Now()))
	l.chain.mu.Unlock()
	q := Query{Kind: Decision, Limit: 3}
	got := idsOf(must(l.Trail().Recent(t.Context(), q, Position{})).Records)
	want := idsOf(records(t, l.Trail(), Query{Kind: Decision, Newest: true}))
	appendCalls(t, l, 2)
	for skip := 0; skip < 12; skip += q.Limit {
		got = append(got, idsOf(must(l.Trail().Recent(t.Context(), q, Position{Before: got[2], Skip: skip})).Records)...)
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := l.Trail().Recent(t.Context(), q, Position{Before: NewID()}); !errors.Is(err, ErrNoRecord) {
		t.Errorf("before an unknown decision: %v", err)
	}
}

// BenchmarkSearchForNothing times the first answer to a search that matches nothing, and each later one.
func BenchmarkSearchForNothing(b *testing.B) {
	for _, n := range []int{5000, 100_000} {
		l := open(b, Options{})
		appendCalls(b, l, n)
		q := Query{Kind: Decision, Limit: 26, CallerLike: func(name string) bool { return strings.Contains(strings.ToLower(name), "nobody") }}
		for _, answer := range []string{"first", "later"} {
			b.Run(fmt.Sprint(n, "/", answer), func(b *testing.B) {
				for b.Loop() {
					must(l.Trail().Recent(b.Context(), q, Position{}))
				}
			})
			q.Cursor = must(l.Trail().Recent(b.Context(), q, Position{})).Cursor
		}
	}
}
