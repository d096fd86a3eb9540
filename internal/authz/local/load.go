package local

import (
	"cmp"
	"sync"

	"github.com/toolgate/toolgate/engine"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// loadBatch is how many tuples go from the database to the builder at once.
const loadBatch = 4096

// loadAtStart fills an empty backend.
func (l *Backend) loadAtStart(tx *storage.Tx) error {
	head, err := tx.Head()
	if err != nil {
		return err
	}
	s, err := load(tx, head, l.takeGraphs(tx))
	if err == nil {
		l.state.Store(s)
	}
	return err
}

// load reads a whole database, but for the graphs that it is given.
func load(tx *storage.Tx, head storage.Head, graphs map[storeIdentity]*engine.Graph) (*state, error) {
	var records []storage.Record
	err := tx.EachRecordSince(0, func(r storage.Record) { records = append(records, compressModel(r)) })
	if err != nil {
		return nil, err
	}
	next, err := emptyState().after(head, records, nil, nil)
	if err != nil {
		return nil, err
	}
	for _, store := range next.stores.Values() {
		if store.graph = graphs[store.identity()]; store.graph != nil {
			continue
		}
		if store.graph, err = loadGraph(tx, store.id); err != nil {
			return nil, err
		}
	}
	return next, nil
}

// loadGraph reads a store's tuples on one core and builds their graph on another, since each is about half of the work.
func loadGraph(tx *storage.Tx, store string) (*engine.Graph, error) {
	var (
		builder  engine.Builder
		building sync.WaitGroup
		damage   error
	)
	batches := make(chan []storage.Change, 16)
	building.Go(func() {
		for batch := range batches {
			for _, c := range batch {
				t, err := ledger.DecodeTuple(c.Key, c.Condition)
				builder.Add(t)
				damage = cmp.Or(damage, err)
			}
		}
	})
	var batch []storage.Change
	err := tx.Tuples(store, func(k tuples.Key, condition string) error {
		if batch = append(batch, storage.Change{Key: k, Condition: condition}); len(batch) == loadBatch {
			batches <- batch
			batch = make([]storage.Change, 0, loadBatch)
		}
		return nil
	})
	batches <- batch
	close(batches)
	building.Wait()
	if err := cmp.Or(err, damage); err != nil {
		return nil, err
	}
	return builder.Graph(), nil
}
