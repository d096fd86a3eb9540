// This file tells whether recent writes may have changed a principal's access.

package authz

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/tuples"
)

// maxRecent is how many changed tuples are remembered. Each write copies them.
const maxRecent = 256

// stamps marks versions of things in memory. Unlike revisions, they never repeat in a process.
var stamps atomic.Uint64

// A History summarizes how a store's tuples have changed since it was loaded, so that callers can keep what they have computed from them.
type History struct {
	// recent holds the last tuples that were written or deleted, and count is how many there were in all.
	recent []tuples.Key
	count  int
	// byUserType has a new generation after each change to a tuple with that type of user. Types that are not in it are in the first.
	byUserType map[string]*generation
	first      *generation
}

// A generation is a span of time in which some tuples did not change.
type generation struct {
	stamp uint64
	scans sync.Map // from a *Scan to its *scanResult
}

func newGeneration() *generation { return &generation{stamp: stamps.Add(1)} }

// NewHistory returns a history by which every tuple may differ from before.
func NewHistory() History { return History{first: newGeneration()} }

// After returns the history once these tuples have changed. It keeps only keys, so a write may also be given among the deleted.
func (h History) After(written []tuples.Tuple, deleted []tuples.Key) History {
	next, byUserType := newGeneration(), map[string]*generation{}
	maps.Copy(byUserType, h.byUserType)
	renew := func(user string) {
		userType, _, _ := strings.Cut(user, ":")
		byUserType[userType] = next
	}
	for _, t := range written {
		renew(t.User)
	}
	for _, k := range deleted {
		renew(k.User)
	}
	recent := slices.Concat(h.recent, lastRecent(deleted), tuples.Keys(lastRecent(written)))
	return History{recent: lastRecent(recent), count: h.count + len(written) + len(deleted), byUserType: byUserType, first: h.first}
}

func lastRecent[T any](changes []T) []T { return changes[max(0, len(changes)-maxRecent):] }

func (h History) generation(userType string) *generation {
	return cmp.Or(h.byUserType[userType], h.first)
}

// TupleRevision returns a number that differs whenever the tuples do whose user has one of these types. It means nothing to another process.
func (v *View) TupleRevision(userTypes ...string) (stamp uint64) {
	for _, typ := range userTypes {
		stamp = max(stamp, v.history.generation(typ).stamp)
	}
	return stamp
}

// Affected returns each principal about whom an answer can differ from what an earlier view gives, now or later.
// It reads at most limit tuples. If it cannot tell, known is false, and anyone may be affected.
// The caller asks about objects of nestedType with their ancestors, which no stored tuple shows.
//
// A tuple bears only on those to whom tuples lead from its user. Following all of them, whatever their relation and condition,
// finds too many and never too few. A way that has been cut is found from the last deleted tuple on it.
func (v *View) Affected(earlier *View, nestedType string, limit int) (names []string, known bool) {
	now, then := v.history, earlier.history
	changes := now.count - then.count
	inMemory, ok := v.Graph.(graph.Walker)
	if !ok || v.remote || now.first != then.first || changes < 0 || changes > len(now.recent) || v.Model() != earlier.Model() {
		return nil, false
	}
	seen := map[string]bool{}
	add := func(user string) {
		if name, _, _ := strings.Cut(user, "#"); !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	for _, k := range now.recent[len(now.recent)-changes:] {
		add(k.User)
	}
	for i := 0; i < len(names); i++ {
		if typ, id, _ := tuples.Split(names[i]); id == "*" || typ == nestedType {
			return nil, false
		}
		for t := range inMemory.Walk(tuples.Filter{Object: names[i]}) {
			if limit--; limit < 0 {
				return nil, false
			}
			add(t.User)
		}
	}
	return names, true
}
