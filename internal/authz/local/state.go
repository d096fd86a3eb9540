package local

import (
	"fmt"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/tidwall/btree"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/internal/graph"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// A state is every store at one commit. It never changes: the next one shares what it can.
type state struct {
	head   storage.Head
	stores btree.Map[string, *storeState]
	gate   *storeState // nil until the gate's store is created
	// oldModels is shared with the states that follow. newestWeight is the weight of all stores' newest models.
	oldModels    *oldModels
	newestWeight uint64
}

// A storeState is one store at one commit.
type storeState struct {
	id      string
	header  storeHeader
	graph   *engine.Graph
	records authz.Records
	history authz.History
	// newest is nil until the store has a model.
	newest    *newestModel
	oldModels *oldModels
	// view is the store under its newest model, compiled when first asked for.
	view func() (*authz.View, error)
}

func emptyState() *state { return &state{oldModels: newOldModels()} }

func (s *state) store(id string) (*storeState, error) {
	if store, ok := s.stores.Get(id); ok {
		return store, nil
	}
	return nil, fmt.Errorf("%w: %.40q", authz.ErrNoStore, id)
}

// after returns the state at head, given the records' latest values and the commits in between.
// In place of the commits, built may be a store that has their tuples already.
func (s *state) after(head storage.Head, records []storage.Record, commits []storage.Commit, built *storeState) (*state, error) {
	// A graph can be applied to only once, so all that can fail comes first.
	edits := make([]edit, len(commits))
	for i, c := range commits {
		var err error
		if edits[i], err = decodeEdit(c.Changes); err != nil {
			return nil, err
		}
	}
	touched := map[string]*storeState{}
	touch := func(id string) *storeState {
		if touched[id] == nil {
			touched[id] = s.successor(id)
		}
		return touched[id]
	}
	for _, r := range records {
		if r.Kind != headerKind {
			continue
		}
		var header storeHeader // as it stays if the store was deleted
		if err := json.Unmarshal([]byte(r.Value), &header); err != nil && r.Value != "" {
			return nil, fmt.Errorf("the record of store %s is damaged: %w", r.Store, err)
		}
		// The log keeps no trace of a deletion once an import has made the store again.
		if header.FirstRevision != touch(r.Store).header.FirstRevision {
			touched[r.Store] = s.emptyStore(r.Store)
		}
		touched[r.Store].header = header
	}
	for _, r := range records {
		touch(r.Store).records.Set(compressModel(r))
	}
	for i, c := range commits {
		touch(c.Store).apply(edits[i])
	}
	if built != nil {
		store := touch(built.id)
		store.graph, store.history = built.graph, built.history
	}

	next := &state{head: head, stores: *s.stores.Copy(), gate: s.gate, oldModels: s.oldModels, newestWeight: s.newestWeight}
	for id, store := range touched {
		if previous, ok := s.stores.Get(id); ok {
			next.newestWeight -= previous.newest.weight()
		}
		if store.header.Created.IsZero() {
			next.stores.Delete(id)
			continue
		}
		store.findNewest()
		next.newestWeight += store.newest.weight()
		store.view = sync.OnceValues(func() (*authz.View, error) { return store.newView(head.Revision) })
		next.stores.Set(id, store)
		if store.header.Gate {
			next.gate = store
		}
	}
	if next.newestWeight != s.newestWeight {
		next.oldModels.SetMaximum(oldModelsWeight + next.newestWeight)
	}
	return next, nil
}

// successor returns a copy of a store to make changes to, or an empty one.
func (s *state) successor(id string) *storeState {
	previous, ok := s.stores.Get(id)
	if !ok {
		return s.emptyStore(id)
	}
	next := *previous
	next.records = previous.records.Clone()
	return &next
}

func (s *state) emptyStore(id string) *storeState {
	return &storeState{id: id, graph: new(engine.Builder).Graph(), records: authz.Records{}, history: authz.NewHistory(), oldModels: s.oldModels}
}

func (s *storeState) newView(revision uint64) (*authz.View, error) {
	plan, err := s.plan("")
	if err != nil {
		return nil, err
	}
	return authz.NewView(graph.InMemory(s.graph.ViewWithPlan(plan)), revision, s.records, s.history), nil
}

// An edit is a commit's changes as the engine takes them.
type edit struct {
	add    []tuples.Tuple
	remove []tuples.Key
}

func decodeEdit(changes []storage.Change) (edit, error) {
	e := edit{add: make([]tuples.Tuple, 0, len(changes))}
	for _, c := range changes {
		if c.Deleted {
			e.remove = append(e.remove, c.Key)
			continue
		}
		t, err := ledger.DecodeTuple(c.Key, c.Condition)
		if err != nil {
			return edit{}, err
		}
		e.add = append(e.add, t)
	}
	return e, nil
}

func editOf(diff authz.Diff) edit { return edit{add: diff.Added, remove: tuples.Keys(diff.Removed)} }

func (s *storeState) apply(e edit) {
	if len(e.add)+len(e.remove) > 0 {
		s.graph, s.history = s.graph.Apply(e.add, e.remove), s.history.After(e.add, e.remove)
	}
}
