// The numbering of the kinds of tuples, and the cache of compiled models.

package engine

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// A kind is a tuple's key without its two ids. A model admits or ignores the edges of a kind together,
// but for their conditions.
type kind struct {
	objectType, relation, userType string
	userSuffix                     string // "#member", if the user is a userset
	wildcard                       bool
}

type kindID uint32

// classify returns a key's kind, and its user without the suffix.
func classify(k tuples.Key) (kind, string) {
	user, suffix := cutSuffix(k.User)
	objectType, _, _ := strings.Cut(k.Object, ":")
	userType, id, _ := strings.Cut(user, ":")
	return kind{objectType, k.Relation, userType, suffix, id == "*"}, user
}

func cutSuffix(user string) (name, suffix string) {
	if i := strings.IndexByte(user, '#'); i >= 0 {
		return user[:i], user[i:]
	}
	return user, ""
}

// keptPlans is how many models [Graph.View] keeps compiled for one graph.
const keptPlans = 64

// A schema numbers the kinds for a graph and all that descend from it, so that a model is compiled once for them all.
type schema struct {
	mu    sync.Mutex // held to add
	ids   sync.Map   // kind to kindID
	kinds atomic.Pointer[[]kind]
	plans atomic.Pointer[[]*plan] // newest first
}

func newSchema() *schema {
	s := new(schema)
	s.kinds.Store(new([]kind))
	s.plans.Store(new([]*plan))
	return s
}

func (s *schema) kind(id kindID) *kind { return &(*s.kinds.Load())[id] }

func (s *schema) find(k kind) (kindID, bool) {
	value, _ := s.ids.Load(k)
	id, found := value.(kindID)
	return id, found
}

func (s *schema) intern(k kind) kindID {
	if id, found := s.find(k); found {
		return id
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if id, found := s.find(k); found {
		return id
	}
	// The parts may be slices of a whole file.
	k = kind{strings.Clone(k.objectType), strings.Clone(k.relation), strings.Clone(k.userType), strings.Clone(k.userSuffix), k.wildcard}
	kinds := append(*s.kinds.Load(), k)
	id := kindID(len(kinds) - 1)
	s.kinds.Store(&kinds)
	s.ids.Store(k, id)
	return id
}

func (s *schema) plan(m *model.Model) *plan {
	plans := *s.plans.Load()
	for _, p := range plans {
		if p.model == m {
			return p
		}
	}
	// Of two that race here one plan is forgotten, which costs only another compilation.
	p := compile(m, s)
	s.plans.Store(new(append([]*plan{p}, plans[:min(len(plans), keptPlans-1)]...)))
	return p
}
