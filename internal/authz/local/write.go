package local

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/storage"
	"github.com/toolgate/toolgate/tuples"
)

// Write is [authz.Store.Write] for any store. The named model, or else the newest, must admit the tuples.
func (l *Backend) Write(ctx context.Context, store, modelID string, c authz.Change) error {
	return l.write(ctx, c.By, byID(store), func(d *draft) error { return d.change(modelID, c) })
}

// change plans a write by hand.
func (d *draft) change(modelID string, c authz.Change) error {
	if err := d.store.validate(modelID, c); err != nil {
		return err
	}
	l, err := d.openLedger(ledger.Keys(c))
	if err != nil {
		return err
	}
	if err := l.Write(c); err != nil {
		return err
	}
	if d.evidence.Diff, err = l.Resolve(&d.commit); err != nil {
		return err
	}
	return d.changeRecords(c.Records)
}

// validate returns why the store does not take a change's tuples, or nil.
func (s *storeState) validate(modelID string, c authz.Change) error {
	if len(c.Writes)+len(c.Deletes) == 0 {
		return nil
	}
	named, err := s.model(modelID)
	if err != nil {
		return err
	}
	if !s.header.Gate {
		return ledger.ValidateChange(c, false, named)
	}
	newest, err := s.model("")
	if err != nil {
		return err
	}
	return ledger.ValidateChange(c, true, named, newest)
}

// openLedger returns the draft's ledger, of some tuples.
func (d *draft) openLedger(keys []tuples.Key) (*ledger.Ledger, error) {
	l := ledger.New(keys, d.commit.At, d.commit.By)
	d.entries = l.Entries
	return l, d.loadLedger(l)
}

// loadLedger reads the contributions to a ledger's tuples. Memory knows which tuples exist, so new ones cost no query.
func (d *draft) loadLedger(l *ledger.Ledger) error {
	var existing []tuples.Key
	for _, e := range l.Entries {
		if _, ok := d.store.graph.Get(e.Key); ok {
			existing = append(existing, e.Key)
		}
	}
	stored, err := d.tx.ContributionsTo(d.store.id, existing)
	l.Load(stored)
	return err
}

// set puts a record, or deletes it if value is empty.
func (d *draft) set(kind, id, value string) {
	d.commit.Records = append(d.commit.Records, storage.Record{
		Store: d.store.id, Kind: kind, ID: id, Revision: d.commit.Revision, Value: value,
	})
}

// changeRecords plans changes to records, and names them in the evidence.
func (d *draft) changeRecords(changes []authz.RecordChange) error {
	seen := make(map[[2]string]bool, len(changes))
	for _, c := range changes {
		if seen[[2]string{c.Kind, c.ID}] {
			return fmt.Errorf("%w: record %s/%s is changed twice in one write", authz.ErrInvalid, c.Kind, c.ID)
		}
		seen[[2]string{c.Kind, c.ID}] = true
		if changed, err := d.store.records.WouldChange(c); err != nil {
			return err
		} else if changed {
			d.set(c.Kind, c.ID, c.Value)
			d.evidence.AddRecord(c)
		}
	}
	return nil
}
