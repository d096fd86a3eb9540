// This file takes the batches that copy a store from another server, and keeps them apart from every other write.

package local

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/tuples"
)

// importSource marks an import's changes in the audit log. Its tuples are stored as if an admin had written them by hand.
const importSource = "import"

// checkReady refuses a store whose import has not caught up.
func (s *storeState) checkReady() error {
	if i := s.header.Import; i != nil && !i.Ready() {
		return fmt.Errorf("%w: try again once `toolgate store import` has copied all of %s", authz.ErrImporting, s.id)
	}
	return nil
}

// readyStore is [Backend.currentStore] for whatever reads tuples.
func (l *Backend) readyStore(ctx context.Context, id string, c authz.Consistency) (*storeState, error) {
	s, err := l.currentStore(ctx, id, c)
	if err != nil {
		return nil, err
	}
	return s, s.checkReady()
}

// takesBatches reports whether the store is an import that no other write has ended.
func (s *storeState) takesBatches() bool {
	return s.header.Import != nil && s.header.Import.EndedAt.IsZero()
}

// checkImportable returns why an import must leave the store alone, or nil.
func (s *storeState) checkImportable() error {
	switch i := s.header.Import; {
	case s.header.Gate:
		return authz.GateImportError(s.id)
	case i == nil:
		return fmt.Errorf("%w: store %s exists here, and no import made it: leave it out, or delete it here first", authz.ErrNoImport, s.id)
	case !s.takesBatches():
		return fmt.Errorf("%w: %s wrote to store %s here at %s, and an import could undo that: send all of its writes here from now on, or delete it here and import it again",
			authz.ErrNoImport, i.EndedBy, s.id, i.EndedAt.Format(time.RFC3339))
	}
	return nil
}

// endImport makes the draft the write after which the store takes no more batches.
func (d *draft) endImport() error {
	header, ended := d.store.header, *d.store.header.Import
	ended.EndedAt, ended.EndedBy, ended.Progress = d.commit.At.UTC(), d.evidence.By.String(), nil
	header.Import = &ended
	d.evidence.AddRecord(authz.RecordChange{Kind: importSource, ID: d.store.id}.Note("ended"))
	return d.setHeader(header)
}

func (l *Backend) importedStore(ctx context.Context, id string) (*storeState, error) {
	s, err := l.currentStore(ctx, id, authz.Consistent)
	if err != nil {
		return nil, err
	}
	return s, s.checkImportable()
}

// Imports returns the stores that an import made, in the order of their ids.
func (l *Backend) Imports(ctx context.Context) (list []authz.ImportedStore, _ error) {
	s, err := l.current(ctx, authz.Consistent)
	if err != nil {
		return nil, err
	}
	for _, store := range s.stores.Values() {
		if store.header.Import == nil {
			continue
		}
		state := authz.ImportCaughtUp
		if !store.takesBatches() {
			state = authz.ImportEnded
		} else if !store.header.Import.Ready() {
			state = authz.ImportUnfinished
		}
		list = append(list, authz.ImportedStore{ID: store.id, From: store.header.Import.From, State: state})
	}
	return list, nil
}

// ImportState returns how far a store's import has come, or why it cannot go on.
func (l *Backend) ImportState(ctx context.Context, store string) (authz.ImportState, error) {
	s, err := l.importedStore(ctx, store)
	if err != nil {
		return authz.ImportState{}, err
	}
	return authz.ImportState{Import: *s.header.Import, Created: s.header.Created, Tuples: s.graph.Len(), Models: s.records.Of(modelKind).Keys()}, nil
}

// ImportedTuples is [Backend.Read] of a whole store for its importer, who may read it before it is ready.
func (l *Backend) ImportedTuples(ctx context.Context, store string, p authz.Page) ([]authz.Written, string, error) {
	return l.readPage(ctx, func() (*storeState, error) { return l.importedStore(ctx, store) }, tuples.Filter{}, p)
}

// NotImported returns the keys of those tuples that the store lacks, or has with another condition.
func (l *Backend) NotImported(ctx context.Context, store string, list []tuples.Tuple) (keys []tuples.Key, _ error) {
	s, err := l.importedStore(ctx, store)
	if err != nil {
		return nil, err
	}
	for _, t := range list {
		if stored, ok := s.graph.Get(t.Key); !ok || !stored.Condition.Equal(t.Condition) {
			keys = append(keys, t.Key)
		}
	}
	return keys, nil
}

