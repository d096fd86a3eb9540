package local

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/oklog/ulid/v2"

	"github.com/toolgate/toolgate/internal/authz"
	"github.com/toolgate/toolgate/internal/authz/ledger"
	"github.com/toolgate/toolgate/model"
	"github.com/toolgate/toolgate/tuples"
)

// modelRecord returns the record of one of the store's models, or of the newest if id is empty.
func (s *storeState) modelRecord(id string) (*authz.Record, error) {
	if s.isNewest(id) {
		return s.newest.record, nil
	}
	if id == "" {
		return nil, fmt.Errorf("%w: store %s has none yet", authz.ErrNoModel, s.id)
	}
	if r := s.records.Get(modelKind, id); r != nil {
		return r, nil
	}
	return nil, fmt.Errorf("%w: %.40q", authz.ErrNoModel, id)
}

// model returns one of the store's models, or the newest if id is empty.
func (s *storeState) model(id string) (*model.Model, error) {
	plan, err := s.plan(id)
	if err != nil {
		return nil, err
	}
	return plan.Model(), nil
}

// WriteModel is [authz.Store.WriteModel] for any store, but always makes a version, as OpenFGA does. Only the gate's store refuses a model that voids tuples.
func (l *Backend) WriteModel(ctx context.Context, store string, m *model.Model, by authz.Author, force bool) (string, error) {
	return l.writeModel(ctx, byID(store), m, by, force, false)
}

func (l *Backend) writeModel(ctx context.Context, locate locator, m *model.Model, by authz.Author, force, ifChanged bool) (id string, err error) {
	err = l.write(ctx, by, locate, func(d *draft) error {
		if ifChanged {
			if current, err := d.store.model(""); err == nil && m.SameAs(current) {
				id = current.ID
				return nil
			}
		}
		if err := d.addModel(m); err != nil {
			return err
		}
		if id = d.evidence.Model; force || !d.store.header.Gate {
			return nil
		}
		return d.checkVoids(m, l.Conventions)
	})
	if err != nil {
		return "", err
	}
	return id, nil
}

func (d *draft) addModel(m *model.Model) error {
	if err := ledger.ValidateGateModel(m, "write the model to another store"); err != nil && d.store.header.Gate {
		return err
	}
	newest, _, _ := d.store.records.Of(modelKind).Max()
	id := idAfter(newest)
	text, err := m.WithID(id).JSON()
	if err != nil {
		return fmt.Errorf("%w: %w", authz.ErrInvalid, err)
	}
	d.set(modelKind, id, string(text))
	d.evidence.Model = id
	return nil
}

// checkVoids refuses a model that would void a tuple that is there after the draft, unless only derived sources contribute it.
func (d *draft) checkVoids(next *model.Model, conventions authz.Conventions) error {
	current, err := d.store.model("")
	if err != nil {
		return err
	}
	return authz.CheckVoids(current, next, d.evidence.After(d.store.atRisk(current, next)), func(voided []tuples.Tuple) ([]tuples.Tuple, error) {
		contributions, err := d.tx.ContributionsTo(d.store.id, tuples.Keys(voided))
		matters := map[tuples.Key]bool{}
		for _, c := range contributions {
			matters[c.Key] = matters[c.Key] || !conventions.Derived(c.Source)
		}
		return slices.DeleteFunc(voided, func(t tuples.Tuple) bool { return !matters[t.Key] }), err
	})
}

// atRisk yields the tuples that the next model might not admit, which spares most changes of model a scan of the store.
// Any tuple with a condition is among them, since a condition can keep its name and change its parameters.
func (s *storeState) atRisk(current, next *model.Model) iter.Seq2[tuples.Tuple, error] {
	return func(yield func(tuples.Tuple, error) bool) {
		for _, r := range current.Relations {
			successor := next.Relation(r.Type.Name, r.Name)
			risky := func(a model.Allowed) bool {
				return successor == nil || a.Condition != "" || !slices.Contains(successor.Allowed, a)
			}
			if !slices.ContainsFunc(r.Allowed, risky) {
				continue
			}
			for t := range s.graph.Read(tuples.Filter{Relation: r.Name, Object: r.Type.Name + ":"}) {
				if risky(model.Shape(t)) && !yield(t, nil) {
					return
				}
			}
		}
	}
}

// Models returns a page of a store's models, newest first, and the next page's cursor if there is one.
func (l *Backend) Models(ctx context.Context, store string, p authz.Page) (models []authz.ModelDocument, next string, err error) {
	s, err := l.currentStore(ctx, store, authz.Consistent)
	if err != nil {
		return nil, "", err
	}
	from, _, _ := s.records.Of(modelKind).Max()
	if p.Cursor != "" {
		if _, err := ulid.ParseStrict(p.Cursor); err != nil {
			return nil, "", authz.ErrCursor
		}
		from = p.Cursor
	}
	s.records.Of(modelKind).Descend(from, func(id string, r *authz.Record) bool {
		if len(models) == pageSize(p) {
			next = id
			return false
		}
		document := authz.ModelDocument{ID: id}
		document.JSON, err = modelJSON(r)
		models = append(models, document)
		return err == nil
	})
	if err != nil {
		return nil, "", err
	}
	return models, next, nil
}

// WriteAssertions replaces the JSON document of a model's assertions.
func (l *Backend) WriteAssertions(ctx context.Context, store, modelID string, document []byte, by authz.Author) error {
	return l.write(ctx, by, byID(store), func(d *draft) error {
		m, err := d.store.modelRecord(modelID)
		if err != nil {
			return err
		}
		return d.changeRecords([]authz.RecordChange{{Kind: authz.AssertionsKind, ID: m.ID, Value: string(document)}})
	})
}

// Assertions returns what [Backend.WriteAssertions] last stored for a model, or nil.
func (l *Backend) Assertions(ctx context.Context, store, modelID string) ([]byte, error) {
	s, err := l.currentStore(ctx, store, authz.Consistent)
	if err != nil {
		return nil, err
	}
	m, err := s.modelRecord(modelID)
	if err != nil {
		return nil, err
	}
	if r := s.records.Get(authz.AssertionsKind, m.ID); r != nil {
		return []byte(r.Value), nil
	}
	return nil, nil
}
