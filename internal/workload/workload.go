// Package workload makes seeded models, tuples and queries for benchmarks. Start with [All].
// Each workload is also valid on stock OpenFGA, within its depth of 25.
package workload

import (
	"iter"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// Now is the time at which all queries are asked.
var Now = time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)

// A Workload is a model, and a way to make tuples and queries for it.
//
// Its tuples come in divisions of about 100,000, which are alike and have names of their own. A query stays
// within one, so that the share of allows and the length of lists are the same at any size.
type Workload struct {
	Name  string
	Model *model.Model

	write func(division)
	ask   func(division) engine.Query
}

// All returns every workload.
func All() []Workload {
	return []Workload{Company(), Repositories(), WideGroups(), Exclusion(), Conditions(), Until()}
}

// Tuples yields the tuples of so many divisions, each key once. The model admits them all.
func (w Workload) Tuples(seed uint64, divisions int) iter.Seq[tuples.Tuple] {
	return func(yield func(tuples.Tuple) bool) {
		more, seen := true, map[tuples.Key]bool{}
		emit := func(t tuples.Tuple) {
			if more && !seen[t.Key] {
				more, seen[t.Key] = yield(t), true
			}
		}
		for i := 0; i < divisions && more; i++ {
			clear(seen)
			w.write(division{Rand: source(seed, i), index: i, emit: emit})
		}
	}
}

// Checks returns n queries for Check, with random users and objects.
// Their Context holds all that the conditions need, the time included.
func (w Workload) Checks(seed uint64, divisions, n int) []engine.Query {
	random := source(seed, -1)
	queries := make([]engine.Query, n)
	for i := range queries {
		queries[i] = w.ask(division{Rand: random, index: random.IntN(divisions)})
	}
	return queries
}

// ObjectLists returns n queries for ListObjects.
func (w Workload) ObjectLists(seed uint64, divisions, n int) []engine.Query {
	queries := w.Checks(seed, divisions, n)
	for i, q := range queries {
		queries[i].Object, _, _ = tuples.Split(q.Object)
	}
	return queries
}

// UserLists returns n queries for ListUsers.
func (w Workload) UserLists(seed uint64, divisions, n int) []engine.Query {
	queries := w.Checks(seed, divisions, n)
	for i, q := range queries {
		queries[i].User, _, _ = tuples.Split(q.User)
	}
	return queries
}

func source(seed uint64, stream int) *rand.Rand {
	return rand.New(rand.NewPCG(seed, uint64(stream))) //nolint:gosec // must be repeatable
}

// A division makes the tuples or queries of one part of a workload. See [Workload].
type division struct {
	*rand.Rand
	index int
	emit  func(tuples.Tuple)
}

// A population is the names of one type in a division.
type population struct {
	prefix string
	size   int
}

func (d division) name(p population, i int) string { return p.prefix + strconv.Itoa(d.index*p.size+i) }

func (d division) any(p population) string { return d.name(p, d.IntN(p.size)) }

func (d division) add(user, relation, object string) { d.emit(tuples.New(user, relation, object)) }

func (d division) addIf(user, relation, object string, condition *tuples.Condition) {
	d.emit(tuples.Tuple{Key: tuples.Key{User: user, Relation: relation, Object: object}, Condition: condition})
}

func (d division) oneIn(n int) bool { return d.IntN(n) == 0 }

// nest makes a population into a tree of groups, each a member of the one above.
func (d division) nest(p population, fanOut int) {
	for i := 1; i < p.size; i++ {
		d.add(d.name(p, i)+"#member", "member", d.name(p, (i-1)/fanOut))
	}
}

// join makes each of members a member of so many random groups.
func (d division) join(members, groups population, each int) {
	for i := range members.size {
		for range each {
			d.add(d.name(members, i), "member", d.any(groups))
		}
	}
}

// upper returns one of the first of a population, which in a tree are near the root.
func (d division) upper(p population) string { return d.name(p, d.IntN(1+d.IntN(p.size/4))) }

func mustParse(dsl string) *model.Model {
	m, err := model.Parse("model\n  schema 1.1\n\ntype user\n" + dsl)
	if err != nil {
		panic(err) // the models are constants, and under test
	}
	return m
}