// Import writes a batch and its progress in one transaction. The caller has validated its ids, documents and tuples.
// It returns [authz.ErrConflict] if another batch has come since the one that b names.
func (l *Backend) Import(ctx context.Context, store string, b authz.ImportBatch, by authz.Author) (after authz.ImportState, _ error) {
	locate := func(s *state) (*storeState, error) {
		existing, err := s.store(store)
		if err != nil && b.Revision == 0 {
			created := s.emptyStore(store)
			created.header = storeHeader{Name: b.Name, Created: b.Created.UTC(), FirstRevision: s.head.Revision + 1, Import: new(authz.Import)}
			return created, nil
		} else if err != nil {
			return nil, err
		}
		return existing, existing.checkImportable()
	}
	err := l.commit(ctx, by, locate, func(d *draft) error {
		if d.store.header.Import.Revision != b.Revision {
			return fmt.Errorf("%w: the import of store %s", authz.ErrConflict, store)
		}
		if err := d.importDocuments(b); err != nil {
			return err
		}
		added, err := d.importTuples(b)
		if err != nil {
			return err
		}
		after = authz.ImportState{Created: d.store.header.Created, Tuples: d.store.graph.Len() + added - len(d.evidence.Removed)}
		after.Import, err = d.advanceImport(b)
		return err
	})
	if err != nil {
		return authz.ImportState{}, err
	}
	return after, nil
}

// importDocuments plans a batch's models and assertions.
func (d *draft) importDocuments(b authz.ImportBatch) error {
	var changes []authz.RecordChange
	for _, id := range slices.Sorted(maps.Keys(b.Models)) {
		if d.store.records.Get(modelKind, id) == nil {
			changes = append(changes, authz.RecordChange{Kind: modelKind, ID: id, Value: string(b.Models[id])})
		}
	}
	for _, id := range slices.Sorted(maps.Keys(b.Assertions)) {
		if d.store.records.Get(modelKind, id) == nil && b.Models[id] == nil {
			return fmt.Errorf("%w: %.40q", authz.ErrNoModel, id)
		}
		changes = append(changes, authz.RecordChange{Kind: authz.AssertionsKind, ID: id, Value: string(b.Assertions[id])})
	}
	return d.changeRecords(changes)
}

// importTuples plans a batch's tuples, and returns how many of them are new.
func (d *draft) importTuples(b authz.ImportBatch) (added int, _ error) {
	c := authz.Change{Writes: b.Writes, Deletes: b.Deletes, OnDuplicate: authz.Replace, IgnoreMissing: true}
	l, err := d.openLedger(ledger.Keys(c))
	if err != nil {
		return 0, err
	}
	if err := l.Write(c); err != nil {
		return 0, err
	}
	for _, e := range l.Entries {
		if len(e.Before) == 0 && len(e.After) > 0 {
			added++
		}
	}
	d.evidence.Diff, err = l.Resolve(&d.commit)
	return added, err
}

// advanceImport plans the store's new record of its import. A batch that only moves the progress is not audited.
func (d *draft) advanceImport(b authz.ImportBatch) (authz.Import, error) {
	header, before := d.store.header, d.store.header.Import
	next := authz.Import{From: b.From, Run: b.Run, Revision: d.commit.Revision, Progress: b.Progress.Clone()}
	note := "copying from " + b.From
	if b.Ready {
		if note, next.ReadySince = "ready from "+b.From, before.ReadySince; !before.Ready() {
			next.ReadySince = d.commit.At.UTC()
		}
	}
	if b.Revision == 0 {
		d.evidence.Action = "import store"
	}
	if next.Run != before.Run || next.From != before.From || next.Ready() != before.Ready() {
		d.evidence.Put = append(d.evidence.Put, importSource+"/"+d.store.id+" "+note)
	}
	d.evidence.Source, d.unaudited, header.Import = importSource, d.evidence.Empty(), &next
	return next, d.setHeader(header)
}
