package engine

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/toolgate/toolgate/tuples"
)

// A mirror is a graph kept as a plain map.
type mirror map[tuples.Key]tuples.Tuple

func (m mirror) after(add []tuples.Tuple, remove []tuples.Key) mirror {
	next := mirror{}
	maps.Copy(next, m)
	for _, k := range remove {
		delete(next, k)
	}
	for _, t := range add {
		next[t.Key] = t
	}
	return next
}

func (m mirror) compare(t *testing.T, g *Graph) {
	t.Helper()
	if g.Len() != len(m) {
		t.Errorf("Len is %d, want %d", g.Len(), len(m))
	}
	for _, f := range []tuples.Filter{
		{}, {Object: "team:0"}, {User: "user:0"}, {User: "team:1#member"}, {User: "team:1"}, {Relation: "owner"}, {User: "user:*"},
		{User: "user:", Object: "doc:"}, {User: "user:0", Object: "team:0"}, {User: "user:0", Relation: "member", Object: "team:"},
		{User: "team:", Relation: "member", Object: "team:0"}, {User: "user:nobody"}, {Object: "doc:none"}, {Object: "te:"},
	} {
		seen := map[tuples.Key]bool{}
		for got := range g.Read(f) {
			stored, _ := g.Get(got.Key)
			if want := m[got.Key]; seen[got.Key] || !f.Matches(got.Key) || !reflect.DeepEqual(got, want) || !reflect.DeepEqual(stored, want) {
				t.Errorf("%+v: read %v and got %v, want %v once", f, got, stored, want)
				return
			}
			seen[got.Key] = true
		}
		for k := range m {
			if f.Matches(k) && !seen[k] {
				t.Errorf("%+v: %v is missing", f, k)
				return
			}
		}
	}
}

// skewedTuple makes a few lists long enough to be trees of several levels.
func skewedTuple(random *rand.Rand) tuples.Tuple {
	id := func(n int) int { return random.IntN(n) * random.IntN(2) }
	user := fmt.Sprint("user:", id(20_000))
	if random.IntN(10) == 0 {
		user = []string{"user:*", fmt.Sprintf("team:%d#member", id(3)), fmt.Sprint("team:", id(3))}[random.IntN(3)]
	}
	t := tuples.New(user, []string{"member", "member", "member", "owner"}[random.IntN(4)], fmt.Sprint("team:", id(20_000)))
	if random.IntN(8) == 0 {
		t.Object = fmt.Sprint("doc:", id(9))
	}
	if random.IntN(20) == 0 {
		t.Condition = &tuples.Condition{Name: "c", Context: tuples.Context{"n": float64(id(500)), "list": []any{"a\n\"b", true}}}
	}
	return t
}

func TestSnapshotsAreUnchangedByLaterWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var readers sync.WaitGroup
	defer readers.Wait()
	g, want := new(Graph), mirror{}
	var written []tuples.Key
	for step, size := range []int{1, 70, 1, 12_000, 1, 3, 200, 1, 3000, 40, 1, 900} {
		var add []tuples.Tuple
		var remove []tuples.Key
		for range size {
			add = append(add, skewedTuple(random))
			written = append(written, add[len(add)-1].Key)
			if step != 3 {
				remove = append(remove, written[random.IntN(len(written))], skewedTuple(random).Key)
			}
		}
		g, want = g.Apply(add, remove), want.after(add, remove)
		if snapshot, want := g, want; step%2 == 0 || step == 11 {
			readers.Go(func() { want.compare(t, snapshot) })
		}
	}
	for len(written) > 0 {
		n := len(written)/2 + 1
		g, want, written = g.Apply(nil, written[:n]), want.after(nil, written[:n]), written[n:]
		want.compare(t, g)
	}
}

func TestOneWriteAtATimeGrowsAndShrinksALongList(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	g, want := new(Graph), mirror{}
	member := func(i int) tuples.Tuple { return tuples.New(fmt.Sprint("user:", i), "member", "team:0") }
	for _, i := range random.Perm(4000) {
		g, want[member(i).Key] = g.Apply([]tuples.Tuple{member(i)}, nil), member(i)
	}
	for n, i := range random.Perm(4000) {
		if n%1000 == 0 || n > 3995 {
			want.compare(t, g)
		}
		g = g.Apply(nil, []tuples.Key{member(i).Key})
		delete(want, member(i).Key)
	}
	want.compare(t, g)
}

func TestTwoWritesToOneGraphDoNotSeeEachOther(t *testing.T) {
	first := facts(t, "user:0 member team:0")
	a, b := facts(t, "user:a member team:a"), facts(t, "user:b member team:b")
	first[0].Condition, a[0].Condition, b[0].Condition = &tuples.Condition{Name: "first"}, &tuples.Condition{Name: "a"}, &tuples.Condition{Name: "b"}
	base := build(first)
	withA, withB := base.Apply(a, nil), base.Apply(b, nil)
	mirror{}.after(first, nil).compare(t, base)
	mirror{}.after(slices.Concat(first, a), nil).compare(t, withA)
	mirror{}.after(slices.Concat(first, b), nil).compare(t, withB)
}

func TestDeletedNamesAndConditionsAreFreed(t *testing.T) {
	kept := facts(t, "user:0 member team:0")
	g := build(kept)
	for round := range 40 {
		var add []tuples.Tuple
		var remove []tuples.Key
		for i := range 1000 {
			t := tuples.New(fmt.Sprint("user:", round, "-", i), "member", "team:0")
			t.Condition = &tuples.Condition{Name: "c", Context: tuples.Context{"who": t.User}}
			add, remove = append(add, t), append(remove, t.Key)
		}
		g = g.Apply(add, nil).Apply(nil, remove)
	}
	mirror{}.after(kept, nil).compare(t, g)
	if names, conditions := g.names.count(), g.conditions.texts.count(); names > 6000 || conditions > 6000 {
		t.Errorf("one tuple holds %d names and %d conditions", names, conditions)
	}
}

func TestReadStopsWhenAsked(t *testing.T) {
	g := build(facts(t, "user:0 member team:0; user:1 member team:0; user:0 owner team:0; user:0 member team:1"))
	for _, f := range []tuples.Filter{{}, {User: "user:0"}, {Object: "team:0"}} {
		calls := 0
		g.Read(f)(func(tuples.Tuple) bool { calls++; return false })
		if calls != 1 {
			t.Errorf("%+v: %d tuples came after a stop", f, calls-1)
		}
	}
}
