package local

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/graph"
)

// The kinds of record that describe a store itself. No [authz.Table] may have them.
const (
	headerKind = "fga.store"
	modelKind  = "fga.model" // in memory its value is compressed: read it with modelJSON
)

// A storeHeader is the record that makes a store exist.
type storeHeader struct {
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Gate    bool      `json:"gate,omitzero"`
	// FirstRevision is the revision at which an import made the store. It tells the store from a deleted one that had the same id.
	FirstRevision uint64 `json:"first_revision,omitzero"`
	// Import is set if the store was copied from another server. It is shared: do not modify it.
	Import *authz.Import `json:"import,omitzero"`
}

func (s *storeState) info() authz.StoreInfo {
	return authz.StoreInfo{ID: s.id, Name: s.header.Name, Created: s.header.Created}
}

// idAfter returns a new ULID that sorts after last, even if another replica's clock is ahead.
func idAfter(last string) string {
	id := ulid.Make()
	if previous, err := ulid.Parse(last); err == nil && id.Compare(previous) <= 0 {
		id = ulid.MustNew(previous.Time()+1, ulid.DefaultEntropy())
	}
	return id.String()
}

// newStore returns a store that does not exist yet, for [draft.createStore].
func (s *state) newStore(name string, gate bool) *storeState {
	last, _, _ := s.stores.Max()
	store := s.emptyStore(idAfter(last))
	store.header = storeHeader{Name: name, Created: time.Now().UTC().Truncate(time.Microsecond), Gate: gate}
	return store
}

func (d *draft) createStore() error {
	d.evidence.Action = "create store"
	return d.setHeader(d.store.header)
}

func (d *draft) setHeader(h storeHeader) error {
	header, err := json.Marshal(h)
	if err != nil {
		return fmt.Errorf("%w: the store's name: %w", authz.ErrInvalid, err)
	}
	d.set(headerKind, "", string(header))
	return nil
}

// CreateStore makes an empty store.
func (l *Backend) CreateStore(ctx context.Context, name string, by authz.Author) (authz.StoreInfo, error) {
	var info authz.StoreInfo
	locate := func(s *state) (*storeState, error) { return s.newStore(name, false), nil }
	err := l.write(ctx, by, locate, func(d *draft) error {
		info = d.store.info()
		return d.createStore()
	})
	return info, err
}

// Stores returns every store, in the order of their ids.
func (l *Backend) Stores(ctx context.Context) ([]authz.StoreInfo, error) {
	s, err := l.current(ctx, authz.Consistent)
	if err != nil {
		return nil, err
	}
	infos := make([]authz.StoreInfo, 0, s.stores.Len())
	for _, store := range s.stores.Values() {
		infos = append(infos, store.info())
	}
	return infos, nil
}

// Locate returns the backend itself, which holds every store.
func (l *Backend) Locate(store string) (authz.Backend, string) { return l, store }

// StoreInfo returns one store.
func (l *Backend) StoreInfo(ctx context.Context, store string) (authz.StoreInfo, error) {
	s, err := l.currentStore(ctx, store, authz.Consistent)
	if err != nil {
		return authz.StoreInfo{}, err
	}
	return s.info(), nil
}

// DeleteStore removes a store and all that it holds. The gate's store is refused.
func (l *Backend) DeleteStore(ctx context.Context, store string, by authz.Author) error {
	return l.commit(ctx, by, byID(store), func(d *draft) error {
		if d.store.header.Gate {
			return fmt.Errorf("%w: store %s is the gate's own, and cannot be deleted", authz.ErrInvalid, store)
		}
		d.commit.Clear, d.evidence.Action = true, "delete store"
		d.set(headerKind, "", "")
		return nil
	})
}

// Graph returns a store's tuples under one of its models, or under the newest if modelID is empty.
func (l *Backend) Graph(ctx context.Context, store, modelID string, c authz.Consistency) (authz.Graph, error) {
	s, err := l.readyStore(ctx, store, c)
	if err != nil {
		return nil, err
	}
	if s.isNewest(modelID) {
		view, err := s.view()
		if err != nil {
			return nil, err
		}
		return view.Graph, nil
	}
	plan, err := s.plan(modelID)
	if err != nil {
		return nil, err
	}
	return graph.InMemory(s.graph.ViewWithPlan(plan)), nil
}

func (l *Backend) currentStore(ctx context.Context, id string, c authz.Consistency) (*storeState, error) {
	s, err := l.current(ctx, c)
	if err != nil {
		return nil, err
	}
	return s.store(id)
}
